"""Every workaround for Aegra."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

import psycopg
from aegra_api.core.database import db_manager
from aegra_api.services import run_executor
from aegra_api.services.redis_broker import RedisRunBroker
from aegra_api.services.worker_executor import _is_run_terminal
from aegra_api.settings import settings

from chat_agent.memory.user.store import forget_thread

_POLL_SECONDS = 0.05
# Each look is a query for every open stream, so most turns should end before the first.
_WATCH_SECONDS = 15
_GRACE_SECONDS = 3


class _ThreadLocks:
    """Postgres advisory locks: all processes see them, and a process that dies frees its own."""

    def __init__(self) -> None:
        self._connection: Any = None
        self._connecting = asyncio.Lock()
        # A connection may take its own lock twice, so this process keeps order by itself.
        self._local: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(self, thread_id: str) -> AsyncIterator[None]:
        async with self._local.setdefault(thread_id, asyncio.Lock()):
            try:
                while not await self._call("pg_try_advisory_lock", thread_id):
                    await asyncio.sleep(_POLL_SECONDS)
                yield
            finally:
                with suppress(psycopg.OperationalError):
                    await asyncio.shield(self._call("pg_advisory_unlock", thread_id))

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _call(self, function: str, thread_id: str) -> bool:
        async with self._connecting:
            if self._connection is None or self._connection.closed:
                url = settings.db.database_url_sync
                self._connection = await psycopg.AsyncConnection.connect(url, autocommit=True)
        query = f"SELECT {function}(hashtextextended(%s, 0))"
        cursor = await self._connection.execute(query, [thread_id])
        return bool((await cursor.fetchone())[0])


async def _finish_after_run(broker: Any) -> None:
    is_over = False
    while not is_over:
        await asyncio.sleep(_WATCH_SECONDS)
        # Postgres may be away for a moment, in any of its drivers' words.
        with suppress(Exception):
            is_over = await _is_run_terminal(broker.run_id)
    await asyncio.sleep(_GRACE_SECONDS)  # a live process still has its last events to send
    broker.mark_finished()


@asynccontextmanager
async def workarounds() -> AsyncIterator[None]:
    locks, checkpointer = _ThreadLocks(), db_manager.get_checkpointer()
    stream_graph, delete_thread = run_executor._stream_graph, checkpointer.adelete_thread
    listen = RedisRunBroker.aiter

    async def one_run_at_a_time(job: Any) -> Any:
        """Aegra runs two on one thread at once, and the later checkpoint drops the other's turn."""
        thread = {"configurable": {"thread_id": job.identity.thread_id}}
        async with locks.hold(job.identity.thread_id):
            # It also starts a dead process's runs again, long after the conversation has moved on.
            async for _ in checkpointer.alist(
                thread, filter={"run_id": job.identity.run_id}, limit=1
            ):
                raise RuntimeError("The server stopped during this turn; ask for a retry.")
            return await stream_graph(job)

    async def delete_with_memory(thread_id: str) -> None:
        """It deletes expired threads, and those of runs without one, with no word to auth.py."""
        await delete_thread(thread_id)
        await asyncio.to_thread(forget_thread, db_manager.get_store(), thread_id)

    async def listen_until_over(broker: Any) -> AsyncIterator[Any]:
        """Its streams wait for an end event, which a process that died may never have sent."""
        watch = asyncio.create_task(_finish_after_run(broker))
        try:
            async for event in listen(broker):
                yield event
        finally:
            watch.cancel()

    run_executor._stream_graph, checkpointer.adelete_thread = one_run_at_a_time, delete_with_memory
    RedisRunBroker.aiter = listen_until_over
    try:
        yield
    finally:
        await locks.close()
