"""LangGraph's SQLite checkpointer, with what a server and a long thread need of it."""

import asyncio
import builtins
import hashlib
import operator
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any
from uuid import UUID

from cachetools import LRUCache
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.checkpoint.sqlite import SqliteSaver

from chat_agent.server.sqlite.database import Database

_PAGE_MESSAGES = 20
_MEMO_BYTES = 24 * 2**20
_TABLES = ("checkpoints", "writes", "pages")
_UNDO_RESUME = """
DELETE FROM writes
WHERE thread_id = :thread AND checkpoint_id = :checkpoint AND channel != '__interrupt__'
AND EXISTS (
    SELECT 1 FROM writes
    WHERE thread_id = :thread AND checkpoint_id = :checkpoint AND channel = '__resume__'
)
"""


class _MemoSerializer(JsonPlusSerializer):
    """Every turn replays the same writes, and decoding them is most of its cost."""

    def __init__(self) -> None:
        super().__init__()
        self.memo = LRUCache[Any, tuple[int, list[Any]]](_MEMO_BYTES, lambda value: value[0])

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if hit := self.memo.get(data):
            return list(hit[1])
        value = super().loads_typed(data)
        if isinstance(value, list) and all(isinstance(item, BaseMessage) for item in value):
            self.keep(data, len(data[1]), value)
        return value

    def keep(self, key: Any, size: int, messages: list[Any]) -> None:
        if size < _MEMO_BYTES // 2:
            self.memo[key] = (size + 100, list(messages))


