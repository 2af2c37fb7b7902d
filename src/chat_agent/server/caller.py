"""The user behind a request to one of our routes, and their way to their own threads."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx
from starlette.requests import Request

from chat_agent.client import AsyncChatClient
from chat_agent.client.connection import Connection
from chat_agent.common.users import LOCAL_USER, OPEN_IDENTITY
from chat_agent.memory.user.store import UserMemoryStore
from chat_agent.server import host
from chat_agent.server.access.keys import identify


@dataclass(frozen=True)
class Caller:
    user: str
    client: AsyncChatClient
    link: Connection

    async def shelf(self, user: str | None = None) -> UserMemoryStore:
        return UserMemoryStore.of(await host.store(), self.user if user is None else user)


@asynccontextmanager
async def caller_of(request: Request) -> AsyncIterator[Caller]:
    """Threads are read through the server's own routes with the caller's key.

    So their access rules hold here too, and the same code works on every kind of server.
    """
    identity = identify(request.headers)
    assert identity is not None, "the gate lets no stranger this far"
    user = request.query_params.get("user", LOCAL_USER) if identity == OPEN_IDENTITY else identity
    headers = {k: v for k, v in request.headers.items() if k in ("x-api-key", "authorization")}
    transport = httpx.ASGITransport(request.app, raise_app_exceptions=False)
    link = Connection("http://localhost", headers, user, None, transport)
    async with AsyncChatClient._over(link) as client:
        yield Caller(user, client, link)
