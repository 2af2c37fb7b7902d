"""What a scripted model can answer: text, tool calls, or an HTTP error."""

import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

Json = dict[str, Any]


@dataclass
class Answer:
    """One reply of the model.

    Attributes:
        deltas: Each is a part of the message to send, seconds to pause for, or an event to await.
            An empty part is sent as a keep-alive comment.
        finish: The finish reason. With None, the reply ends without giving one.
        stream_error: An error to send after the deltas, although the status was 200.
        drop: Whether to hang up after the deltas.
    """

    deltas: list[Json | float | threading.Event]
    finish: str | None = "stop"
    stream_error: Json | None = None
    drop: bool = False

    def play(self) -> Iterator[Json]:
        """Yield the parts of the message, pausing where the deltas say to."""
        for delta in self.deltas:
            if isinstance(delta, threading.Event):
                # The limit frees the thread when a failed test never sets its event.
                delta.wait(60)
            elif isinstance(delta, int | float):
                time.sleep(delta)
            else:
                yield delta


@dataclass
class Refusal:
    """An HTTP error. `fields` go into the body's `error` object, beside the message."""

    status: int
    message: str = "Something went wrong."
    fields: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    in_list: bool = False  # Gemini wraps the body in a list.


def say(*pieces: str | float) -> Answer:
    """Make a reply of text, for `ScriptedModel.script`.

    Args:
        pieces: Each string is streamed as one chunk. A number is a pause of that many seconds.
    """
    return Answer([{"content": piece} if isinstance(piece, str) else piece for piece in pieces])


def call(name: str, /, **arguments: Any) -> Answer:
    """Make a reply that calls a tool, for `ScriptedModel.script`.

    Args:
        name: The tool's name.
        arguments: The tool's arguments, each a value that JSON can hold.
    """
    return calls((name, arguments))


def calls(*wanted: tuple[str, Json | str]) -> Answer:
    """Make one reply with a tool call for each pair of a name and its arguments."""
    return Answer([call_delta(*one, index=n) for n, one in enumerate(wanted)], finish="tool_calls")


def call_delta(name: str, arguments: Json | str, id: str | None = "", index: int = 0) -> Json:
    """Make the delta of one tool call. Text arguments are sent as they are; an id of "" is new."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": text}
    call_id = f"call_{uuid4().hex[:8]}" if id == "" else id
    return {
        "tool_calls": [{"index": index, "id": call_id, "type": "function", "function": function}]
    }
