"""Messages in OpenAI's format, checked and turned into those that a thread stores."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from chat_agent.client.messages import Raw
from chat_agent.client.transfer.archive import KEPT_NOTES
from chat_agent.common.text import storable
from chat_agent.messages.notes import NOTES_KEY, parse_time

_TYPES = {
    **{"user": "human", "human": "human", "assistant": "ai", "ai": "ai"},
    **{"system": "system", "developer": "system", "tool": "tool"},
}
_TIME_FIELDS = ("time", "timestamp", "created_at", "create_time", "date")
# As seconds this is the year 5138, so a larger number is in milliseconds.
_MILLISECONDS = 1e11


class BadRecord(ValueError):
    pass


def stored_messages(placed: Sequence[tuple[str, Any]]) -> list[Raw]:
    messages, ids = [], set()
    for place, value in placed:
        try:
            message = storable(_stored(value))
        except BadRecord as error:
            raise BadRecord(f"{place}: {error}") from None
        # A repeated id would replace the message that had it.
        if not message["id"] or message["id"] in ids:
            message["id"] = str(uuid4())
        ids.add(message["id"])
        messages.append(message)
    return messages


def _stored(value: Any) -> Raw:
    if not isinstance(value, dict):
        raise value if isinstance(value, BadRecord) else BadRecord("it is not an object")
    kind = _TYPES.get(str(value.get("role")).strip().lower())
    if kind is None:
        raise BadRecord('its "role" must be system, user, assistant or tool')
    content = value.get("content")
    if content is None and kind == "ai" and ("content" in value or value.get("tool_calls")):
        content = ""
    parts = content if isinstance(content, list) else [content]
    if isinstance(content, dict) or not all(isinstance(part, str | dict) for part in parts):
        raise BadRecord('its "content" must be text, or a list of parts')

    given = value.get(NOTES_KEY) if isinstance(value.get(NOTES_KEY), dict) else {}
    notes = {key: note for key, note in (given or {}).items() if key in KEPT_NOTES}
    if times := [value[name] for name in _TIME_FIELDS if value.get(name) not in (None, "")]:
        notes["time"] = _time(times[0]).isoformat()
    message = {"type": kind, "content": content, "id": str(value.get("id") or "")}
    message["response_metadata"] = {NOTES_KEY: notes}
    if isinstance(value.get("name"), str):
        message["name"] = value["name"]
    if kind == "tool":
        if not value.get("tool_call_id"):
            raise BadRecord('a tool\'s result needs its "tool_call_id"')
        message["tool_call_id"] = str(value["tool_call_id"])
    if kind == "ai":
        message["tool_calls"] = _calls(value.get("tool_calls") or [])
        if isinstance(reasoning := value.get("reasoning_content"), str):
            message["additional_kwargs"] = {"reasoning_content": reasoning}
    return message


def _calls(calls: Any) -> list[Raw]:
    try:
        stored = []
        for call in calls:
            name, arguments = call["function"]["name"], call["function"].get("arguments") or {}
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
            stored.append(
                {"id": str(call.get("id") or ""), "name": str(name), "args": {**arguments}}
            )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadRecord("a tool call needs a function's name, and arguments in JSON") from None
    return stored


def _time(value: Any) -> datetime:
    try:
        seconds = float(value)
        if not isinstance(value, bool) and seconds > 1e8:
            return datetime.fromtimestamp(
                seconds / (1000 if seconds > _MILLISECONDS else 1), UTC
            ).astimezone()
    except (TypeError, ValueError, OverflowError, OSError):
        pass
    if time := parse_time(str(value).strip()):
        return time
    raise BadRecord(f"write its time as 2025-01-31T14:30:00 or as Unix time, not {value!r:.40}")
