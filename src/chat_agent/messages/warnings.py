"""Telling the user what did not reach the model, in the `warnings` note on its reply."""

from collections.abc import Iterable
from typing import Any, TypeVar

from chat_agent.messages.notes import read_notes, with_notes

_Response = TypeVar("_Response")


def add_warnings(response: _Response, sentences: Iterable[str]) -> _Response:
    """Add plain sentences to the reply in a middleware's model response, and return the response.

    A sentence that the reply already carries is not added again.
    """
    inner: Any = getattr(response, "model_response", response)
    messages = inner.result
    at = next((at for at, message in enumerate(messages) if message.type == "ai"), None)
    if at is not None and (added := list(sentences)):
        earlier = read_notes(messages[at]).get("warnings", [])
        messages[at] = with_notes(messages[at], {"warnings": list(dict.fromkeys(earlier + added))})
    return response
