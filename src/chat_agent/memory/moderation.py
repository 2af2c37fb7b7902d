"""Keeping what a provider's moderation refused out of later prompts."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile, takewhile
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelResponse
from langchain_core.messages import AnyMessage

from chat_agent.common.jumps import back_to_model
from chat_agent.context import is_subgraph
from chat_agent.messages.notes import read_notes, with_notes
from chat_agent.messages.repair import is_withheld, role_of
from chat_agent.models.errors import ModelError, classify


def refusal_in(error: Exception) -> str | None:
    """Return the sentence for the user if the error is a refusal by moderation."""
    fault = classify(error)
    return fault.sentence if fault and fault.action == "omit" else None


def mark_refused(messages: Sequence[AnyMessage], sentence: str) -> ExtendedModelResponse[Any]:
    """Mark the unanswered messages as refused, and run the model step again.

    A step that raises saves nothing, so it is the next step that calls `raise_if_refused`.
    """
    suspects = _unanswered(messages)
    if not suspects:
        raise ModelError(sentence)
    if is_subgraph():
        # A subgraph that raises loses its marks, so an earlier turn may be the cause.
        # Marking only those gives the latest message a try of its own.
        earlier = list(dropwhile(lambda message: role_of(message) != "user", suspects))[1:]
        suspects = [message for message in earlier if not is_withheld(message)] or suspects
    marked = [with_notes(message, {"refused": sentence}) for message in suspects]
    return back_to_model(ModelResponse([*marked]))


def raise_if_refused(messages: Sequence[AnyMessage]) -> None:
    """Raise ModelError if the newest unanswered message is marked as refused."""
    for message in _unanswered(messages)[:1]:
        if sentence := read_notes(message).get("refused"):
            raise ModelError(sentence)


def without_suspects(
    messages: Sequence[AnyMessage],
) -> Iterator[tuple[list[AnyMessage], list[AnyMessage]]]:
    """Yield (shorter history to try, messages to mark as refused if that works).

    It yields only when older text may be the cause: after two refusals in a row, or when an earlier
    reply came only once history was left out.
    """
    if any("refused" in read_notes(message) for message in _unanswered(messages)):
        answered = len(messages)
    else:
        restarts = (at for at, m in enumerate(messages) if read_notes(m).get("restarted"))
        answered = next(restarts, 0)
    start = max((at for at in range(answered) if role_of(messages[at]) == "user"), default=0)
    instructions = [m for m in messages if role_of(m) == "system" and not is_withheld(m)]
    rest = [message for message in messages[start:] if role_of(message) != "system"]
    if start:
        yield [*instructions, *rest], []
    if start and instructions:
        yield rest, instructions


def _unanswered(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Return the user messages and tool results since the last reply, newest first."""
    run = takewhile(lambda message: role_of(message) != "assistant", reversed(messages))
    return [message for message in run if role_of(message) != "system"]
