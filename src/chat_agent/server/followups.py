"""What must happen after some of the server's own routes, whichever client called them."""

import asyncio
import logging
import re

from cachetools import LRUCache
from langchain_core.messages import messages_from_dict
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chat_agent.client.messages import notes_of, raw_in
from chat_agent.common.users import OWNER
from chat_agent.memory.transcript import Transcript
from chat_agent.memory.user.shared import share
from chat_agent.server.caller import caller_of
from chat_agent.server.titles import give_title

logger = logging.getLogger(__name__)

_ROUTE = re.compile(r"/threads/([^/]+)/(state|runs/stream|runs/wait)$")


class Followups:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._titled = LRUCache[str, bool](10_000)
        self._few_at_once = asyncio.Semaphore(3)  # so that a burst of titles delays no reply
        self._tasks: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROUTE.search(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            return await self._app(scope, receive, send)
        request, thread, succeeded = Request(dict(scope)), route[1], False

        async def watched(message: Message) -> None:
            nonlocal succeeded
            if message["type"] == "http.response.start" and message["status"] == 200:
                succeeded = True
                if route[2] == "state":
                    await _share_again(request, thread)
            await send(message)

        await self._app(scope, receive, watched)
        if succeeded and route[2] != "state" and thread not in self._titled:
            self._titled[thread] = True
            task = asyncio.create_task(self._title(request, thread))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return None

    async def _title(self, request: Request, thread: str) -> None:
        try:
            async with self._few_at_once, caller_of(request) as caller:
                if not await give_title(caller.link, thread):
                    self._titled.pop(thread, None)
        except Exception as error:
            logger.warning("No title for thread %s: %s", thread, error)


async def _share_again(request: Request, thread_id: str) -> None:
    """An undo, an edit or an import changes a thread without a run, and recall must follow it."""
    async with caller_of(request) as caller:
        thread = await caller.link.thread(thread_id)
        raws = raw_in(await caller.link.state(thread_id))
        shelf = await caller.shelf(str(thread["metadata"].get(OWNER) or caller.user))

    def update() -> None:
        transcript = Transcript()
        if any(notes_of(raw).get("memory") == "user" for raw in raws):
            transcript.sync(messages_from_dict([{"type": r["type"], "data": r} for r in raws]))  # type: ignore[arg-type]
        share(shelf, thread["thread_id"], transcript.entries)

    await asyncio.to_thread(update)
