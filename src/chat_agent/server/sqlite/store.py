"""LangGraph's SQLite store, in our database."""

import asyncio
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from langgraph.store.base import Op, PutOp, Result
from langgraph.store.sqlite import SqliteStore

from chat_agent.server.sqlite.database import Database


class Store(SqliteStore):
    """Keeps a graph's long-term items in `database`, and clears deleted ones from the disk."""

    def __init__(self, database: Database) -> None:
        super().__init__(database.connection)
        self.lock = database.lock  # type: ignore[assignment]
        self._database = database
        with database.transaction():
            self.setup()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        with self._database.transaction():
            if any(isinstance(op, PutOp) and op.value is None for op in ops):
                self._database.scrub()
            return super().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    @contextmanager
    def _cursor(self, *, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        """LangGraph's own commits even after an error, and cannot be part of a larger change."""
        with self._database.transaction() as connection, closing(connection.cursor()) as cursor:
            yield cursor
