"""A user's own tools, as CHAT_AGENT_TOOLS would name them."""

import os
import time
from pathlib import Path

from langchain.tools import ToolRuntime, tool
from langgraph.types import interrupt

from chat_agent.context import Context, current_user
from chat_agent.tools import needs_approval


@needs_approval
@tool
def pay(amount: int, payee: str = "nobody") -> str:
    """Pay someone."""
    with Path(os.environ["PAYMENTS"]).open("a", encoding="utf-8") as ledger:
        ledger.write(f"{payee} {amount}\n")
    return f"Paid {amount}."


@tool
def whoami(runtime: ToolRuntime[Context]) -> str:
    """Say who the user is."""
    return f"user={current_user(runtime)}"


@tool
def asks() -> str:
    """Interrupt with a question of its own."""
    return interrupt("Sure?")


@tool
def slow(seconds: float) -> str:
    """Take a while."""
    time.sleep(seconds)
    return "Done at last."
