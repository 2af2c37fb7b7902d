"""Who still needs a server that `chat-agent` started.

Each command holds a file lock, which the system frees however the command ends.
"""

import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

_POLL_SECONDS = 0.25


class Leases:
    """The lock files of the server on one port."""

    def __init__(self, data_folder: Path, port: int) -> None:
        self._folder = data_folder / "leases" / str(port)
        # A command holds this to take a lease or start a server. A server takes it before it ends.
        self.startup_lock = FileLock(self._folder / "door", thread_local=False)
        # A server that a command started holds this for as long as it lives.
        self.server = FileLock(self._folder / "server", thread_local=False)

    def take(self) -> FileLock:
        """Keep the server alive until the returned lock is released."""
        lease = FileLock(self._folder / f"{uuid4().hex}.lease")
        lease.acquire()
        return lease

    def any_held(self) -> bool:
        """Whether any command still uses the server. The caller must hold the start-up lock."""
        held = False
        for path in self._folder.glob("*.lease"):
            if is_held(FileLock(path)):
                held = True
            else:
                with suppress(OSError):
                    path.unlink()
        return held

    def wait_until_unused(self) -> None:
        """Wait, and keep the start-up lock, so that nobody joins a server that is ending."""
        while True:
            self.startup_lock.acquire()
            if not self.any_held():
                return
            self.startup_lock.release()
            time.sleep(_POLL_SECONDS)


def is_held(lock: FileLock) -> bool:
    """Whether anyone holds the lock now."""
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True
