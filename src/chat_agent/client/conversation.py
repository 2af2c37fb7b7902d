"""A conversation, async. sync.py wraps it."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Any, Unpack
from uuid import uuid4

from chat_agent.client import threads
from chat_agent.client.connection import Connection
from chat_agent.client.errors import ChatError, InvalidInput, NotFound
from chat_agent.client.messages import (
    Raw,
    messages_in,
    noted,
    pending_in,
    raw_in,
    removal,
    role_of,
    unsaved_results,
)
from chat_agent.client.transfer import archive
from chat_agent.client.turn import Turn
from chat_agent.client.types import Event, Message, Options, Reply, ToolCall, Why
from chat_agent.client.why import explain
from chat_agent.common.text import one_line, storable
from chat_agent.common.users import OWNER

OnEvent = Callable[[Event], object] | None
_SYSTEM_ID = "system"


class AsyncConversation:
    """Get one from a client. Nothing is stored until something is said."""

    def __init__(self, link: Connection, name: str | None = None, id: str | None = None) -> None:
        self._link = link
        self._options: Options = {}
        self._seen: list[ToolCall] = []  # the pending calls that our caller was last given
        self.id = id
        self.name = name
        self.title = name or ""
        self.updated: datetime | None = None

    def __repr__(self) -> str:
        return f"<conversation {self.title!r}>"

    async def send(self, text: str, **options: Unpack[Options]) -> Reply:
        """Say something, and wait for the reply."""
        return await _finish(self.stream(text, **options), None)

    async def stream(self, text: str, **options: Unpack[Options]) -> AsyncGenerator[Event, None]:
        """Say something, and get the reply as it comes. Closing the stream stops the reply."""
        text = storable(text)
        if not isinstance(text, str) or not text.strip():
            raise InvalidInput("The message is empty; type something.")
        _check(options)
        is_new = await self._open(one_line(text, threads.TITLE_LENGTH))
        self._options = options
        message = {"type": "human", "content": text, "id": str(uuid4())}
        # Noted here too, so that a private message stays private if it gets no reply.
        said = [noted(message, memory=await self._link.memory_mode())]
        turn = Turn(self._link, str(self.id), options)
        try:
            async with aclosing(self._run(turn, said)) as events:
                async for event in events:
                    yield event
        except ChatError:
            # The server refused the run, so it should keep nothing.
            if is_new and turn.run_id is None:
                with suppress(ChatError):
                    if not await self._raw():
                        await self.delete()
            raise

    async def retry(self, *, on_event: OnEvent = None, **options: Unpack[Options]) -> Reply:
        """Replace the last answer, or finish a turn that failed. Tools' results are kept."""
        return await _finish(self._retry(options), on_event)

    async def pending(self) -> list[ToolCall]:
        """The calls that are waiting for approval."""
        self._seen = pending_in(await self._interrupts())
        return self._seen

    async def approve(self, args: dict[str, Any] | None = None) -> Reply:
        """Let every pending call run. With `args`, the one pending call runs with those."""
        edit = {"type": "edit", "edited_action": {"args": args}}
        count = len(self._seen or await self.pending())
        return await self.decide([{"type": "approve"}] * count if args is None else [edit])

    async def reject(self, reason: str = "") -> Reply:
        count = len(self._seen or await self.pending())
        return await self.decide([{"type": "reject", "message": reason}] * count)

    async def decide(self, decisions: Sequence[Raw], *, on_event: OnEvent = None) -> Reply:
        """One decision for each pending call, in Agent Chat UI's format."""
        return await _finish(self._decide(decisions), on_event)

    async def history(self) -> list[Message]:
        """The whole transcript."""
        return messages_in(await self._link.state(str(self.id))) if await self._find() else []

    async def undo(self) -> None:
        """Remove the last turn. What its tools did stays done."""
        raws = await self._raw()
        turns = [at for at, raw in enumerate(raws) if role_of(raw) == "user"]
        if not turns:
            raise InvalidInput("There is nothing to undo.")
        last = [raw for raw in raws[turns[-1] :] if role_of(raw) != "system"]
        await self._link.write(str(self.id), [removal(raw) for raw in last])

    async def set_system(self, text: str) -> None:
        """Set instructions that last for this conversation. Empty text removes them."""
        await self._open("")
        message = {"type": "system", "content": storable(text), "id": _SYSTEM_ID}
        await self._link.write(str(self.id), [message if text.strip() else removal(message)])

    async def why(self, message_id: str | None = None) -> Why:
        """What the model was given for a reply; by default, the last."""
        return await explain(self._link, (await self._existing())["thread_id"], message_id)

    async def export(self) -> Raw:
        """This conversation as an archive, ready for `json.dump`."""
        return await archive.export(self._link, [await self._existing()], all_facts=False)

    async def rename(self, name: str) -> None:
        name, thread = threads.clean_name(name), await self._existing()
        if (other := await threads.find(self._link, name)) and other["thread_id"] != self.id:
            raise InvalidInput(f"There is already a conversation named {name!r}.")
        self._become(await self._link.update(thread["thread_id"], name=name))

    async def delete(self) -> None:
        await self._link.delete((await self._existing())["thread_id"])
        self.id = None

    async def _retry(self, options: Options) -> AsyncGenerator[Event, None]:
        _check(options)
        raws = [raw for raw in await self._raw() if role_of(raw) != "system"]
        if all(role_of(raw) != "user" for raw in raws):
            raise InvalidInput("There is nothing to retry.")
        answered = role_of(raws[-1]) == "assistant" and not raws[-1].get("tool_calls")
        messages = [noted(raws[-1], again=True)] if answered else unsaved_results(raws)
        self._options = options or self._options
        turn = Turn(self._link, str(self.id), self._options)
        async with aclosing(self._run(turn, messages)) as events:
            async for event in events:
                yield event

    async def _decide(self, decisions: Sequence[Raw]) -> AsyncGenerator[Event, None]:
        interrupts = await self._interrupts()
        if not (calls := pending_in(interrupts)):
            raise InvalidInput("No call is waiting for approval.")
        if self._seen and self._seen != calls:
            raise InvalidInput("Other calls are waiting now than you last saw; look at them first.")
        if len(calls) != len(decisions):
            raise InvalidInput(f"Give one decision for each call that is waiting: {len(calls)}.")
        if not all(map(_is_decision, decisions)):
            raise InvalidInput(
                'A decision is a dict whose "type" is approve, reject, or edit with a dict of args.'
            )
        # By id, so that it cannot answer a later request than the one that it was made for.
        resume = {interrupts[0]["id"]: {"decisions": list(decisions)}}
        turn = Turn(self._link, str(self.id), self._options)
        async with aclosing(self._run(turn, [], resume)) as events:
            async for event in events:
                yield event

    async def _run(
        self, turn: Turn, messages: list[Raw], resume: Raw | None = None
    ) -> AsyncGenerator[Event, None]:
        async with aclosing(turn.events(messages, resume)) as events:
            async for event in events:
                self._seen = event.reply.pending if event.reply else []
                yield event

    async def _interrupts(self) -> list[Raw]:
        state = await self._link.state(str(self.id)) if await self._find() else {}
        return list(state.get("interrupts") or [])

    async def _find(self) -> Raw | None:
        """Another client may have renamed or deleted it since."""
        thread = None
        if self.id:
            with suppress(NotFound):
                thread = await self._link.thread(self.id)
        if thread and thread["metadata"].get(OWNER) != (await self._link.me())["user"]:
            thread = None
        if thread is None and self.name:
            thread = await threads.find(self._link, self.name)
        if thread:
            self._become(thread)
        return thread

    async def _existing(self) -> Raw:
        if thread := await self._find():
            return thread
        if self.name or self.id:
            raise NotFound(f"There is no conversation {self.name or self.id!r}.")
        raise NotFound("Nothing has been said in this conversation yet.")

    async def _open(self, title: str) -> bool:
        """Find or make the thread. Returns whether it is new."""
        if await self._find():
            return False
        if self.name:
            self._become(await threads.create_named(self._link, self.name))
        elif self.id:
            raise NotFound("There is no such conversation; it may have been deleted.")
        else:
            self._become(await threads.create(self._link, title=title, wants_title=True))
        return True

    async def _raw(self) -> list[Raw]:
        return raw_in(await self._link.state(str(self.id))) if await self._find() else []

    def _become(self, thread: Raw) -> "AsyncConversation":
        self.id, self.name = thread["thread_id"], thread["metadata"].get("name")
        self.title, self.updated = threads.title_of(thread), threads.last_active(thread)
        return self


def _check(options: Options) -> None:
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise InvalidInput(f"There is no option {min(unknown)!r}; the options are {known}.")


def _is_decision(decision: object) -> bool:
    match decision:
        case {"type": "approve" | "reject"} | {"type": "edit", "edited_action": {"args": dict()}}:
            return True
    return False


async def _finish(events: AsyncGenerator[Event, None], on_event: OnEvent) -> Reply:
    async with aclosing(events):
        async for event in events:
            if on_event:
                on_event(event)
    assert event.reply is not None
    return event.reply
