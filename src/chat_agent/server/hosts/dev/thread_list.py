"""Keeping the list of threads in SQLite.

The runtime keeps it in memory, so after a kill a stored thread answers 404. Each change is copied
to SQLite before the client hears back. At start-up the list is put back directly, because creating
threads through the API loses their dates and takes quadratic time.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

from langgraph_runtime_inmem.database import GLOBAL_STORE

from chat_agent.common.users import LOCAL_USER, OWNER
from chat_agent.server.hosts.dev.records import Record, find_thread, iterate
from chat_agent.server.hosts.host import Host
from chat_agent.server.sqlite.database import Database
from chat_agent.server.sqlite.threads import read_threads, write_threads

logger = logging.getLogger(__name__)


def owned_by(user: str) -> list[Record]:
    """The runtime's records of a user's threads, oldest first."""
    owned = [t for t in GLOBAL_STORE["threads"] if t["metadata"].get(OWNER) == user]
    return sorted(owned, key=lambda thread: thread["created_at"])


class ThreadList:
    """Wrappers that save each change to a thread's record, and load its messages on demand."""

    def __init__(self, host: Host, database: Database) -> None:
        self._host = host
        self._database = database
        # Without this, a slow write could bring back a thread that was deleted meanwhile.
        self._in_order = asyncio.Lock()

    async def restore(self) -> None:
        """Put the stored threads in the runtime's list, without their messages."""
        GLOBAL_STORE["threads"] = await asyncio.to_thread(read_threads, self._database)

    async def save_changed(self, original: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """Save the threads that an operation returns."""
        threads = [thread async for thread in await original(*args, **options)]
        for thread in threads:
            await self._save(thread["thread_id"])
        return iterate(threads)

    async def save_after_turn(
        self, original: Any, conn: Any, thread_id: Any, *args: Any, **options: Any
    ) -> None:
        """Save a thread's new status, and flush the whole turn to the disk."""
        try:
            await original(conn, thread_id, *args, **options)
        finally:
            await self._save(thread_id, flush=True)

    async def save_for_run(
        self, original: Any, conn: Any, assistant: Any, run: Any, **options: Any
    ) -> Any:
        """Save the thread of a new run, which may have created it or changed its metadata."""
        before = find_thread(options["thread_id"]) if options.get("thread_id") else None
        never_ran = before and "assistant_id" not in before["metadata"]
        runs = [created async for created in await original(conn, assistant, run, **options)]
        if runs and not run.get("temporary"):
            # With no keys, a thread made by the bare SDK goes to the user of its first run.
            if before and never_ran and before["metadata"].get(OWNER) == LOCAL_USER:
                before["metadata"][OWNER] = runs[0]["metadata"].get(OWNER, LOCAL_USER)
            await self._save(runs[0]["thread_id"])
        return iterate(runs)

    async def delete_in_order(self, original: Any, *args: Any, **options: Any) -> Any:
        """Delete one at a time: the runtime finds a thread's position, waits, and then uses it."""
        async with self._in_order:
            return await original(*args, **options)

    async def get_with_values(self, original: Any, *args: Any, **options: Any) -> Any:
        """Load a thread's messages when its record is asked for."""
        threads = [thread async for thread in await original(*args, **options)]
        # Only the route for a thread's record passes this; the runtime's own calls need no values.
        if "include_ttl" in options:
            for thread in threads:
                await self._load_values(thread)
        return iterate(threads)

    async def search_with_values(self, original: Any, conn: Any, **query: Any) -> Any:
        """Load the messages that a search filters by or returns."""
        if query.get("values"):
            for thread in list(GLOBAL_STORE["threads"]):
                await self._load_values(thread)
        elif query.get("extract") or "values" in (query.get("select") or ["values"]):
            page, _ = await original(conn, **{**query, "select": ["thread_id"], "extract": None})
            ids = {thread["thread_id"] async for thread in page}
            for thread in [t for t in GLOBAL_STORE["threads"] if t["thread_id"] in ids]:
                await self._load_values(thread)
        return await original(conn, **query)

    async def _save(self, thread_id: Any, *, flush: bool = False) -> None:
        async with self._in_order:
            if thread := find_thread(thread_id):
                await asyncio.to_thread(write_threads, self._database, [thread], flush=flush)

    async def _load_values(self, thread: Record) -> None:
        """A record holds its whole transcript, which is too much to load for all at start-up."""
        graph_id, thread_id = thread["metadata"].get("graph_id"), str(thread["thread_id"])
        is_readable = graph_id in self._host.graph_ids() and thread["status"] != "busy"
        if thread.get("values") is not None or not is_readable:
            return
        try:
            async with self._host.graph(graph_id, thread_id) as graph:
                state = await graph.aget_state({"configurable": {"thread_id": thread_id}})
            thread["values"] = thread.get("values") or state.values or None
        except Exception as error:
            # One thread that cannot be read must not take the whole list with it.
            logger.warning("Cannot read thread %s: %s", thread_id, type(error))
