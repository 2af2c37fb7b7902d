"""Starting a run on a conversation, following it to its end, and stopping it."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from chat_agent.client.messages import Raw, notes_of
from chat_agent.server.caller import Caller
from chat_agent.server.conversations import threads
from chat_agent.server.conversations.events import Event, EventReader
from chat_agent.server.conversations.view import View
from chat_agent.server.errors import Refused
from chat_agent.server.loopback import Response
from chat_agent.server.transcript import is_answer, messages_in, removal

_STOPPED = "The reply was stopped before it was done; retry, or go on."


@dataclass
class Run:
    """A run that the server has accepted. It goes on, and is saved, if its follower goes away."""

    caller: Caller
    thread: Raw
    id: str
    changes: list[Raw]  # what its input does to the transcript
    stream: Response
    is_agent_alone: bool
    was_joined: bool = False

    async def events(self) -> AsyncGenerator[Event, None]:
        """`start`, then what happens, then `done` or `failed`."""
        reader, failure = EventReader(is_agent_alone=self.is_agent_alone), None
        # While an answer is being replaced, it is stored but not shown.
        shown = [removal(raw) if notes_of(raw).get("again") else raw for raw in self.changes]
        start = {"thread": threads.summary(self.thread), "run": self.id, "changes": shown}
        try:
            yield "start", start
            async with aclosing(self.stream.events()) as parts:
                async for name, data in parts:
                    if name == "error":
                        failure = str(data.get("message") or data)
                    elif not name:
                        yield "", {}
                    elif name == "metadata" and self.was_joined:
                        yield "restart", {}  # This server replays a joined run from its start.
                    for event in reader.read(name, data):
                        yield event
        finally:
            self.stream.close()
        try:
            if failure and await self._has_kept_answer(reader):
                yield "warning", {"text": f"The reply is saved, but a later step failed. {failure}"}
                failure = None
            ending = await self._ending(reader, failure)
        except Refused as refusal:
            ending = "failed", {"text": refusal.detail}
        if ending[0] == "done":
            for event in reader.take_back_unstored():
                yield event
        yield ending

    async def _has_kept_answer(self, reader: EventReader) -> bool:
        """Whether our agent's answer is stored, after which its run has only bookkeeping left."""
        if self.is_agent_alone and reader.is_answered:
            with suppress(Refused):
                view = await threads.view(self.caller, {**self.thread, "status": "busy"})
                return any(raw["id"] == reader.reply()["id"] for raw in view.messages[-1:])
        return False

    async def _ending(self, reader: EventReader, failure: str | None) -> Event:
        if failure:
            # Aegra keeps the reason for the run's record.
            record = await self._record() if failure.endswith("execution failed") else {}
            return "failed", {"text": record.get("error_message") or failure}
        if self.is_agent_alone and reader.is_answered:
            return "done", {"reply": reader.reply(), "waiting": None}
        # A stream also ends quietly when its run is cancelled, or its events are lost.
        status = (await self._record()).get("status")
        view = await threads.view(self.caller, {**self.thread, "status": "busy"})
        if status != "success" and not view.waiting:
            return "failed", {"text": _STOPPED, "stopped": True}
        last = view.messages[-1:]
        missed = last[0] if not reader.is_answered and last and is_answer(last[0]) else None
        reply = reader.reply(None if view.waiting else missed)
        # A subgraph's messages were passed on as they came, but its graph may not have kept them.
        return "done", {"reply": reply, "waiting": view.waiting, "reload": not self.is_agent_alone}

    async def _record(self) -> Raw:
        # A server that has restarted no longer knows the run.
        with suppress(Refused):
            return dict(await self.caller.api.json("GET", f"{_runs_path(self.thread)}/{self.id}"))
        return {}


