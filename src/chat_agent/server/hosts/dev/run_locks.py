"""The runtime calls a cancelled run finished while it is still writing.

The next run, or the thread's deletion, would then race with it. Here they wait for it instead.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langgraph_runtime_inmem.database import GLOBAL_STORE
from langgraph_runtime_inmem.inmem_stream import get_stream_manager
from langgraph_runtime_inmem.ops import Runs, Threads
from starlette.exceptions import HTTPException

from chat_agent.server.hosts.dev.thread_list import find
from chat_agent.server.hosts.patching import around

_locks: WeakValueDictionary[UUID, asyncio.Lock] = WeakValueDictionary()


def lock_of(thread_id: Any) -> asyncio.Lock:
    return _locks.setdefault(UUID(str(thread_id)), asyncio.Lock())


def runs_of(thread_id: Any) -> list[dict[str, Any]]:
    wanted = UUID(str(thread_id)).int
    return [run for run in GLOBAL_STORE["runs"] if run["thread_id"].int == wanted]


def is_active(run: dict[str, Any]) -> bool:
    return run["status"] in ("pending", "running")


def install() -> None:
    @around(Runs, "put")
    async def put(original: Any, conn: Any, assistant: Any, run: Any, **options: Any) -> Any:
        # Queued, a second "approve" would answer the next request, which nobody has seen.
        thread_id = options.get("thread_id")
        if thread_id and (run.get("command") or {}).get("resume"):
            others = [other for other in runs_of(thread_id) if is_active(other)]
            if any((other["kwargs"].get("command") or {}).get("resume") for other in others):
                await Threads.get(conn, thread_id)
                raise HTTPException(409, "Another decision on this thread is being carried out.")
        return await original(conn, assistant, run, **options)

    @around(Runs, "enter")
    @asynccontextmanager
    async def enter(original: Any, run_id: Any, thread_id: Any, *rest: Any) -> AsyncIterator[Any]:
        async with original(run_id, thread_id, *rest) as done, lock_of(thread_id):
            yield done

    @around(Threads, "delete")
    async def delete_thread(original: Any, conn: Any, thread_id: Any, ctx: Any = None) -> Any:
        runs = runs_of(thread_id)
        if any(run["kwargs"].get("temporary") for run in runs):
            return await original(conn, thread_id, ctx)  # by its own run, which holds the lock
        await Threads.get(conn, thread_id, ctx=ctx)
        with suppress(HTTPException):
            if active := [run["run_id"] for run in runs if is_active(run)]:
                await Runs.cancel(conn, active, thread_id=thread_id, ctx=ctx)
        async with lock_of(thread_id):
            deleted = await original(conn, thread_id, ctx)
        # It keeps resumable streams, and would replay them to whoever takes this id next.
        get_stream_manager().message_stores.pop(UUID(str(thread_id)), None)
        return deleted

    @around(Runs, "delete")
    async def delete_run(original: Any, conn: Any, run_id: Any, **options: Any) -> Any:
        # The runtime deletes a run's checkpoints before it checks whose run it is.
        if all(str(run["run_id"]) != str(run_id) for run in runs_of(options["thread_id"])):
            raise HTTPException(404, "Run not found")
        deleted = await original(conn, run_id, **options)
        # When it rolls back a run that nobody is watching, it leaves the thread busy.
        if thread := find(options["thread_id"]):
            thread["values"] = None
            if not any(map(is_active, runs_of(thread["thread_id"]))):
                thread["status"] = "idle"
        return deleted
