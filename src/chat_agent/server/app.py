"""The HTTP app that both manifests name. The server adds its own routes to it."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI

from chat_agent.server import api, host, page
from chat_agent.server.access.gate import Gate
from chat_agent.server.followups import Followups
from chat_agent.server.gc_tuning import tune_collector
from chat_agent.server.hosts.dev import startup
from chat_agent.settings import SettingsError

# The default is a handful, which a few users' long index builds would take from everyone else.
_THREADS = 128

if host.kind() == "dev":
    startup.prepare()


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    if host.kind() != "dev" and not host.settings().api_keys:
        raise SettingsError("A production server needs keys; set CHAT_AGENT_API_KEYS=name:key.")
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    async with AsyncExitStack() as stack:
        if host.kind() == "dev":
            stack.enter_context(startup.in_users_folder())
        elif host.kind() == "aegra":
            from chat_agent.server.hosts.aegra import workarounds

            await stack.enter_async_context(workarounds())
        tune_collector()
        yield


app = FastAPI(title="chat-agent", lifespan=_lifespan, docs_url=None, redoc_url=None)
app.add_middleware(Followups)
app.add_middleware(Gate)
app.include_router(api.router)
app.include_router(page.router)
