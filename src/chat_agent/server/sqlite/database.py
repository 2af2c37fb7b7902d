"""Opening the SQLite file for one server at a time, and bringing it up to the current format."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

FILENAME = "chat-agent.sqlite"
# A new format needs a way to upgrade the older ones, and a fixture in tests/fixtures/.
FORMAT = 2
# This both creates a file and upgrades one: format 1 lacks only `links`, and its rows are read as
# they are. It is one transaction, so a crash leaves either the old format or the new.
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS threads (thread_id TEXT PRIMARY KEY, thread BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS inbox (
    run_id TEXT PRIMARY KEY, thread_id TEXT NOT NULL, messages BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS pages (
    thread_id TEXT NOT NULL, digest TEXT NOT NULL, type TEXT NOT NULL, messages BLOB NOT NULL,
    PRIMARY KEY (thread_id, digest)
);
CREATE TABLE IF NOT EXISTS links (
    thread_id TEXT NOT NULL, digest TEXT NOT NULL, parent TEXT NOT NULL, page TEXT NOT NULL,
    PRIMARY KEY (thread_id, digest)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class StorageError(RuntimeError):
    """The data folder cannot be used. The message is one line."""


class Database:
    """The SQLite file of a data folder, which no other process can open until `close`."""

    def __init__(self, folder: Path, *, wait: float = 3) -> None:
        """Open the file, creating or upgrading it if need be.

        Args:
            folder: The data folder.
            wait: Seconds to wait for another server to let go of the folder, as on a reload.

        Raises:
            StorageError: The folder is in use or unusable, or the file has a newer format.
        """
        self.path = folder / FILENAME
        # All connections share this lock, so that none ever finds the file busy.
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
            self.connection.executescript(_SCHEMA)
            # Free space may mean that the last server was killed before it scrubbed a deletion.
            if self.connection.execute("PRAGMA freelist_count").fetchone()[0]:
                self.scrub()
        except Timeout:
            raise StorageError(
                f"Another server is already using {folder}; stop it, or set CHAT_AGENT_DATA_DIR."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"Cannot use {folder} ({error}); check CHAT_AGENT_DATA_DIR."
            ) from None

    def connect(self) -> sqlite3.Connection:
        """Open another connection to the file. Use it only while holding `lock`."""
        connection = sqlite3.connect(self.path, check_same_thread=False)
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
        )
        self._connections.append(connection)
        return connection

    @contextmanager
    def transaction(self, *, flush: bool = False) -> Iterator[sqlite3.Connection]:
        """Hold the lock, and commit at the end unless there was an error.

        Every commit survives a kill. With `flush`, it and all before it survive a power cut too.
        """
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
        """Clear deleted text from the disk: empty the log now, and rewrite the file soon after.

        `secure_delete` zeroes a row, but not the stale copies that SQLite leaves as it moves rows.
        """
        with self.lock:
            self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if self._rewrite is None:
                self._rewrite = threading.Timer(self._rewrite_wait, self.finish_scrubbing)
                self._rewrite.daemon = True
                self._rewrite.start()

    def finish_scrubbing(self) -> None:
        """Rewrite the file now, if `scrub` has asked for that."""
        with self.lock:
            if self._rewrite is None:
                return
            self._rewrite.cancel()
            self._rewrite, started = None, time.monotonic()
            self.connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
            # A rewrite blocks every request, so the longer it takes, the less often it is done.
            self._rewrite_wait = max(1.0, 20 * (time.monotonic() - started))

    def close(self) -> None:
        """Finish any scrubbing, and let go of the folder."""
        with self.lock:
            self.finish_scrubbing()
            for connection in self._connections:
                connection.close()
        self._owner.release()


def check_format(path: Path) -> None:
    """Raise `StorageError` if the file at `path` is damaged or too new, without changing it."""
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
