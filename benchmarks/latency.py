"""The wait for a first token, and for 50 conversations at once, beside the stock server."""

import argparse
import asyncio
import random
import time
from statistics import median

from langgraph_sdk import get_client

from benchmarks.report import Targets, table
from benchmarks.servers import PlainDev, TutorialDev, prepared
from tests.support.provider import say
from tests.support.servers import Serve

_MODEL_SECONDS = 0.5


async def turn(sdk, thread):
    """Seconds until the first token. It returns when the turn has ended."""
    started, waits = time.perf_counter(), []
    said = {"messages": [{"role": "user", "content": "Hello"}]}
    async for part in sdk.runs.stream(thread, "agent", input=said, stream_mode="messages-tuple"):
        if part.event == "messages" and part.data[0]["content"]:
            waits.append(time.perf_counter() - started)
        elif part.event == "error":
            raise RuntimeError(part.data)
    return waits[0]


async def new_thread(sdk):
    return (await sdk.threads.create())["thread_id"]


async def first_token(sdk, provider, turns):
    thread, waits, chance = await new_thread(sdk), [], random.Random(0)
    for _ in range(turns):
        # Otherwise every turn would meet a server that polls at the same point in its cycle.
        await asyncio.sleep(chance.uniform(0.1, 0.6))
        waits.append(await turn(sdk, thread))
    return median(waits)


async def all_at_once(sdk, provider, conversations):
    provider.default = say(_MODEL_SECONDS, "Hello")
    threads = [await new_thread(sdk) for _ in range(conversations)]
    started = time.perf_counter()
    await asyncio.gather(*(turn(sdk, thread) for thread in threads))
    return time.perf_counter() - started


async def measure(kind, scenario, size):
    with prepared(kind) as (server, provider), server:
        async with get_client(url=server.url, api_key=None) as sdk:
            await turn(sdk, await new_thread(sdk))  # the first turn pays for imports
            return await scenario(sdk, provider, size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--conversations", type=int, default=50)
    options = parser.parse_args()
    rows, targets = [], Targets()
    for name, kind, scenario, size, target in [
        ("First token", PlainDev, first_token, options.turns, 0.2),
        (f"{options.conversations} at once", Serve, all_at_once, options.conversations, 0.15),
    ]:
        ours, stock = (asyncio.run(measure(each, scenario, size)) for each in (kind, TutorialDev))
        rows.append((name, ours, stock))
        targets.at_most(f"{name}, of the tutorial agent's time", ours / stock, target)
    table(["Seconds", "chat-agent", "tutorial"], rows)
    targets.finish()


if __name__ == "__main__":
    main()
