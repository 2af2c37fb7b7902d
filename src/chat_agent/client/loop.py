"""Running the async client from sync code, even where a loop is already running."""

import asyncio
import concurrent.futures
import os
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
_STOP_SECONDS = 10
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    # Each process has its own, since a forked child gets a loop but not the thread that ran it.
    with _starting:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="chat-agent", daemon=True).start()
        return _loops[os.getpid()]


def run(work: Awaitable[T]) -> T:
    """Wait for the work. Ctrl-C cancels it, and gives it time to stop its run on the server."""
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _loop())
    try:
        # In slices, because Windows does not deliver Ctrl-C to a wait with no end.
        while not concurrent.futures.wait([future], timeout=0.2).done:
            pass
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(_STOP_SECONDS)
        raise


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Read an async generator as a sync one. Closing this closes it."""
    end: Any = object()
    try:
        while (item := run(anext(items, end))) is not end:
            yield item
    finally:
        # At exit the loop's thread no longer runs, and would never answer. After a second Ctrl-C
        # the generator is still busy stopping its run, and ends by itself.
        if not sys.is_finalizing():
            with suppress(RuntimeError):
                run(items.aclose())
