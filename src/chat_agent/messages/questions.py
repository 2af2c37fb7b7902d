"""Showing a graph's own `interrupt()` to a person, and reading what they type in answer."""

import json
from typing import Any

_QUESTION_KEYS = ("question", "message", "prompt")


def question_text(value: Any) -> str:
    """The interrupt's value as text. Of a dict, the question comes first and the rest in lines."""
    if not isinstance(value, dict):
        return _plain(value)
    asked = next((key for key in _QUESTION_KEYS if isinstance(value.get(key), str)), None)
    details = [f"{key}: {_plain(item)}" for key, item in value.items() if key != asked]
    return "\n".join([value[asked], *details] if asked else details)


def typed_answer(text: str) -> Any:
    """The value for typed text: a JSON object, list, true or false as that, all else as text."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    # A number stays text, since "007" and an order number are not meant as quantities.
    return value if isinstance(value, dict | list | bool) else text


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
