"""Recall across a user's conversations: copying them to the store, and indexing the copies."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from langgraph.store.base import GetOp, PutOp

from chat_agent.memory.recall.index import Index, Passage, passages_of
from chat_agent.memory.transcript import Entry, time_of
from chat_agent.memory.user.store import UserMemoryStore, now_ms
from chat_agent.messages.notes import parse_time

_CHUNK = 32
# Reads overlap, as a write may land after a later one, or come from a server with a slow clock.
_OVERLAP_MS = 5_000
_FULL_READ_MS = 300_000


def share(user_memory: UserMemoryStore, thread: str, entries: Sequence[Entry]) -> None:
    """Bring the store's copy of the conversation in line with it, writing only what changed."""
    head = user_memory.store.get(user_memory.threads, thread)
    old = head.value["chunks"] if head else []
    chunks = [list(chunk) for _, chunk in groupby(_shared(entries), lambda e: e.turn // _CHUNK)]
    new = [chunk[-1].digest for chunk in chunks]
    if new == old:
        return
    changes = [] if old else [user_memory.claim(thread)]
    for number in range(max(len(old), len(new))):
        if new[number : number + 1] != old[number : number + 1]:
            value = {"said": _said(entries, chunks[number])} if number < len(new) else None
            changes.append(PutOp(user_memory.said(thread), str(number), value))
    user_memory.store.batch(
        [*changes, PutOp(user_memory.threads, thread, {"at": now_ms(), "chunks": new})]
    )


def _shared(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yield what the user and the model said in turns with memory="user"."""
    modes: dict[int, str] = {}
    for entry in entries:
        if "memory" in entry.notes and modes.get(entry.turn) != "thread":
            modes[entry.turn] = entry.notes["memory"]
    noted = list(modes)

    def is_shared(turn: int) -> bool:
        if turn in modes:
            return modes[turn] == "user"
        # An imported or failed turn has no mode, so it is shared if the turns on both sides are.
        at = bisect(noted, turn)
        return at < len(noted) and modes[noted[at]] == modes[noted[max(0, at - 1)]] == "user"

    return (e for e in entries if e.role in ("user", "assistant") and e.text and is_shared(e.turn))


def _said(entries: Sequence[Entry], chunk: list[Entry]) -> list[list[Any]]:
    said = []
    for entry in chunk:
        time = time_of(entries, entry)
        place = [entry.position, entry.turn, entry.message.id]
        said.append([*place, entry.role, entry.text, time and time.isoformat()])
    return said


class SharedIndex:
    """This process's index of all that one user has shared."""

    def __init__(self) -> None:
        self.index = Index()
        self._chunks: dict[str, list[tuple[str, list[Passage]]]] = {}
        self._read_at = self._fully_read_at = 0

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return 1000 + self.index.size

    def refresh(self, user_memory: UserMemoryStore) -> None:
        """Index the threads that changed in the store, and now and then check all of them."""
        now = now_ms()
        full = now - self._fully_read_at > _FULL_READ_MS
        changed = None if full else {"at": {"$gt": self._read_at - _OVERLAP_MS}}
        heads = {
            item.key: item.value["chunks"]
            for item in user_memory.items(user_memory.threads, changed)
        }
        for thread in (heads.keys() | self._chunks.keys()) if full else heads:
            self._follow(user_memory, thread, heads.get(thread, []))
        self._read_at = now
        if full:
            self._fully_read_at = now

    def _follow(self, user_memory: UserMemoryStore, thread: str, digests: list[str]) -> None:
        held = dict(self._chunks.get(thread, []))
        if list(held) == digests:
            return
        missing = [number for number, digest in enumerate(digests) if digest not in held]
        items = user_memory.store.batch(
            [GetOp(user_memory.said(thread), str(number)) for number in missing]
        )
        for number, item in zip(missing, items, strict=True):
            said = getattr(item, "value", {}).get("said", [])
            held[digests[number]] = [
                passage
                for position, turn, id, role, text, time in said
                for passage in passages_of(thread, position, turn, id, role, text, parse_time(time))
            ]
        self._chunks[thread] = [(digest, held[digest]) for digest in digests]
        self.index.sync(thread, [passage for digest in digests for passage in held[digest]])
