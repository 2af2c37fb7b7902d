"""Calling the model until it gives a usable reply. This is the only place that retries."""

import logging
import random
import weakref
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from chat_agent.common.sync_async import Proceed, Step, StepMiddleware, Steps, sleep
from chat_agent.messages.repair import with_text
from chat_agent.models.chat import ChatEndpoint
from chat_agent.models.clean import BadReply, clean_reply
from chat_agent.models.draft import Draft, current_draft
from chat_agent.models.errors import Fault, ModelError, classify
from chat_agent.models.quirks import MESSAGE_QUIRKS, adapt_messages, attachment_guesses
from chat_agent.models.reader import UNFINISHED

logger = logging.getLogger(__name__)

_RETRIES = 4
_ASK_AGAIN = 3
_FIRST_WAIT = 0.4
_NOTICEABLE_WAIT = 3
_LONGEST_WAIT = 60
_NO_TOOLS = Fault("no_tools", "adapt", "The chat model raised NotImplementedError.")


class ReliableCall(StepMiddleware):
    """Retries transient errors, adapts to what the model refuses, and cleans the reply."""

    def __init__(self) -> None:
        self._quirks_by_model_id: dict[int, set[str]] = {}

    def _steps(self, request: ModelRequest[Any], proceed: Proceed) -> Steps[ModelResponse[Any]]:
        draft = Draft(self._known_quirks(request.model))
        retries, complaints, was_unfinished = 0, list[str](), False
        while True:
            try:
                step = proceed(_attempt(request, draft.quirks, complaints))
                response: ModelResponse[Any] = yield _drafting(step, draft)
                draft.keep_quirks()
                reply = draft.reply or response.result[0]
                assert isinstance(reply, AIMessage)
                if was_unfinished or reply.response_metadata.get("finish_reason") != UNFINISHED:
                    return _with_reply(response, _cleaned(reply, request.state["messages"]))
                was_unfinished = True
            except BadReply as bad:
                complaints.append(str(bad))
                if len(complaints) > _ASK_AGAIN:
                    raise ModelError(
                        f"The model kept giving {bad}; try again, or change CHAT_AGENT_MODEL."
                    ) from None
            except Exception as error:
                # NotImplementedError is how a chat model says that it has no `bind_tools`.
                fault = _NO_TOOLS if isinstance(error, NotImplementedError) else classify(error)
                if fault is None:
                    raise
                wait = _wait(fault, retries)
                if wait is None and (quirk := _next_quirk(fault, request, draft.quirks)):
                    logger.warning("Asking again with %s: %s", quirk, fault.sentence)
                    draft.quirks.add(quirk)
                    continue
                if wait is None:
                    raise ModelError(fault.sentence, fault) from None
                retries += 1
                logger.warning("Retrying in %.1f s: %s", wait, fault.sentence)
                if retries > 2 or wait > _NOTICEABLE_WAIT:
                    request.runtime.stream_writer({"warning": "The provider is busy; retrying."})
                yield sleep(wait)

    def _known_quirks(self, model: BaseChatModel) -> set[str]:
        if isinstance(model, ChatEndpoint):
            return model.quirks
        if id(model) not in self._quirks_by_model_id:
            # Other middleware may make a model for each call, and Python reuses a freed one's id.
            weakref.finalize(model, self._quirks_by_model_id.pop, id(model), None)
        return self._quirks_by_model_id.setdefault(id(model), set())


def _next_quirk(fault: Fault, request: ModelRequest[Any], tried: set[str]) -> str | None:
    """Choose the next change to the request that may avoid this fault, if there is one."""
    can_adapt = isinstance(request.model, ChatEndpoint) or fault.kind in MESSAGE_QUIRKS
    # A bad attachment can cause any of these errors, and would then fail every later turn.
    if fault.kind in ("bad_attachment", "rejected", "overflow", "server"):
        return next((q for q in attachment_guesses(request.messages) if q not in tried), None)
    return fault.kind if fault.action == "adapt" and can_adapt and fault.kind not in tried else None


def _attempt(
    request: ModelRequest[Any], quirks: set[str], complaints: list[str]
) -> ModelRequest[Any]:
    """Build one attempt's request. `complaints` says why each earlier reply was dropped."""
    # The last attempt offers no tools, so that the model can only answer in words.
    if len(complaints) == _ASK_AGAIN:
        quirks = quirks | {"no_tools"}
    system: list[AnyMessage] = [request.system_message] if request.system_message else []
    messages = adapt_messages([*system, *request.messages], quirks)
    if complaints:
        note = f"[Your last attempt was dropped: it was {complaints[-1]}. Try again.]"
        messages[-1] = with_text(messages[-1], after=note)
    tools = [] if "no_tools" in quirks else request.tools
    return request.override(system_message=None, messages=messages, tools=tools)


def _drafting(step: Step, draft: Draft) -> Step:
    """Wrap a step so that `current_draft` is this draft while it runs."""

    def run() -> Any:
        token = current_draft.set(draft)
        try:
            return step.run()
        finally:
            current_draft.reset(token)

    async def arun() -> Any:
        token = current_draft.set(draft)
        try:
            return await step.arun()
        finally:
            current_draft.reset(token)

    return Step(run, arun)


def _cleaned(reply: AIMessage, transcript: list[AnyMessage]) -> AIMessage:
    replies = (message for message in transcript if message.type == "ai")
    cleaned = clean_reply(reply, (call["id"] or "" for old in replies for call in old.tool_calls))
    # A server that reuses a completion's id would overwrite the reply that had it.
    if not cleaned.id or cleaned.id in [old.id for old in transcript]:
        cleaned.id = str(uuid4())
    return cleaned


def _with_reply(response: ModelResponse[Any], reply: AIMessage) -> ModelResponse[Any]:
    """Put the cleaned reply in the response, and keep its structured output."""
    raw, *results = response.result
    # LangChain has already answered a structured-output call, whose id cleaning may have changed.
    calls = zip(getattr(raw, "tool_calls", []), reply.tool_calls, strict=False)
    new_ids = {old["id"]: new["id"] for old, new in calls}
    for result in results:
        if isinstance(result, ToolMessage):
            result.tool_call_id = new_ids.get(result.tool_call_id) or result.tool_call_id
    return replace(response, result=[reply, *results])


def _wait(fault: Fault, retries: int) -> float | None:
    """Return the seconds to wait before a retry, or None if there should be none."""
    # A time-out has already cost the user minutes.
    allowed = 2 if fault.kind == "timeout" else _RETRIES
    if fault.action != "retry" or retries >= allowed:
        return None
    wait = max(fault.retry_after or 0, _FIRST_WAIT * 2.0**retries * random.uniform(0.75, 1.25))
    return wait if wait <= _LONGEST_WAIT else None
