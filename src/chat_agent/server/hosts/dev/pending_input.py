"""A run that is cancelled or killed before it begins has saved nothing, not even its message.

So a run's input waits in SQLite until its first step is saved, and otherwise joins the transcript.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

import orjson
from langgraph_runtime_inmem.ops import Runs

from chat_agent.graph import graph
from chat_agent.server.hosts.dev.run_locks import is_active, lock_of, runs_of
from chat_agent.server.hosts.dev.thread_list import find, iterate
from chat_agent.server.hosts.patching import around
from chat_agent.server.sqlite.database import Database
from chat_agent.server.sqlite.saver import Saver


async def install(database: Database, saver: Saver) -> None:
    writer = graph.copy({"checkpointer": saver})
    tasks: set[asyncio.Task[None]] = set()

    async def sql(statement: str, *values: object) -> list[Any]:
        def execute() -> list[Any]:
            with database.transaction() as connection:
                return connection.execute(statement, values).fetchall()

        return await asyncio.to_thread(execute)

    async def deliver(thread_id: str) -> None:
        """Call with the thread's lock held."""
        active = {str(run["run_id"]) for run in runs_of(thread_id) if is_active(run)}
        query = "SELECT run_id, messages FROM inbox WHERE thread_id = ? ORDER BY rowid"
        for run_id, messages in await sql(query, thread_id):
            if run_id not in active and (thread := find(thread_id)):
                values = {"messages": orjson.loads(messages), "jump_to": "end"}
                await writer.aupdate_state(
                    {"configurable": {"thread_id": thread_id}}, values, "model"
                )
                await sql("DELETE FROM inbox WHERE run_id = ?", run_id)
                thread["values"] = None

    async def deliver_when_free(thread_id: str) -> None:
        async with lock_of(thread_id):
            await deliver(thread_id)

    @around(Runs, "put")
    async def put(original: Any, conn: Any, assistant: Any, run: Any, **options: Any) -> Any:
        if adds_words := _adds_words(run, options):
            run["input"]["messages"] = _with_ids(run["input"]["messages"])
        runs = [created async for created in await original(conn, assistant, run, **options)]
        if adds_words and runs and runs[0]["run_id"] == options.get("run_id"):
            ids = (str(runs[0]["run_id"]), str(runs[0]["thread_id"]))
            await asyncio.to_thread(saver.expect, *ids, orjson.dumps(run["input"]["messages"]))
        return iterate(runs)

    @around(Runs, "enter")
    @asynccontextmanager
    async def enter(original: Any, run_id: Any, thread_id: Any, *rest: Any) -> AsyncIterator[Any]:
        async with original(run_id, thread_id, *rest) as done:
            if any(run["status"] in ("interrupted", "error") for run in runs_of(thread_id)):
                await deliver(str(thread_id))
            yield done

    @around(Runs, "cancel")
    async def cancel(original: Any, conn: Any, run_ids: Any = None, **options: Any) -> None:
        await original(conn, run_ids, **options)
        if options.get("action") == "rollback":
            for run_id in run_ids or []:
                await sql("DELETE FROM inbox WHERE run_id = ?", str(run_id))
        elif thread := options.get("thread_id") and find(options["thread_id"]):
            tasks.add(task := asyncio.create_task(deliver_when_free(str(thread["thread_id"]))))
            task.add_done_callback(tasks.discard)

    for (thread_id,) in await sql("SELECT DISTINCT thread_id FROM inbox"):
        await deliver(thread_id)


def _adds_words(run: dict[str, Any], options: dict[str, Any]) -> bool:
    """Not a fork, which belongs elsewhere in the thread, nor a run that was meant for later."""
    elsewhere = run.get("temporary") or run["config"]["configurable"].get("checkpoint_id")
    said = isinstance(run.get("input"), dict) and run["input"].get("messages")
    return (
        isinstance(said, list) and bool(said) and not elsewhere and not options.get("after_seconds")
    )


def _with_ids(messages: list[Any]) -> list[Any]:
    """So that a message which was half saved is not added twice."""
    as_dicts = ({"role": "user", "content": m} if isinstance(m, str) else m for m in messages)
    return [
        {**m, "id": m.get("id") or str(uuid4())} if isinstance(m, dict) else m for m in as_dicts
    ]
