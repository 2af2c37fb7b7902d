"""The dev server saves to a pickle, late and not always. This gives it SQLite instead."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache

from chat_agent.server import host
from chat_agent.server.sqlite.database import Database, StorageError
from chat_agent.server.sqlite.saver import Saver
from chat_agent.server.sqlite.scan import lacks_a_word
from chat_agent.server.sqlite.store import Store


@cache
def open_database() -> Database:
    return Database(host.settings().data_dir)


def rules_out(thread_id: str, words: Sequence[str]) -> bool:
    """Whether a search can skip this thread. On a server without our SQLite, it never can."""
    is_open = open_database.cache_info().currsize > 0
    return is_open and lacks_a_word(open_database(), thread_id, words)


async def _database() -> Database:
    if host.kind() != "dev":
        raise StorageError(
            "langgraph.json stores in SQLite, which a container loses; "
            "deploy with langgraph.deploy.json, which uses the server's Postgres."
        )
    return await asyncio.to_thread(open_database)


@asynccontextmanager
async def checkpointer() -> AsyncIterator[Saver]:
    """The server enters this after it has read its pickle, and before it starts any run."""
    opened = await _database()
    saver = await asyncio.to_thread(Saver, opened)

    from chat_agent.server.hosts.dev import history, pickles
    from chat_agent.server.hosts.dev import pending_input as inbox
    from chat_agent.server.hosts.dev import run_locks as overlap
    from chat_agent.server.hosts.dev import thread_list as catalog

    pickles.leave_out_conversations()
    history.replay_in_one_query()
    await catalog.install(opened, saver)
    overlap.install()
    await inbox.install(opened, saver)
    try:
        yield saver
    finally:
        await asyncio.to_thread(opened.finish_scrubbing)


@asynccontextmanager
async def store() -> AsyncIterator[Store]:
    yield await asyncio.to_thread(Store, await _database())
