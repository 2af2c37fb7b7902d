"""Routes that start, follow and stop a turn. Each start answers with the turn's events."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated, Any, Literal

import orjson
from fastapi import Body, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from chat_agent.common.text import one_line, storable
from chat_agent.common.users import TITLE_LENGTH
from chat_agent.messages.files import names_of
from chat_agent.messages.questions import typed_answer
from chat_agent.server.access import customers
from chat_agent.server.caller import Caller
from chat_agent.server.conversations import names, runs, staff, threads, turns
from chat_agent.server.errors import Refused
from chat_agent.server.routes.base import STREAM_HEADERS, OwnThread, ReadableThread, Who, new_router
from chat_agent.server.routes.conversations import Which
from chat_agent.tools.approval import only_rejects

router = new_router()


class _Turn(BaseModel):
    """What any turn may give the graph."""

    context: dict[str, Any] = {}
    state: dict[str, Any] = {}
    memory: Literal["thread", "user"] | None = None

    def memory_for(self, who: Caller) -> str:
        return str(self.memory or self.context.get("memory") or who.services.settings.memory)

    def for_run(self, who: Caller) -> dict[str, Any]:
        if "messages" in self.state:
            raise Refused(422, 'state is not valid: "messages" is set by what is said.')
        if who.only_chats:
            customers.check_turn(self.context, self.state)
        ours = {"user_id": who.user} | ({"memory": self.memory} if self.memory else {})
        return {"context": storable(self.context) | ours, "state": storable(self.state)}


class _Send(_Turn, Which):
    text: str
    attachments: list[dict[str, Any]] = []


class _Retry(_Turn):
    last: str | None = None  # the id of the last message that the client shows


class _Edit(_Retry):
    message: str
    text: str


class _Resume(_Turn):
    seen: str | None = None  # the token of what the client shows as waiting


class _Decide(_Resume):
    decisions: list[Any]


class _Answer(_Resume):
    value: Any = None
    typed: str | None = None  # what a person typed, in place of a value


@router.post("/send")
async def send(who: Who, turn: _Send) -> Response:
    """Say something in a conversation, which is made if it is new."""
    if who.only_chats:
        customers.check_attachments(turn.attachments)
    said = turns.user_message(turn.text, turn.attachments, turn.memory_for(who))
    given, title = (
        turn.for_run(who),
        one_line(storable(turn.text) or names_of(turn.attachments), TITLE_LENGTH),
    )
    thread, is_new = await names.find_or_create(who, turn.id, turn.name, title)
    try:
        return _streamed(await runs.start(who, thread, changes=[said], **given))
    except Refused:
        if is_new:
            await threads.delete_if_unused(who, thread)
        raise


@router.post("/threads/{thread_id}/retry")
async def retry(who: Who, thread: OwnThread, turn: _Retry | None = None) -> Response:
    """Replace the last answer, or finish a turn that failed."""
    turn, now = turn or _Retry(), await threads.view(who, thread)
    turns.check_last(now, turn.last)
    changes = turns.retry(now, await threads.shape_of(who, thread))
    return _streamed(await runs.start(who, thread, changes=changes, now=now, **turn.for_run(who)))


@router.post("/threads/{thread_id}/edit")
async def edit(who: Who, thread: OwnThread, turn: _Edit) -> Response:
    """Reword one of the user's messages, and answer from there."""
    now = await threads.view(who, thread)
    turns.check_last(now, turn.last)
    changes = turns.edit(now, turn.message, turn.text, turn.memory_for(who))
    return _streamed(await runs.start(who, thread, changes=changes, now=now, **turn.for_run(who)))


@router.post("/threads/{thread_id}/decide")
async def decide(who: Who, reached: ReadableThread, turn: _Decide) -> Response:
    """Approve, edit or reject the calls that wait, if they wait for this caller."""
    owner, thread = reached
    now = await threads.view(owner, thread)
    resume = turns.decide(now, turn.decisions, turn.seen, by=who.user)
    if now.for_staff and who.is_staff:
        return _streamed(await staff.decide(who, reached, now, turn.decisions))
    if owner is not who:
        raise Refused(403, "These calls wait for the user's own decision.", code="forUser")
    if now.for_staff and not only_rejects(turn.decisions):
        detail = "These calls wait for the staff's decision; you can only withdraw them."
        raise Refused(403, detail, code="forStaff")
    if who.only_chats:
        customers.check_resume(resume)
    given = turn.for_run(who)
    # Another client than the one that began the turn may decide, and cannot know its model.
    if (model := now.last_model) in who.services.settings.model_choices()[1:]:
        given["context"].setdefault("model", model)
    return _streamed(await runs.start(who, thread, resume=resume, **given))


@router.post("/threads/{thread_id}/answer")
async def answer(who: Who, thread: OwnThread, turn: _Answer) -> Response:
    """Answer the graph's own question."""
    value = turn.value if turn.typed is None else typed_answer(turn.typed)
    resume = turns.answer(await threads.view(who, thread), value, turn.seen)
    return _streamed(await runs.start(who, thread, resume=resume, **turn.for_run(who)))


@router.get("/threads/{thread_id}/turn")
async def follow(reached: ReadableThread) -> Response:
    """The rest of the events of the turn that is under way. With none, the answer is empty."""
    run = await runs.join(*reached)
    return _streamed(run) if run else Response(status_code=204)


@router.post("/threads/{thread_id}/stop")
async def stop(
    who: Who, thread: OwnThread, run: Annotated[str | None, Body(embed=True)] = None
) -> None:
    """Stop the turn with this run id, or all that are under way."""
    await runs.stop(who, thread, run)


def _streamed(run: runs.Run) -> StreamingResponse:
    async def lines() -> AsyncIterator[bytes]:
        async with aclosing(run.events()) as events:
            async for name, data in events:
                encoded = orjson.dumps(data, default=str)
                yield b"event: %s\ndata: %s\n\n" % (name.encode(), encoded) if name else b":\n\n"

    return StreamingResponse(lines(), headers=STREAM_HEADERS, media_type="text/event-stream")
