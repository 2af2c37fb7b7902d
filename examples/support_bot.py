"""A support bot's tools: two look-ups, and a refund that your staff must approve.

CHAT_AGENT_TOOLS=examples/support_bot.py CHAT_AGENT_DOCUMENTS=examples/help chat-agent -u customer-1

It answers other questions from the help pages in that folder, in English and in Chinese.

In another terminal, as the local user, run `chat-agent queue` and then `chat-agent approve ID`.
docs/customers.md puts it behind your own login.
"""

from langchain.tools import ToolRuntime, tool

from chat_agent.context import Context, current_user
from chat_agent.tools import needs_approval

ORDERS = {
    "A-1001": {"customer": "customer-1", "item": "kettle", "paid": 129, "parcel": "SF-7788"},
    "A-1002": {"customer": "customer-2", "item": "teapot", "paid": 89, "parcel": "YT-3141"},
}
PARCELS = {"SF-7788": "out for delivery in Hangzhou", "YT-3141": "delivered"}


def _own_order(number: str, runtime: ToolRuntime[Context]) -> dict:
    # The user comes from the server, so the model cannot be talked into another's order.
    order = ORDERS.get(number.strip().upper())
    if order is None or order["customer"] != current_user(runtime):
        raise LookupError(f"this customer has no order {number}")
    return order


@tool
def look_up_order(number: str, runtime: ToolRuntime[Context]) -> str:
    """What an order holds, what was paid, and its parcel's number."""
    return "{item}, {paid} yuan, parcel {parcel}".format(**_own_order(number, runtime))


@tool
def look_up_shipping(number: str, runtime: ToolRuntime[Context]) -> str:
    """Where the parcel of an order is."""
    return PARCELS[_own_order(number, runtime)["parcel"]]


@needs_approval(by="staff")
@tool
def refund(number: str, yuan: int, runtime: ToolRuntime[Context]) -> str:
    """Refund all or part of an order."""
    order = _own_order(number, runtime)
    if not 0 < yuan <= order["paid"]:
        raise ValueError(f"at most {order['paid']} yuan can be refunded")
    order["paid"] -= yuan
    return f"Refunded {yuan} yuan."
