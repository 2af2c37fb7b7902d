"""Conversations' names, and the threads behind them."""

import json
import unicodedata
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID, uuid5

from langgraph_sdk.errors import ConflictError

from chat_agent.client.connection import GRAPH, Connection
from chat_agent.client.errors import InvalidInput
from chat_agent.client.messages import Raw
from chat_agent.common.text import storable
from chat_agent.common.users import OWNER

TITLE_LENGTH = 40
LONGEST_NAME = 200
_NAMESPACE = UUID("6f1c1c0e-5d0b-4a53-9a3e-2b7f0c6a8d41")


def clean_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).strip()
    if not 0 < len(name) <= LONGEST_NAME or storable(name) != name:
        raise InvalidInput(f"A conversation's name is 1 to {LONGEST_NAME} characters of text.")
    return name


async def find(link: Connection, name: str) -> Raw | None:
    """The oldest, since copying a thread copies its name."""
    return next(iter(await link.threads(name=name)), None)


async def create(link: Connection, **metadata: Any) -> Raw:
    metadata = {OWNER: (await link.me())["user"], "graph_id": GRAPH, **metadata}
    with link.errors():
        return dict(await link.sdk.threads.create(metadata=metadata))


async def create_named(link: Connection, name: str) -> Raw:
    """Two clients that start one name at once get one thread.

    Both try the same id first. It may be taken, by a renamed conversation or by someone who guessed
    it, so a name is only ever looked up by its metadata.
    """
    user = (await link.me())["user"]
    metadata = {OWNER: user, "graph_id": GRAPH, "name": name}
    with link.errors(), suppress(ConflictError):
        thread_id = str(uuid5(_NAMESPACE, json.dumps([user, name])))
        return dict(await link.sdk.threads.create(thread_id=thread_id, metadata=metadata))
    if found := await find(link, name):
        return found
    ours = await create(link, name=name)
    first = await find(link, name) or ours
    if first["thread_id"] != ours["thread_id"]:
        await link.delete(ours["thread_id"])
    return first


def last_active(thread: Raw) -> datetime:
    metadata = thread["metadata"]
    # An imported conversation keeps its own date until its first run.
    imported = None if metadata.get("assistant_id") else metadata.get("last_said")
    return datetime.fromisoformat(
        imported or thread.get("state_updated_at") or thread["updated_at"]
    )


def title_of(thread: Raw) -> str:
    metadata = thread["metadata"]
    return str(metadata.get("name") or metadata.get("title") or thread["thread_id"])
