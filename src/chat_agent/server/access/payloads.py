"""Checking a run before it is stored. LangGraph stores input first, and reads it at every turn."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import convert_to_messages
from pydantic import ValidationError

from chat_agent.common.text import one_line
from chat_agent.context import Context


def options_of(run: dict[str, Any]) -> dict[str, Any]:
    return run.get("context") or (run.get("config") or {}).get("configurable") or {}


def problem_with(run: dict[str, Any]) -> str | None:
    try:
        Context.model_validate(options_of(run))
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))} is not valid: {first['msg'].lower()}."
    for update in (run.get("input"), (run.get("command") or {}).get("update")):
        for number, message in enumerate(_messages_in(update), 1):
            try:
                convert_to_messages([message])
            except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
                reason = str(error).partition("For troubleshooting")[0]
                return f"Message {number} is not valid: {one_line(reason, 200)}"
    return None


def _messages_in(update: Any) -> Iterator[Any]:
    pairs = (
        update.items() if isinstance(update, dict) else update if isinstance(update, list) else []
    )
    for pair in pairs:
        if isinstance(pair, list | tuple) and len(pair) == 2 and pair[0] == "messages":
            value = pair[1]
            if isinstance(value, dict) and "__overwrite__" in (*value, value.get("type")):
                value = value.get("__overwrite__", value.get("value"))
            yield from value if isinstance(value, list) else [value]
