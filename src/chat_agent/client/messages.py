"""Reading messages as the server sends them."""

from datetime import datetime
from typing import Any

from chat_agent.client.types import Message, ToolCall
from chat_agent.messages.content import text_of
from chat_agent.messages.notes import NOTES_KEY, checked_notes, parse_time

Raw = dict[str, Any]
_ROLES: dict[str, Any] = {
    **{"ai": "assistant", "AIMessageChunk": "assistant", "assistant": "assistant"},
    **{"system": "system", "developer": "system", "tool": "tool"},
}


def raw_in(state: Any) -> list[Raw]:
    return list((state.get("values") or {}).get("messages") or [])


def notes_of(raw: Raw) -> Any:
    return checked_notes((raw.get("response_metadata") or {}).get(NOTES_KEY))


def role_of(raw: Raw) -> Any:
    return _ROLES.get(raw.get("role") or raw["type"], "user")


def message_of(raw: Raw, time: datetime | None = None) -> Message:
    notes = notes_of(raw)
    return Message(
        id=raw["id"],
        role=role_of(raw),
        text=text_of(raw["content"]),
        time=parse_time(notes["time"]) if "time" in notes else time,
        reasoning=(raw.get("additional_kwargs") or {}).get("reasoning_content") or "",
        tool_calls=[ToolCall(c["name"], c["args"], c["id"]) for c in raw.get("tool_calls") or []],
        cut=bool(notes.get("cut")),
        refused="refused" in notes,
    )


def messages_in(state: Any) -> list[Message]:
    """Only replies are stamped as they are made, so other messages take the next one's time."""
    messages: list[Message] = []
    for raw in reversed(raw_in(state)):
        follows = messages and role_of(raw) != "assistant"
        messages.append(message_of(raw, messages[-1].time if follows else None))
    return messages[::-1]


def pending_in(interrupts: list[Raw]) -> list[ToolCall]:
    values = [i["value"] for i in interrupts if isinstance(i.get("value"), dict)]
    return [ToolCall(r["name"], r["args"]) for v in values for r in v.get("action_requests", [])]


def unsaved_results(raws: list[Raw]) -> list[Raw]:
    """Those of a step that was cut short. The state shows them, but any new input drops them."""
    results: list[Raw] = []
    for raw in reversed(raws):
        if role_of(raw) != "tool":
            return results if len(results) < len(raw.get("tool_calls") or []) else []
        results.insert(0, raw)
    return []


def noted(raw: Raw, **notes: Any) -> Raw:
    metadata = {**(raw.get("response_metadata") or {}), NOTES_KEY: {**notes_of(raw), **notes}}
    return {**raw, "response_metadata": metadata}


def removal(raw: Raw) -> Raw:
    return {"type": "remove", "id": raw["id"], "content": ""}
