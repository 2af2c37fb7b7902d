"""Starting a server for as long as any command needs it."""

import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from filelock import Timeout

from chat_agent.launcher.leases import Leases, is_held
from chat_agent.settings import SettingsError, is_loopback

_START_SECONDS = 120
_END_SECONDS = 10
_NEARLY_FULL_BYTES = 2**20


class LaunchError(RuntimeError):
    """The server did not start. The message is one line."""


def is_listening(host: str, port: int) -> bool:
    """Whether anything accepts connections there."""
    try:
        socket.create_connection((host, port), timeout=2).close()
    except OSError:
        return False
    return True


def _is_alive(host: str, port: int) -> bool:
    """A server that was just killed still takes connections, and drops them as it ends."""
    with suppress(OSError), socket.create_connection((host, port), timeout=2) as connection:
        connection.sendall(b"GET /ok HTTP/1.0\r\n\r\n")
        if connection.recv(1024):
            return True
    return is_listening(host, port)


def check_can_listen(host: str, port: int) -> None:
    """Refuse a port that is taken. The dev server would move to another, where nobody looks."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise LaunchError(
            f"Cannot listen on {host}:{port} ({str(error.strerror).partition(' (')[0]}); "
            "another server may already be there, so stop it or use --port."
        ) from None


@contextmanager
def server_at(
    url: str, data_folder: Path, starting: Callable[[], AbstractContextManager[object]]
) -> Iterator[Callable[[], None]]:
    """Have a server at a loopback `url` meanwhile. `starting` wraps a start, if one is needed.

    Yields a function that starts it again if it has gone.
    """
    parts = urlsplit(url)
    if parts.scheme != "http" or parts.path or not is_loopback(parts.hostname):
        yield lambda: None
        return
    host, port = str(parts.hostname), parts.port or 80
    leases = Leases(data_folder, port)

    def ensure() -> None:
        try:
            with leases.startup_lock:
                if not _is_alive(host, port):
                    with starting():
                        _start(host, port, data_folder / "server.log")
        except OSError as error:
            raise _unusable(data_folder, error) from None

    try:
        data_folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with leases.startup_lock:
            lease = leases.take()
    except OSError as error:
        raise _unusable(data_folder, error) from None
    try:
        ensure()
        yield ensure
    finally:
        lease.release()
        _wait_for_end(leases)


def _start(host: str, port: int, log: Path) -> None:
    # Detached, so that it outlives this terminal if another is using it.
    detach = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    command = [sys.executable, "-P", "-X", "utf8", "-m", "chat_agent.server.hosts.dev.main"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, host, str(port)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            creationflags=detach,
        )
    deadline = time.monotonic() + _START_SECONDS
    while not is_listening(host, port):
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            said = re.findall("^chat-agent: (.*)", log.read_text("utf-8", "replace"), re.M)
            kind = SettingsError if process.returncode == 2 else LaunchError
            unsaid = _full_disk(log.parent) or f"The server did not start; see {log}."
            raise kind(said[-1] if said else unsaid)
        time.sleep(0.05)


def _unusable(folder: Path, error: OSError) -> LaunchError:
    otherwise = f"Cannot use {folder} ({error}); check CHAT_AGENT_DATA_DIR."
    return LaunchError(_full_disk(folder if folder.exists() else folder.parent) or otherwise)


def _full_disk(folder: Path) -> str | None:
    """Say so if the disk is full. The server cannot, since its log is on that disk."""
    with suppress(OSError):
        if shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
            return f"The disk is full; free some space for {folder}, then try again."
    return None


def _wait_for_end(leases: Leases) -> None:
    """If no other command needs the server, wait until it has ended and freed the data folder."""
    deadline = time.monotonic() + _END_SECONDS
    while is_held(leases.server) and time.monotonic() < deadline:
        with suppress(Timeout), leases.startup_lock.acquire(blocking=False):
            if leases.any_held():
                return
        time.sleep(0.05)
