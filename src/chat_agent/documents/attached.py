"""Storing, reading and indexing the files in a conversation's messages. Every call blocks."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache
from langchain_core.messages import AnyMessage

from chat_agent.documents.passages import passages_from, put_in_index
from chat_agent.documents.reading.process import Reader
from chat_agent.documents.reading.types import FOR_ATTACHMENTS, Reading, Unreadable
from chat_agent.documents.store import ThreadFiles
from chat_agent.memory.recall.passages import Passage
from chat_agent.memory.recall.stored.collection import Collection
from chat_agent.memory.recall.stored.location import scratch_index
from chat_agent.messages.content import parts_of
from chat_agent.messages.files import File, StoredFile, file_in, stored_in
from chat_agent.messages.repair import is_withheld, role_of

_CACHE_BYTES = 64 * 2**20
_READERS_PER_USER = 2
_GONE = Reading(failure="it is not stored with this conversation; attach it again")


@dataclass(frozen=True)
class Attachment:
    """One block of a message that holds a file or stands for one."""

    position: int  # The message's position in the transcript.
    block: int
    stored: StoredFile
    file: File | None  # This is set if the block holds the bytes.


@dataclass(frozen=True)
class Contents:
    """What a turn needs to know of a file that has been read."""

    start: Sequence[Passage]  # These are all of its passages, if it could fit a prompt.
    tokens: int
    problem: str

    @property
    def is_whole(self) -> bool:
        """Whether `start` is all of the file."""
        return self.tokens == sum(passage.tokens for passage in self.start)

    def is_all_in(self, prompt: str) -> bool:
        """Whether a prompt's text quotes every passage of the file."""
        return self.is_whole and all(passage.text in prompt for passage in self.start)


@dataclass
class Conversation:
    """The files of one conversation, made ready for a prompt."""

    attachments: Sequence[Attachment]
    index: Collection
    contents: dict[str, Contents] = field(default_factory=dict)


def attachments_in(messages: Sequence[AnyMessage], turn: int) -> Iterator[Attachment]:
    """Yield the files that the user has attached. `turn` is where the unanswered messages start."""
    for position, message in enumerate(messages):
        if isinstance(message.content, str) or role_of(message) != "user" or is_withheld(message):
            continue
        for at, block in enumerate(message.content):
            if stored := stored_in(block):
                yield Attachment(position, at, stored, None)
            # A text file in an answered message has already been summarised and recalled as text.
            elif (file := file_in(block)) and (position >= turn or not _is_text(block)):
                yield Attachment(position, at, file.stored(), file)


def _is_text(block: Any) -> bool:
    return any("text" in part for part in parts_of([block]))


class AttachedFiles:
    """Reads each file once, and remembers its start. `most_tokens` is the largest prompt's size."""

    def __init__(self, most_tokens: int) -> None:
        self._most_tokens = most_tokens
        self._unsaved = scratch_index(4 * _CACHE_BYTES)
        self._known: LRUCache[tuple[int, str], Contents] = LRUCache(
            _CACHE_BYTES, lambda found: 1000 + sum(400 + 2 * len(p.text) for p in found.start)
        )
        self._readers: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._lock = threading.Lock()

    def prepare(
        self, attachments: Sequence[Attachment], files: ThreadFiles | None, user: str, turn: int
    ) -> Conversation:
        """Store, read and index whichever of the files need it. `files` is None with no store."""
        by_id = {attachment.stored.id: attachment for attachment in attachments}
        index = files.index if files else Collection(self._unsaved, user, " ".join(sorted(by_id)))
        conversation, versions = Conversation(attachments, index), index.versions()
        for id, attachment in by_id.items():
            is_new = attachment.position >= turn
            if files and attachment.file:
                files.put(attachment.file, user)
            with self._lock:
                known = self._known.get((index.id, id))
            # A file may have failed only because the machine was busy, so it gets another try.
            if (
                known is None
                or (known.tokens and not versions.get(id))
                or (is_new and not known.tokens)
            ):
                reading = self._reading(attachment, files, user, again=is_new)
                passages = passages_from(id, attachment.stored.name, reading.pieces)
                if passages and not versions.get(id):
                    put_in_index(index, id, "whole", passages)
                if files and not files.has(id):
                    # The conversation may have been deleted while the file was being read.
                    files.delete([id])
                known = self._contents(passages, reading.problem(attachment.stored.name))
                with self._lock:
                    self._known[index.id, id] = known
            conversation.contents[id] = known
        return conversation

    def _contents(self, passages: Sequence[Passage], problem: str) -> Contents:
        start, tokens = [], 0
        for passage in passages:
            if tokens <= min(self._most_tokens, _CACHE_BYTES // 64):
                start.append(passage)
            tokens += passage.tokens
        return Contents(start, tokens, problem)

    def _reading(
        self, attachment: Attachment, files: ThreadFiles | None, user: str, *, again: bool
    ) -> Reading:
        id = attachment.stored.id
        try:
            FOR_ATTACHMENTS.check_size(attachment.stored.size)
        except Unreadable as error:
            return Reading(failure=str(error))
        if files and (reading := files.reading(id)) and not (again and reading.failure):
            return reading
        if (file := attachment.file or (files.get(id) if files else None)) is None:
            return _GONE
        with self._reader(user) as reader:
            reading = reader.read(file.name, file.data)
        if files:
            files.put_reading(id, reading)
        return reading

    @contextmanager
    def _reader(self, user: str) -> Iterator[Reader]:
        """Yield a reader that no other user's file has been in, and that waits for none."""
        with self._lock:
            places = self._readers.setdefault(user, threading.Semaphore(_READERS_PER_USER))
        with places, Reader(FOR_ATTACHMENTS) as reader:
            yield reader