async def start(
    caller: Caller,
    thread: Raw,
    *,
    context: Raw,
    state: Raw,
    changes: list[Raw] | None = None,
    resume: Raw | None = None,
    now: View | None = None,
) -> Run:
    """Queue a run that applies `changes` to the transcript, or that resumes its interrupts."""
    shape = await threads.shape_of(caller, thread)
    if resume is not None:
        body: Raw = {"command": {"resume": resume} | ({"update": state} if state else {})}
    else:
        if now is None and shape.reducer != "by_id":
            now = await threads.view(caller, thread)
        saved, unsaved = (now.saved, now.unsaved) if now else ([], [])
        body = {"input": {**state, "messages": shape.update(saved, [*unsaved, *(changes or [])])}}
    # Our agent's updates are whole messages. Another graph's are known only once they are merged.
    values = [] if shape.is_agent_alone else ["values"]
    body |= {
        "assistant_id": threads.graph_id_of(caller, thread),
        "context": context,
        "stream_mode": ["messages-tuple", "updates", "custom", *values],
        "stream_subgraphs": not shape.is_agent_alone,
        "multitask_strategy": "enqueue",
        "on_disconnect": "continue",
        "durability": "sync",
    }
    stream = await caller.api.open("POST", f"{_runs_path(thread)}/stream", body)
    location = re.search(r"runs/([\w-]+)", stream.headers["content-location"])
    assert location is not None
    return Run(caller, thread, location[1], changes or [], stream, shape.is_agent_alone)


async def join(caller: Caller, thread: Raw) -> Run | None:
    """Follow the thread's unfinished run from now on, if it has one."""
    if not (active := await _active(caller, thread)):
        return None
    run_id, shape = active[0]["run_id"], await threads.shape_of(caller, thread)
    stream = await caller.api.open("GET", f"{_runs_path(thread)}/{run_id}/stream")
    # A run that has not begun has not saved the user's words.
    changes = _input_of(active[0]) if active[0]["status"] == "pending" else []
    return Run(caller, thread, run_id, changes, stream, shape.is_agent_alone, was_joined=True)


async def is_under_way(caller: Caller, thread: Raw) -> bool:
    """Whether the thread has a run that is queued or running."""
    return bool(await _active(caller, thread))


async def stop(caller: Caller, thread: Raw, run_id: str | None) -> None:
    """Stop a run, or all of the thread's, and keep the user's words and the finished results."""
    path, stopped = _runs_path(thread), list[Raw]()
    # The newest goes first, or it would begin when the one before it stops.
    for run in reversed(await _active(caller, thread)):
        if run_id in (None, run["run_id"]):
            try:
                cancel = f"{path}/{run['run_id']}/cancel"
                await caller.api.json("POST", cancel, wait=1, action="interrupt")
                stopped.insert(0, run)
            except Refused as refusal:
                # A run that has just ended by itself answers 404.
                if refusal.status != 404:
                    raise
    if not stopped:
        return
    await caller.services.host.deliver_input(str(thread["thread_id"]))
    now = await threads.view(caller, {**thread, "status": "idle"})
    unsent = [change for run in stopped for change in _unsent(_input_of(run), now.messages)]
    if unsent or now.unsaved:
        try:
            await threads.write(caller, thread, unsent, now)
        except Refused as refusal:
            # Another run has begun, and the host has put these before its input.
            if refusal.status != 409:
                raise


async def _active(caller: Caller, thread: Raw) -> list[Raw]:
    """The thread's unfinished runs, oldest first."""
    newest_first = await caller.api.json("GET", _runs_path(thread), limit=100)
    return [run for run in reversed(newest_first) if run["status"] in ("pending", "running")]


def _input_of(run: Raw) -> list[Raw]:
    given: Any = (run.get("kwargs") or run).get("input")
    listed = given.get("messages") if isinstance(given, dict) else None
    with_ids = [m for m in listed if isinstance(m, dict) and m.get("id")] if listed else []
    return messages_in({"messages": with_ids})


def _unsent(changes: list[Raw], messages: list[Raw]) -> list[Raw]:
    """A stopped run's changes, if it had not yet saved the user's words among them."""
    stored = {raw["id"]: raw["content"] for raw in messages}
    said = [raw for raw in changes if raw["type"] == "human"]
    if all(stored.get(raw["id"]) == raw["content"] for raw in said):
        return []
    return [raw for raw in changes if raw["type"] != "remove" or raw["id"] in stored]


def _runs_path(thread: Raw) -> str:
    return f"/threads/{thread['thread_id']}/runs"
