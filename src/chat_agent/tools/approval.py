"""Asking a person before a tool runs, in the format that Agent Chat UI shows."""

from typing import Any, TypeVar

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.types import interrupt

from chat_agent.common.text import storable
from chat_agent.messages.notes import read_notes, with_notes

_Tool = TypeVar("_Tool", bound=BaseTool)
_MARK = "needs_approval"
_DECISIONS = ["approve", "edit", "reject"]


def needs_approval(tool: _Tool) -> _Tool:
    """Mark a tool as one that runs only once a person approves. Put it above `@tool`.

    Args:
        tool: The LangChain tool, which is changed in place and returned.
    """
    if not isinstance(tool, BaseTool):
        raise TypeError("@needs_approval goes above @tool.")
    tool.metadata = {**(tool.metadata or {}), _MARK: True}
    return tool


def is_marked(tool: Any) -> bool:
    """Whether the tool was marked with `needs_approval`."""
    return isinstance(tool, BaseTool) and bool((tool.metadata or {}).get(_MARK))


def is_waiting(message: AnyMessage) -> bool:
    """Whether the message is a reply whose tool calls still wait for a decision."""
    notes = read_notes(message)
    return bool(notes.get("held")) and "approved" not in notes


def ask(reply: AIMessage) -> list[AnyMessage]:
    """Interrupt for a decision on each call that needs approval.

    Returns the reply with the decisions noted on it, then a result for each rejected call.
    """
    held = [call for call in reply.tool_calls if call["id"] in read_notes(reply)["held"]]
    problem, asked = "", 0
    while True:
        # LangGraph keeps a bad answer and replays it, so raising would fail the next one too.
        answer = interrupt(_request(held, problem))
        asked += 1
        try:
            if not _has_later_answer(asked):
                return _apply(reply, held, answer)
        except ValueError as error:
            problem = f"That decision was not valid: {error}. "


def _has_later_answer(asked: int) -> bool:
    """Whether a newer answer follows the one just read.

    A fork from this interrupt replays the old answer first, and an old "approve" must not override
    a new "reject". LangGraph has no public way to see the answers that are still to come.
    """
    answers = get_config()["configurable"]["__pregel_scratchpad"]
    newest = answers.get_null_resume(False)
    return asked < len(answers.resume) or (newest is not None and newest not in answers.resume)


def _request(held: list[ToolCall], problem: str) -> dict[str, Any]:
    return {
        "action_requests": [
            {"name": c["name"], "args": c["args"], "description": f"{problem}Run {c['name']}?"}
            for c in held
        ],
        "review_configs": [
            {"action_name": c["name"], "allowed_decisions": _DECISIONS} for c in held
        ],
    }


def _apply(reply: AIMessage, held: list[ToolCall], answer: Any) -> list[AnyMessage]:
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    if not isinstance(decisions, list) or len(decisions) != len(held):
        raise ValueError(f'send {{"decisions": [...]}} with {len(held)} in the list')
    calls = {call["id"]: call for call in reply.tool_calls}
    approved: list[str] = []
    refusals: list[AnyMessage] = []
    for call, decision in zip(held, storable(decisions), strict=True):
        kind = decision.get("type") if isinstance(decision, dict) else None
        if kind not in _DECISIONS:
            raise ValueError('its "type" must be approve, edit or reject')
        if kind == "reject":
            reason = f" Their reason: {decision['message']}" if decision.get("message") else ""
            text = f"The user rejected this call, so it did not run.{reason}"
            refusals.append(
                ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
            )
            continue
        if kind == "edit":
            calls[call["id"]] = _edited(call, decision.get("edited_action"))
        approved.append(str(call["id"]))
    decided = reply.model_copy(update={"tool_calls": list(calls.values())})
    return [with_notes(decided, {"approved": approved}), *refusals]


def _edited(call: ToolCall, action: Any) -> ToolCall:
    if not isinstance(action, dict) or not isinstance(action.get("args"), dict):
        raise ValueError('an edit needs "edited_action" with an object as its "args"')
    if action.get("name", call["name"]) != call["name"]:
        raise ValueError("an edit may change the arguments, not the tool")
    return tool_call(name=call["name"], args=action["args"], id=call["id"])
