"""Running the dev server without the `langgraph` command, which needs a project and reports usage.

`chat-agent serve` calls `run`. The launcher runs this module, for a server that ends when unused.
"""

import importlib
import os
import signal
import sys
import threading
import time

from chat_agent.launcher.code_page import prepare_dev_server
from chat_agent.launcher.leases import Leases
from chat_agent.launcher.manifest import OUR_MANIFEST, Manifest, manifest_to_serve
from chat_agent.server.gc_tuning import collector_paused
from chat_agent.server.hosts.dev.errors import errors_in_one_line
from chat_agent.settings import ClientSettings, enter_dev_server

_JOBS = 100
_GRACE_SECONDS = 3
_QUIET = {"LANGGRAPH_NO_VERSION_CHECK": "true", "LOG_LEVEL": "WARNING", "LOG_COLOR": "false"}
_PASSED_ON = ("graphs", "auth", "http", "checkpointer", "store", "webhooks", "ui", "ui_config")


def run(address: str, port: int, manifest: Manifest, *, adopter: str | None = None) -> None:
    """Serve until interrupted. `adopter` is first given what was said before there were keys."""
    with errors_in_one_line(), collector_paused():
        from langgraph_api.cli import run_server

        from chat_agent.server.assembly import this_server
        from chat_agent.server.hosts.dev.host import DevHost
        from chat_agent.server.sqlite.adopt import adopt

        enter_dev_server(manifest.get("env"))
        host = this_server().host
        assert isinstance(host, DevHost)
        database = host.database
        # The settings may hold relative paths, so this comes before any change of folder.
        importlib.import_module("chat_agent.graph")
    prepare_dev_server()
    if adopter:
        print(f"Gave {adopt(database, adopter)} conversations to {adopter}.", flush=True)
    if manifest == OUR_MANIFEST:
        host.start_in_data_folder()
    else:
        sys.path += [os.path.abspath(path) for path in [".", *manifest.get("dependencies", [])]]  # noqa: PTH100
    run_server(
        address,
        port,
        n_jobs_per_worker=_JOBS,
        env=_QUIET,
        # One user's careless tool should slow the server, not fail.
        allow_blocking=True,
        timeout_graceful_shutdown=1,
        **{key: manifest[key] for key in _PASSED_ON if key in manifest},
    )


def _end_with_last_lease(leases: Leases) -> None:
    leases.wait_until_unused()
    signal.raise_signal(signal.SIGINT)
    time.sleep(_GRACE_SECONDS)
    os._exit(0)


def _run_while_needed(address: str, port: int) -> None:
    with errors_in_one_line():
        leases = Leases(ClientSettings.load().data_dir, port)
        manifest = manifest_to_serve(only_if_ours=True)
    leases.server.acquire()
    # A shell starts background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_end_with_last_lease, args=(leases,), daemon=True).start()
    run(address, port, manifest)


if __name__ == "__main__":
    _run_while_needed(sys.argv[1], int(sys.argv[2]))
