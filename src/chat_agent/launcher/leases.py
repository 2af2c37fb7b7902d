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
    def __init__(self, data_folder: Path, port: int) -> None:
        self._folder = data_folder / "leases" / str(port)
        # Held to take a lease and start a server, and by a server from when it decides to end.
        self.startup_lock = FileLock(self._folder / "door", thread_local=False)
        # Held by such a server for as long as it lives.
        self.server = FileLock(self._folder / "server", thread_local=False)

    def take(self) -> FileLock:
        lease = FileLock(self._folder / f"{uuid4().hex}.lease")
        lease.acquire()
        return lease

    def any_held(self) -> bool:
        """Call with the door held."""
        held = False
        for path in self._folder.glob("*.lease"):
            if is_held(FileLock(path)):
                held = True
            else:
                with suppress(OSError):
                    path.unlink()
        return held

    def wait_until_unused(self) -> None:
        """Returns with the door held, so that nobody joins a server that is ending."""
        while True:
            self.startup_lock.acquire()
            if not self.any_held():
                return
            self.startup_lock.release()
            time.sleep(_POLL_SECONDS)


def is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True
