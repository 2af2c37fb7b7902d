"""`langgraph dev` needs a project folder and reports usage. This runs its server with neither."""

import importlib
import os
import signal
import sys
import threading
import time
from typing import Any

from chat_agent.launcher.leases import Leases
from chat_agent.server import host
from chat_agent.server.hosts.dev import startup, storage
from chat_agent.server.sqlite.adopt import adopt
from chat_agent.settings import export_env_file

# langgraph.json, with the installed package's modules for its files.
MANIFEST: dict[str, Any] = {
    "graphs": {"agent": "chat_agent.graph:graph"},
    "auth": {"path": "chat_agent.server.auth:auth", "disable_studio_auth": True},
    "http": {
        "app": "chat_agent.server.app:app",
        "disable_a2a": True,
        "disable_mcp": True,
        "disable_ui": True,
    },
    "checkpointer": {"backend": "custom", "path": "chat_agent.server.storage.checkpointer"},
    "store": {"path": "chat_agent.server.storage.store"},
}
_JOBS = 100
_GRACE_SECONDS = 3


def run(address: str, port: int, *, adopter: str | None = None) -> None:
    """Serve until interrupted."""
    from langgraph_api.cli import run_server

    with startup.errors_in_one_line():
        export_env_file()
        database = storage.open_database()
        # Before leaving the user's folder, since the settings may hold relative paths.
        importlib.import_module("chat_agent.graph")
    if adopter:
        print(f"Gave {adopt(database, adopter)} conversations to {adopter}.", flush=True)
    startup.run_from(database.path.parent)
    quiet = {"LANGGRAPH_NO_VERSION_CHECK": "true", "LOG_LEVEL": "WARNING", "LOG_COLOR": "false"}
    run_server(
        address,
        port,
        n_jobs_per_worker=_JOBS,
        env=quiet,
        # One user's careless tool should slow the server, not fail.
        allow_blocking=True,
        timeout_graceful_shutdown=1,
        **MANIFEST,
    )


def _end_with_last_lease(leases: Leases) -> None:
    leases.wait_until_unused()
    signal.raise_signal(signal.SIGINT)
    time.sleep(_GRACE_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    _leases = Leases(host.settings().data_dir, int(sys.argv[2]))
    _leases.server.acquire()
    # A shell starts background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_end_with_last_lease, args=(_leases,), daemon=True).start()
    run(sys.argv[1], int(sys.argv[2]))
