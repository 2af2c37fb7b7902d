"""LangGraph's SQLite store, in our database."""

import asyncio
from collections.abc import Iterable

from langgraph.store.base import Op, PutOp, Result
from langgraph.store.sqlite import SqliteStore

from chat_agent.server.sqlite.database import Database


class Store(SqliteStore):
    """Keeps a graph's long-term items in `database`, and clears deleted ones from the disk."""

    def __init__(self, database: Database) -> None:
        connection = database.connect()
        # LangGraph's store issues its own BEGIN and COMMIT, so Python must not add any.
        connection.isolation_level = None
        super().__init__(connection)
        self.lock = database.lock  # type: ignore[assignment]
        self.setup()
        self._database = database

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        results = super().batch(ops)
        if any(isinstance(op, PutOp) and op.value is None for op in ops):
            self._database.scrub()
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)
