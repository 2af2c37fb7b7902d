"""Opening the data folder: one server at a time, in a format that we know."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

FILENAME = "chat-agent.sqlite"
# Raise it only together with a migration, and a fixture of the old format in tests/fixtures/.
FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS threads (thread_id TEXT PRIMARY KEY, thread BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS inbox (
    run_id TEXT PRIMARY KEY, thread_id TEXT NOT NULL, messages BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS pages (
    thread_id TEXT NOT NULL, digest TEXT NOT NULL, type TEXT NOT NULL, messages BLOB NOT NULL,
    PRIMARY KEY (thread_id, digest)
);
"""


class StorageError(RuntimeError):
    """The data folder cannot be used. The message is one line."""


class Database:
    def __init__(self, folder: Path, *, wait: float = 3) -> None:
        """`wait` is for a server that is just ending, as on a reload."""
        self.path = folder / FILENAME
        # One lock for every connection, so that none ever finds the file busy.
        self.lock = threading.RLock()
        self._connections: list[sqlite3.Connection] = []
        self._rewrite: threading.Timer | None = None
        self._rewrite_wait = 1.0
        self._owner = FileLock(folder / "server.lock", thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._owner.acquire(timeout=wait)
            check_format(self.path)
            self.connection = self.connect()
            self.connection.executescript(f"{_SCHEMA} PRAGMA user_version = {FORMAT};")
            if self.connection.execute("PRAGMA freelist_count").fetchone()[0]:
                self.scrub()  # the last server may have been killed before its rewrite
        except Timeout:
            raise StorageError(
                f"Another server is already using {folder}; stop it, or set CHAT_AGENT_DATA_DIR."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"Cannot use {folder} ({error}); check CHAT_AGENT_DATA_DIR."
            ) from None

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, check_same_thread=False)
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
        )
        self._connections.append(connection)
        return connection

    @contextmanager
    def transaction(self, *, flush: bool = False) -> Iterator[sqlite3.Connection]:
        """Every commit survives a kill. With `flush`, it and all before it survive a power cut."""
        with self.lock:
            if flush:
                self.connection.execute("PRAGMA synchronous = FULL")
            try:
                with self.connection:
                    yield self.connection
            finally:
                if flush:
                    self.connection.execute("PRAGMA synchronous = NORMAL")

    def scrub(self) -> None:
        """Call after a deletion. It clears the log now, and rewrites the file shortly after.

        `secure_delete` zeroes a row, but not the stale copies that SQLite leaves as it moves rows.
        """
        with self.lock:
            self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if self._rewrite is None:
                self._rewrite = threading.Timer(self._rewrite_wait, self.finish_scrubbing)
                self._rewrite.daemon = True
                self._rewrite.start()

    def finish_scrubbing(self) -> None:
        with self.lock:
            if self._rewrite is None:
                return
            self._rewrite.cancel()
            self._rewrite, started = None, time.monotonic()
            self.connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
            # Everyone waits meanwhile, so a large file is rewritten less often.
            self._rewrite_wait = max(1.0, 20 * (time.monotonic() - started))

    def close(self) -> None:
        with self.lock:
            self.finish_scrubbing()
            for connection in self._connections:
                connection.close()
        self._owner.release()


def check_format(path: Path) -> None:
    """Refuse a file that we cannot read, before anything is written to it."""
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path)) as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        raise StorageError(f"Cannot read {path} ({error}); restore it from a backup.") from None
    if found > FORMAT:
        raise StorageError(
            f"{path} has format {found}, from a newer chat-agent (this one reads {FORMAT}); "
            "upgrade chat-agent."
        )
