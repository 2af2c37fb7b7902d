"""One run, as a stream of events."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from typing import Any

from chat_agent.client.connection import GRAPH, Connection
from chat_agent.client.errors import ChatError, NotFound, RunFailed
from chat_agent.client.messages import (
    Raw,
    message_of,
    notes_of,
    pending_in,
    raw_in,
    role_of,
    unsaved_results,
)
from chat_agent.client.types import Event, Message, Options, Reply, ToolCall

_USAGE = ("input_tokens", "output_tokens", "total_tokens")


class Turn:
    def __init__(self, link: Connection, thread_id: str, options: Options) -> None:
        self._link = link
        self._thread_id = thread_id
        context = {**options, "user_id": link.user, "memory": link.memory}
        self._context = {key: value for key, value in context.items() if value is not None}
        self.run_id: str | None = None
        self._shown_id: str | None = None
        self._shown = {"text": "", "reasoning": ""}
        self._last: Message | None = None
        self._calls: list[ToolCall] = []
        self._pending: list[ToolCall] = []
        self._usage: Counter[str] = Counter()

    async def events(self, messages: list[Raw], resume: Raw | None) -> AsyncGenerator[Event, None]:
        """Add `messages`, or `resume` an interrupt.

        Closing this early stops the reply. A dropped connection lets it finish, and be saved.
        """
        request = {"command": {"resume": resume}} if resume else {"input": {"messages": messages}}
        stream = self._link.sdk.runs.stream(
            self._thread_id,
            GRAPH,
            **request,
            context=self._context,
            stream_mode=["messages-tuple", "updates", "custom"],
            multitask_strategy="enqueue",
            on_disconnect="continue",
            durability="sync",
            on_run_created=lambda run: setattr(self, "run_id", run["run_id"]),
        )
        failure = None
        try:
            with self._link.errors():
                async with aclosing(stream):
                    async for part in stream:
                        if part.event == "error":
                            failure = str(part.data.get("message") or part.data)
                        for event in self._read(part.event, part.data):
                            yield event
        except (asyncio.CancelledError, GeneratorExit):
            await self._stop(messages)
            raise
        if failure:
            raise RunFailed(await self._reason(failure))
        yield Event("done", reply=await self._reply())

    def _read(self, kind: str, data: Any) -> Iterator[Event]:
        if kind == "custom" and isinstance(data, dict) and "warning" in data:
            yield Event("warning", str(data["warning"]))
        elif kind == "messages" and data[0]["type"] == "AIMessageChunk":
            if data[1].get("langgraph_node") == "model":
                yield from self._show(message_of(data[0]))
        elif kind == "updates":
            self._pending = pending_in(data.get("__interrupt__") or [])
            for node in (data.get("model"), data.get("tools")):
                for update in node if isinstance(node, list) else [node]:
                    for raw in (update or {}).get("messages") or []:
                        yield from self._stored(raw)

    def _show(self, piece: Message) -> Iterator[Event]:
        if piece.id != self._shown_id and any(self._shown.values()):
            yield from self._restart()
        self._shown_id = piece.id
        for event in (Event("reasoning", piece.reasoning), Event("text", piece.text)):
            if event.text:
                self._shown[event.kind] += event.text
                yield event

    def _restart(self) -> Iterator[Event]:
        self._shown = {"text": "", "reasoning": ""}
        yield Event("restart")

    def _stored(self, raw: Raw) -> Iterator[Event]:
        if role_of(raw) == "tool":
            self._last = message_of(raw)
            call = ToolCall(raw.get("name") or "", {}, raw.get("tool_call_id"))
            call = next((known for known in self._calls if known.id == call.id), call)
            yield Event("tool_result", self._last.text, call)
        elif role_of(raw) == "assistant" and "approved" not in notes_of(raw):
            message = self._last = message_of(raw)
            # What is stored is the truth; a model may not stream, or its stream may need cleaning.
            if not message.text.startswith(self._shown["text"].rstrip()):
                yield from self._restart()
            if message.reasoning and not any(self._shown.values()):
                yield Event("reasoning", message.reasoning)
            if rest := message.text[len(self._shown["text"]) :]:
                yield Event("text", rest)
            self._shown = {"text": "", "reasoning": ""}
            self._usage.update(
                {k: v for k, v in (raw.get("usage_metadata") or {}).items() if k in _USAGE}
            )
            self._calls += message.tool_calls
            for call in message.tool_calls:
                yield Event("tool_call", call=call)

    async def _reply(self) -> Reply:
        last = self._last
        if not self._pending and not (last and last.role == "assistant" and not last.tool_calls):
            # A stream also ends quietly when its run is cancelled, or its events are lost.
            status = None  # a server that has restarted no longer knows the run
            with suppress(NotFound), self._link.errors():
                status = (await self._link.sdk.runs.get(self._thread_id, self.run_id))["status"]
            state = await self._link.state(self._thread_id)
            self._pending = pending_in(state.get("interrupts") or [])
            if state.get("interrupts") and not self._pending:
                raise RunFailed(
                    "A tool interrupted with a question of its own; "
                    "resume the run with the SDK, or send another message."
                )
            if status != "success" and not self._pending:
                raise RunFailed("The reply was stopped before it was done; retry, or go on.")
            last = message_of(raw_in(state)[-1])
        last = last or Message("", "assistant", "")
        usage = dict(self._usage)
        return Reply(
            last.text, last.id, last.reasoning, self._calls, self._pending, usage, last.cut
        )

    async def _reason(self, streamed: str) -> str:
        if streamed.endswith("execution failed"):  # Aegra keeps the reason for the run's record
            with suppress(ChatError), self._link.errors():
                run = await self._link.sdk.runs.get(self._thread_id, self.run_id)
                return str(run.get("error_message") or streamed)
        return streamed

    async def _stop(self, messages: list[Raw]) -> None:
        if self.run_id is None:
            return
        with suppress(ChatError):
            with self._link.errors():
                await self._link.sdk.runs.cancel(self._thread_id, self.run_id, wait=True)
            raws = raw_in(await self._link.state(self._thread_id))
            # A run that had not begun has not saved the user's words.
            stored = {raw["id"] for raw in raws}
            said = [m for m in messages if m["type"] == "human" and m["id"] not in stored]
            if unsaved := [*unsaved_results(raws), *said]:
                await self._link.write(self._thread_id, unsaved)
