"""The dev server buries a start-up error in a traceback, and reads `.env` badly.

So langgraph.json names no `.env`, and everything is checked before the server gets far. The server
also litters its working folder, so `chat-agent` starts it in the data folder.
"""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from chat_agent.server import host
from chat_agent.server.hosts.dev import storage, wake
from chat_agent.server.sqlite.database import StorageError
from chat_agent.settings import SettingsError, export_env_file

_users_folder: Path | None = None


@contextmanager
def errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except (SettingsError, StorageError) as error:
        print(f"chat-agent: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SettingsError) else 1)


def prepare() -> None:
    """Called as the server imports our app."""
    from langgraph_api import config
    from langgraph_runtime_inmem.ops import Runs

    with errors_in_one_line():
        export_env_file()
        host.settings()
        importlib.import_module("chat_agent.graph")
        if config.USE_CUSTOM_CHECKPOINTER:
            storage.open_database()
    wake.install(Runs)


def run_from(data_folder: Path) -> None:
    global _users_folder
    _users_folder = Path.cwd()
    os.chdir(data_folder)


@contextmanager
def in_users_folder() -> Iterator[None]:
    """While it serves, the user's tools find their files where they would expect to."""
    if _users_folder is None:
        yield
        return
    from chat_agent.server.hosts.dev import pickles

    pickles.pin_to_this_folder()
    with chdir(_users_folder):
        yield
