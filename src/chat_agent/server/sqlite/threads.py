"""The thread list: each thread's record as JSON, without its messages."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

import orjson

from chat_agent.server.sqlite.database import Database

Thread = dict[str, Any]
_TIMES = ("created_at", "updated_at", "state_updated_at")
_KEPT = ("thread_id", "metadata", "status", "error", "interrupts", *_TIMES)


def read_threads(database: Database) -> list[Thread]:
    """Read every thread's record, oldest first. None is busy, as no run outlives its server."""
    with database.transaction() as connection:
        rows = connection.execute("SELECT thread FROM threads ORDER BY rowid").fetchall()
    threads = [orjson.loads(thread) for (thread,) in rows]
    for thread in threads:
        thread.update({key: datetime.fromisoformat(thread[key]) for key in _TIMES if key in thread})
        thread.update(thread_id=UUID(thread["thread_id"]), config={}, values=None)
        if thread["status"] == "busy":
            thread["status"] = "idle"
    return threads


def write_threads(database: Database, threads: Iterable[Thread], *, flush: bool = False) -> None:
    """Add or replace these threads' records. With `flush`, they survive a power cut."""
    with database.transaction(flush=flush) as connection:
        connection.executemany(
            "INSERT INTO threads VALUES (?, ?) "
            "ON CONFLICT (thread_id) DO UPDATE SET thread = excluded.thread",
            [(str(thread["thread_id"]), _encode(thread)) for thread in threads],
        )


def _encode(thread: Thread) -> bytes:
    return orjson.dumps({key: thread[key] for key in _KEPT if key in thread}, default=str)