class Saver(SqliteSaver):
    """A snapshot of the messages is stored as pages that later snapshots share.

    Whole, snapshots would make a thread grow with the square of its length.
    """

    serde: _MemoSerializer

    def __init__(self, database: Database) -> None:
        super().__init__(database.connection, serde=_MemoSerializer())
        self.lock = database.lock  # type: ignore[assignment]
        self.setup()
        self._database = database
        self._thread_of_run = LRUCache[str, str](10_000)
        self._page_at = LRUCache[tuple[str, int], str](10_000)
        self._begun = LRUCache[str, bool](10_000)

    def put(self, config: RunnableConfig, checkpoint: Any, metadata: Any, versions: Any) -> Any:
        config = _canonical(config)
        thread, run = _thread(config), str(metadata.get("run_id"))
        values = checkpoint["channel_values"]
        with self._database.transaction():
            self._thread_of_run[run] = thread
            # The checkpoint before this one has the input too, but the next run would drop it.
            if metadata.get("source") == "loop":
                self._begun[run] = True
                self.conn.execute("DELETE FROM inbox WHERE run_id = ?", (run,))
            if isinstance(snapshot := values.get("messages"), _DeltaSnapshot):
                pages = _DeltaSnapshot({"pages": [*self._write_pages(thread, snapshot.value)]})
                checkpoint = {**checkpoint, "channel_values": {**values, "messages": pages}}
            return super().put(config, checkpoint, metadata, versions)

    # LangGraph passes `task_path`, which orders parallel results, only where it is named.
    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        super().put_writes(_canonical(config), writes, task_id, task_path)

    def expect(self, run_id: str, thread_id: str, messages: bytes) -> None:
        """Keep a run's input in the inbox until the run has saved it."""
        with self._database.transaction() as connection:
            if run_id not in self._begun:
                row = (run_id, thread_id, messages)
                connection.execute("INSERT INTO inbox VALUES (?, ?, ?)", row)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self.lock:
            saved = super().get_tuple(_canonical(config))
            return saved and self._with_pages(saved)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        config = config and _canonical(config)
        with self.lock:
            return iter([self._with_pages(saved) for saved in [*super().list(config, **options)]])

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        config = _canonical(config)
        with self.lock:
            histories = super().get_delta_channel_history(config=config, channels=channels)
            if "seed" in (history := histories.get("messages", {"writes": []})):
                history["seed"] = self._read_pages(_thread(config), history["seed"])
            return histories

    def delete_thread(self, thread_id: str) -> None:
        with self._database.transaction() as connection:
            for table in (*_TABLES, "threads", "inbox"):
                connection.execute(f"DELETE FROM {table} WHERE thread_id = ?", (_id(thread_id),))
        self._database.scrub()

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        with self._database.transaction() as connection:
            for table in _TABLES:
                columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
                rest = ", ".join(column for column in columns if column != "thread_id")
                connection.execute(
                    f"INSERT INTO {table} (thread_id, {rest}) "
                    f"SELECT ?, {rest} FROM {table} WHERE thread_id = ?",
                    (_id(target_thread_id), _id(source_thread_id)),
                )

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """What cancelling with rollback calls."""
        for run_id in run_ids:
            with self._database.transaction() as connection:
                thread = self._thread_of_run.get(run_id)
                rows = connection.execute(
                    "SELECT checkpoint_id, parent_checkpoint_id, "
                    "json_extract(CAST(metadata AS TEXT), '$.run_id') = ? "
                    "FROM checkpoints WHERE thread_id = ?",
                    (run_id, thread),
                ).fetchall()
                doomed = {checkpoint for checkpoint, _, of_run in rows if of_run}
                # Later turns are deltas on top of this run's, and would be lost with it.
                if any(parent in doomed and not of_run for _, parent, of_run in rows):
                    continue
                # A run that resumed an interrupt left its decision on the checkpoint before it.
                kept_parents = {parent for _, parent, of_run in rows if not of_run}
                for before in (
                    {parent for _, parent, of_run in rows if of_run} - doomed - kept_parents
                ):
                    connection.execute(_UNDO_RESUME, {"thread": thread, "checkpoint": before})
                for table in ("checkpoints", "writes"):
                    connection.executemany(
                        f"DELETE FROM {table} WHERE thread_id = ? AND checkpoint_id = ?",
                        [(thread, checkpoint) for checkpoint in doomed],
                    )

    def _write_pages(self, thread: str, messages: Sequence[Any]) -> Iterator[str]:
        for start in range(0, len(messages), _PAGE_MESSAGES):
            page = messages[start : start + _PAGE_MESSAGES]
            # Most pages are the very messages that the last snapshot gave, so need no encoding.
            digest = self._page_at.get((thread, start), "")
            known = self.serde.memo.get(digest, (0, []))[1]
            same = len(known) == len(page) and all(map(operator.is_, known, page))
            if not (same and self._has_page(thread, digest)):
                kind, data = self.serde.dumps_typed(page)
                digest = hashlib.blake2b(data, digest_size=12).hexdigest()
                if not self._has_page(thread, digest):
                    row = (thread, digest, kind, zlib.compress(data, 3))
                    self.conn.execute("INSERT INTO pages VALUES (?, ?, ?, ?)", row)
                # Kept as they are, since decoding them again would hold each message twice.
                self.serde.keep(digest, len(data), list(page))
                self._page_at[thread, start] = digest
            yield digest

    def _has_page(self, thread: str, digest: str) -> bool:
        query = "SELECT 1 FROM pages WHERE thread_id = ? AND digest = ?"
        return self.conn.execute(query, (thread, digest)).fetchone() is not None

    def _read_pages(self, thread: str, snapshot: Any) -> Any:
        if not isinstance(snapshot, _DeltaSnapshot) or not isinstance(snapshot.value, dict):
            return snapshot
        messages: builtins.list[Any] = []
        for digest in snapshot.value["pages"]:
            if hit := self.serde.memo.get(digest):
                page = hit[1]
            else:
                query = "SELECT type, messages FROM pages WHERE thread_id = ? AND digest = ?"
                kind, packed = self.conn.execute(query, (thread, digest)).fetchone()
                data = zlib.decompress(packed)
                page = JsonPlusSerializer.loads_typed(self.serde, (kind, data))
                self.serde.keep(digest, len(data), page)
            messages += page
        return _DeltaSnapshot(messages)

    def _with_pages(self, saved: CheckpointTuple) -> CheckpointTuple:
        values = saved.checkpoint["channel_values"]
        if "messages" in values:
            values["messages"] = self._read_pages(_thread(saved.config), values["messages"])
        return saved

    # One hop to a thread for each call; the stock async saver takes one for each row.

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(self, config: Any, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await asyncio.to_thread(self.list, config, **options):
            yield saved

    async def aput(self, *args: Any, **options: Any) -> Any:
        return await asyncio.to_thread(self.put, *args, **options)

    async def aput_writes(
        self, config: Any, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def aget_delta_channel_history(self, **options: Any) -> Any:
        return await asyncio.to_thread(self.get_delta_channel_history, **options)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, [*run_ids])


def _id(thread_id: object) -> str:
    """The server takes a UUID in upper case for the same thread, but passes it on as it came."""
    try:
        return str(UUID(str(thread_id)))
    except ValueError:
        return str(thread_id)


def _thread(config: RunnableConfig) -> str:
    return _id(config["configurable"]["thread_id"])


def _canonical(config: RunnableConfig) -> RunnableConfig:
    return {**config, "configurable": {**config["configurable"], "thread_id": _thread(config)}}
