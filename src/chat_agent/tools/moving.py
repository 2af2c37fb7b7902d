"""Keeping a call in the staff's queue while its user goes on chatting.

A thread can wait only at its end, and staff may take hours. So when the user writes again, the
calls that waited are added to the reply to that message, and wait there.
"""

from collections.abc import Sequence
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, ToolCall
from langchain_core.messages.tool import tool_call

from chat_agent.messages.notes import Notes, read_notes, waiting_for_staff, with_notes
from chat_agent.messages.overview import with_tool_calls


def with_earlier_calls(
    result: list[AnyMessage], transcript: Sequence[AnyMessage]
) -> list[AnyMessage]:
    """A model step's messages, with the calls that still wait for staff moved to its reply."""
    reply = result[-1] if result else None
    if not isinstance(reply, AIMessage) or not _can_wait(reply):
        return result
    earlier = [message for message in with_tool_calls(transcript) if _calls_left_in(message)]
    if not earlier:
        return result
    calls, notes = list(reply.tool_calls), read_notes(reply)
    # The model may have repeated a call, although it was told not to.
    repeated = [(call["name"], call["args"]) for call in calls]
    added = [
        tool_call(name=call["name"], args=call["args"], id=f"call_{uuid4().hex[:24]}")
        for message in earlier
        for call in _calls_left_in(message)
        if (call["name"], call["args"]) not in repeated
    ]
    held = [*notes.get("held", []), *(str(call["id"]) for call in added)]
    waits: Notes = {"held": held, "for_staff": held, "waiting_since": waiting_since(earlier[0])}
    longer = reply.model_copy(update={"tool_calls": [*calls, *added]})
    moved = [with_notes(message, {"moved": True}) for message in earlier]
    return [*moved, *result[:-1], with_notes(longer, waits)]


def waiting_since(reply: AIMessage) -> str:
    """When the reply's calls first waited, as an ISO time."""
    notes = read_notes(reply)
    return notes.get("waiting_since") or notes.get("time", "")


def _can_wait(reply: AIMessage) -> bool:
    """Whether the turn ends with this reply, or would wait there for staff alone."""
    notes = read_notes(reply)
    if not reply.tool_calls and not reply.invalid_tool_calls:
        return True
    return "for_staff" in notes and notes["for_staff"] == notes.get("held")


def _calls_left_in(message: AIMessage) -> list[ToolCall]:
    notes = read_notes(message)
    waiting = [] if notes.get("moved") else waiting_for_staff(notes)
    return [call for call in message.tool_calls if call["id"] in waiting]
