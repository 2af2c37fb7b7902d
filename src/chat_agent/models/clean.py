"""Cleaning a reply, once, before it is stored or a tool runs."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import tool_call

from chat_agent.common.text import storable
from chat_agent.messages.notes import with_notes
from chat_agent.messages.repair import LEGAL_CALL_ID
from chat_agent.models.errors import BodyError, ModelError, classify
from chat_agent.models.reader import UNFINISHED
from chat_agent.models.repeats import without_loop
from chat_agent.models.text_calls import split_calls
from chat_agent.models.think import split_thinking

EMPTY = "an empty reply"
_LOOPED = "The model repeated itself until it was cut off, so the repeats were removed."
_FINISH_FIELDS = ("finish_reason", "stop_reason", "done_reason")
_CUT = (UNFINISHED, "length", "max_tokens", "content_filter")


class BadReply(Exception):
    """The reply cannot be used. The text says why, to the model and to the user."""


def clean_reply(
    reply: AIMessage, used_call_ids: Iterable[str], tools: Sequence[Any] = ()
) -> AIMessage:
    """Return a copy that is safe to store and act on, with unique call ids. Raises BadReply."""
    finish_reason = reply.response_metadata.get("finish_reason")
    if reply.invalid_tool_calls or (reply.tool_calls and finish_reason == "length"):
        raise BadReply("a tool call whose arguments were not one complete JSON object")
    if any(not call["name"].strip() for call in reply.tool_calls):
        raise BadReply("a tool call with no name")

    thought, answer = split_thinking(reply.text)
    answer, written_calls = split_calls(answer, tools)
    # A server that parsed a call may also leave its text behind, which must not run it twice.
    wanted = reply.tool_calls or written_calls
    if wanted is None or (wanted and finish_reason == "length"):
        raise BadReply("a tool call written as text instead of made as a call")
    if not answer.strip() and not wanted:
        if finish_reason == "content_filter" and (fault := classify(BodyError(finish_reason))):
            raise ModelError(fault.sentence, fault)
        raise BadReply(EMPTY)

    extras = {k: v for k, v in reply.additional_kwargs.items() if k != "tool_calls"}
    blocks = [part for part in reply.content if isinstance(part, dict)]
    thought += "".join(str(part.get("reasoning", "")) for part in blocks)
    if thought and not extras.get("reasoning_content"):
        extras.update(reasoning_content=thought, reasoning_field="think")

    calls, used = [], set(used_call_ids) if wanted else set()
    for call in wanted:
        call_id = call["id"] or ""
        if call_id in used or not LEGAL_CALL_ID.fullmatch(call_id):
            call_id = f"call_{uuid4().hex[:24]}"
        used.add(call_id)
        calls.append(tool_call(name=call["name"].strip(), args=call["args"], id=call_id))

    metadata = {k: v for k, v in reply.response_metadata.items() if k != "output_version"}
    kept = without_loop(answer) if was_cut(reply) else answer
    cleaned = AIMessage(
        storable(kept),
        id=reply.id,
        additional_kwargs=storable(extras),
        response_metadata=storable(metadata),
        tool_calls=storable(calls),
        usage_metadata=reply.usage_metadata,
    )
    if kept != answer:
        cleaned = with_notes(cleaned, {"warnings": [_LOOPED]})
    return with_notes(cleaned, {"cut": True}) if was_cut(reply) else cleaned


def was_cut(reply: BaseMessage) -> bool:
    """Whether the reply ended before the model had finished, in any chat model's words."""
    reasons = (reply.response_metadata.get(name) for name in _FINISH_FIELDS)
    return any(str(reason).lower() in _CUT for reason in reasons)
