"""Reading the files that can be imported, and naming what is wrong with them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chat_agent.client.errors import InvalidInput
from chat_agent.client.messages import Raw
from chat_agent.client.transfer import chatgpt
from chat_agent.client.transfer.archive import VERSION
from chat_agent.client.transfer.openai_format import BadRecord, stored_messages
from chat_agent.common.text import storable

_MOST_BYTES = 2**30
_SPACE = re.compile(r"[\s\ufeff]*")
# A value in the file, and the words that say where.
_Placed = tuple[str, Any]


@dataclass
class Imported:
    place: str
    messages: list[Raw]
    id: str | None = None
    name: str | None = None
    title: str | None = None


@dataclass
class Contents:
    conversations: list[Imported] = field(default_factory=list)
    facts: list[Any] = field(default_factory=list)
    forgotten: list[Any] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read_file(path: Path) -> Contents:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InvalidInput(f"{path} is over the limit of 1 GB; split it.")
        values = list(_values(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text; unzip it, or save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"{path}, {place}: this is not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise InvalidInput(f"{path} is nested too deeply, or holds a huge number.") from None
    if not values:
        raise InvalidInput(f"{path} is empty.")

    contents, only = Contents(), values[0][1] if len(values) == 1 else None
    if isinstance(only, dict) and isinstance(only.get("conversations"), list):
        _read_memory(only, contents)
        only = only["conversations"]
    if isinstance(only, list):
        word = "message" if any(map(_is_message, only)) else "conversation"
        values = [(f"{word} {number}", value) for number, value in enumerate(only, 1)]
    loose = any(_is_message(value) for _, value in values)
    for place, value in [(path.name, None)] if loose else values:
        try:
            one = Imported(place, stored_messages(values), name=path.stem) if loose else None
            contents.conversations.append(one or _conversation(place, value))
        except BadRecord as error:
            contents.problems.append(f"{place}: {error}")
    return contents


def _values(text: str) -> Iterator[_Placed]:
    """One for a JSON file; one for each line of JSON Lines."""
    decoder, line, at = json.JSONDecoder(strict=False), 1, 0
    is_lines = False  # once it is known, a broken line spoils only its own conversation
    while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if not is_lines:
                raise
            value, at = BadRecord(f"it is not valid JSON ({error.msg})"), _line_end(text, start)
        is_lines = is_lines or _line_end(text, start) >= at
        yield f"line {line}", value
        line += text.count("\n", start, at)


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "content" in value)


def _read_memory(archive: Raw, contents: Contents) -> None:
    if str(archive.get("version", VERSION)).removesuffix(".0") not in map(str, range(VERSION + 1)):
        raise InvalidInput("This archive is from a newer chat-agent; upgrade to import it.")
    for name in ("facts", "forgotten"):
        if not isinstance(listed := archive.get(name) or [], list):
            raise InvalidInput(f'The archive\'s "{name}" must be a list.')
        setattr(contents, name, storable(listed))


def _conversation(place: str, value: Any) -> Imported:
    if isinstance(value, BadRecord):
        raise value
    fields = value if isinstance(value, dict) else {"messages": value}
    messages = chatgpt.current_branch(fields) if "mapping" in fields else fields.get("messages")
    if not isinstance(messages, list):
        raise BadRecord('it has no list of "messages"')
    numbered = [(f"message {number}", message) for number, message in enumerate(messages, 1)]
    id, name, title = (
        storable(str(text)).strip() or None if text is not None else None
        for text in (
            fields.get("id") or fields.get("conversation_id"),
            fields.get("name", fields.get("title")),
            fields.get("title"),
        )
    )
    return Imported(place, stored_messages(numbered), id, name, title)
