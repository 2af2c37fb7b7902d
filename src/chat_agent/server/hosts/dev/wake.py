"""The runtime looks for new runs twice a second, and no setting changes that. This wakes it."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from chat_agent.server.hosts.patching import around

logger = logging.getLogger(__name__)

# For runs that were given a start time, which nothing announces.
_POLL_SECONDS = 0.5


def is_as_expected(runs: Any) -> bool:
    try:
        parameters = list(inspect.signature(runs.next).parameters)
        polls = "asyncio.sleep(0.5)" in inspect.getsource(runs.next)
    except (AttributeError, OSError, TypeError):
        return False
    return (
        polls
        and parameters == ["wait", "limit"]
        and hasattr(runs, "put")
        and hasattr(runs, "enter")
    )


def install(runs: Any) -> None:
    """`runs` is the runtime's `Runs` class."""
    if not is_as_expected(runs):
        logger.warning("The dev runtime has changed, so each run keeps its wait of up to a second.")
        return
    news = asyncio.Event()

    @around(runs, "put")
    async def put(original: Any, *args: Any, **options: Any) -> Any:
        created = await original(*args, **options)
        news.set()
        return created

    @around(runs, "enter")
    @asynccontextmanager
    async def enter(original: Any, *args: Any) -> AsyncIterator[Any]:
        try:
            async with original(*args) as done:
                yield done
        finally:
            news.set()  # a run may be queued behind this one

    @around(runs, "next")
    async def next_runs(original: Any, wait: bool, limit: int = 1) -> AsyncIterator[Any]:
        if wait:
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), _POLL_SECONDS)
        news.clear()
        async for run in original(wait=False, limit=limit):
            yield run
