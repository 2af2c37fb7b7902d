"""The thread list lives in the runtime's memory, so after a kill a stored thread answers 404.

Each change is copied to SQLite before the client hears back, and the list is put back at start-up,
directly: creating threads through the API loses their dates, and takes quadratic time.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from typing import Any
from uuid import UUID

import orjson
from langgraph_api.graph import GRAPHS, get_graph
from langgraph_runtime_inmem.database import GLOBAL_STORE
from langgraph_runtime_inmem.ops import Runs, Threads

from chat_agent.common.users import LOCAL_USER, OWNER
from chat_agent.server.hosts.patching import around
from chat_agent.server.sqlite.database import Database
from chat_agent.server.sqlite.saver import Saver
from chat_agent.server.sqlite.threads import Thread, read_threads, write_threads

logger = logging.getLogger(__name__)


def find(thread_id: Any) -> Thread | None:
    wanted = UUID(str(thread_id)).int
    threads: list[Thread] = GLOBAL_STORE["threads"]
    return next((t for t in reversed(threads) if t["thread_id"].int == wanted), None)


def listing(user: str) -> bytes:
    """The user's threads as JSON, oldest first, without their messages."""
    fields = ("thread_id", "metadata", "updated_at", "state_updated_at")
    owned = [t for t in GLOBAL_STORE["threads"] if t["metadata"].get(OWNER) == user]
    owned.sort(key=lambda thread: thread["created_at"])
    return orjson.dumps([{field: t.get(field) for field in fields} for t in owned], default=str)


async def install(database: Database, saver: Saver) -> None:
    GLOBAL_STORE["threads"] = await asyncio.to_thread(read_threads, database)
    _mirror_changes(database)
    _load_values_on_demand(saver)


def _mirror_changes(database: Database) -> None:
    # Otherwise a slow write could bring back a thread that was deleted meanwhile.
    in_order = asyncio.Lock()

    async def save(thread_id: Any, *, flush: bool = False) -> None:
        async with in_order:
            if thread := find(thread_id):
                await asyncio.to_thread(write_threads, database, [thread], flush=flush)

    async def change_thread(original: Any, *args: Any, **options: Any) -> AsyncIterator[Thread]:
        threads = [thread async for thread in await original(*args, **options)]
        for thread in threads:
            await save(thread["thread_id"])
        return iterate(threads)

    async def end_turn(
        original: Any, conn: Any, thread_id: Any, *args: Any, **options: Any
    ) -> None:
        try:
            await original(conn, thread_id, *args, **options)
        finally:
            await save(thread_id, flush=True)

    for name in ("put", "patch", "copy"):
        around(Threads, name)(change_thread)
    for name in ("set_status", "set_joint_status"):
        around(Threads, name)(end_turn)

    @around(Threads, "delete")
    async def delete(original: Any, *args: Any, **options: Any) -> Any:
        # The runtime also finds the thread's position before it waits, and uses it after.
        async with in_order:
            return await original(*args, **options)

    @around(Runs, "put")
    async def start_run(original: Any, conn: Any, assistant: Any, run: Any, **options: Any) -> Any:
        before = find(options["thread_id"]) if options.get("thread_id") else None
        unclaimed = before and "assistant_id" not in before["metadata"]
        runs = [created async for created in await original(conn, assistant, run, **options)]
        if runs and not run.get("temporary"):
            # With no keys, a thread made by the bare SDK goes to the user of its first run.
            if before and unclaimed and before["metadata"].get(OWNER) == LOCAL_USER:
                before["metadata"][OWNER] = runs[0]["metadata"].get(OWNER, LOCAL_USER)
            await save(runs[0]["thread_id"])
        return iterate(runs)


def _load_values_on_demand(saver: Saver) -> None:
    """A thread's record holds its whole transcript: too much to load for all at start-up."""

    async def load(thread: Thread) -> None:
        graph_id = thread["metadata"].get("graph_id")
        if thread.get("values") is None and graph_id in GRAPHS and thread["status"] != "busy":
            config = {"configurable": {"thread_id": str(thread["thread_id"])}}
            try:
                async with get_graph(
                    graph_id, config, checkpointer=saver, store=None, access_context="threads.read"
                ) as graph:
                    state = await graph.aget_state(config)
                thread["values"] = thread.get("values") or state.values or None
            except Exception as error:
                # One thread that cannot be read must not take the whole list with it.
                logger.warning("Cannot read thread %s: %s", thread["thread_id"], type(error))

    @around(Threads, "get")
    async def get(original: Any, *args: Any, **options: Any) -> AsyncIterator[Thread]:
        threads = [thread async for thread in await original(*args, **options)]
        # Only the route for a thread's record passes this; the runtime's own calls need no values.
        if "include_ttl" in options:
            for thread in threads:
                await load(thread)
        return iterate(threads)

    @around(Threads, "search")
    async def search(original: Any, conn: Any, **query: Any) -> Any:
        if query.get("values"):
            for thread in list(GLOBAL_STORE["threads"]):
                await load(thread)
        elif query.get("extract") or "values" in (query.get("select") or ["values"]):
            page, _ = await original(conn, **{**query, "select": ["thread_id"], "extract": None})
            ids = {thread["thread_id"] async for thread in page}
            for thread in [t for t in GLOBAL_STORE["threads"] if t["thread_id"] in ids]:
                await load(thread)
        return await original(conn, **query)


async def iterate(items: Iterable[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item
