"""The `checkpointer` and `store` that a development manifest names: one crash-proof SQLite file."""

# The server runs this file more than once, under other module names, so it keeps no state.

from contextlib import AbstractAsyncContextManager
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from chat_agent.server.assembly import this_server

__all__ = ["checkpointer", "store"]


def checkpointer() -> AbstractAsyncContextManager[BaseCheckpointSaver[Any]]:
    """Keep threads and their checkpoints in CHAT_AGENT_DATA_DIR. The server calls this."""
    return this_server().host.embedded_checkpointer()


def store() -> AbstractAsyncContextManager[BaseStore]:
    """Keep the store in CHAT_AGENT_DATA_DIR. The server calls this."""
    return this_server().host.embedded_store()
