"""Which server we are running in, and the little that we need from inside it."""

import sys
from functools import cache
from typing import Literal

from langgraph.store.base import BaseStore

from chat_agent.settings import Settings, is_dev_server


@cache
def settings() -> Settings:
    """The settings that this server started with."""
    return Settings.load()


def kind() -> Literal["dev", "aegra", "langgraph"]:
    if "aegra_api" in sys.modules:
        return "aegra"
    return "dev" if is_dev_server() else "langgraph"


async def store() -> BaseStore:
    found: BaseStore
    if kind() == "aegra":
        from aegra_api.core.database import db_manager

        found = db_manager.get_store()
    else:
        from langgraph_api.store import get_store

        found = await get_store()
    return found
