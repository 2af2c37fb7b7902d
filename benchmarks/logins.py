"""What signing in with a JWT costs beside a key: the first token, and turns under load."""

import argparse
import asyncio
import time
from collections import defaultdict
from contextlib import AsyncExitStack, closing
from statistics import median

from langgraph_sdk import get_client

from benchmarks import latency, load
from benchmarks.report import Targets, table
from benchmarks.servers import prepared
from chat_agent.client import AsyncChatClient
from tests.support.aegra import Cluster
from tests.support.logins import AUDIENCE, Issuer, token
from tests.support.servers import Serve

_USERS = 20
_KINDS = ("key", "JWT")
_MOST = 1.1


def in_turn(rounds):
    """Each round with each kind. The order flips, so that a drift in speed favours neither."""
    return [(n, kind) for n in range(rounds) for kind in (_KINDS[::-1] if n % 2 else _KINDS)]


async def client_turn(conversation):
    started, waits = time.perf_counter(), []
    async for event in conversation.stream("Hello"):
        if event.kind == "text":
            waits.append(time.perf_counter() - started)
    return waits[0]


async def first_tokens(server, credentials, turns):
    """The median milliseconds of each kind, through the SDK and through our client."""
    waits = {"SDK": defaultdict(list), "client": defaultdict(list)}
    async with AsyncExitStack() as stack:
        ways, enter = {}, stack.enter_async_context
        for kind, credential in credentials.items():
            sdk = await enter(get_client(url=server.url, api_key=credential))
            client = await enter(AsyncChatClient(server.url, api_key=credential))
            ways[kind] = sdk, await latency.new_thread(sdk), client.conversation("a")
        for _, kind in in_turn(1 + turns):
            sdk, thread, conversation = ways[kind]
            waits["SDK"][kind].append(await latency.turn(sdk, thread))
            waits["client"][kind].append(await client_turn(conversation))
    # The first turn pays for imports, and for fetching the issuer's keys.
    return {
        f"First token, {way}, ms": {kind: 1000 * median(each[1:]) for kind, each in kinds.items()}
        for way, kinds in waits.items()
    }


async def under_load(servers, provider, credentials, options):
    """Each kind's milliseconds a turn over all rounds, and how many turns went wrong."""
    seconds, cpu, answered, wrong = *(defaultdict(float) for _ in range(3)), 0
    for number, kind in in_turn(options.rounds):
        trial = load.Trial()
        provider.default = trial.answer
        size = (options.conversations, options.turns)
        took, used = await load.run(trial, servers, *size, credentials(kind, number))
        seconds[kind] += took
        cpu[kind] += used
        answered[kind] += len(trial.waits)
        wrong += trial.counts.total()
    # Turns that time out on a starved machine would make the ratios meaningless.
    asked = options.rounds * options.conversations * options.turns
    if min(answered.values()) < 0.9 * asked:
        raise SystemExit(f"Too few of {asked} turns were answered to compare: {dict(answered)}.")
    measures = {"Load, ms a turn": seconds, "Load, CPU ms a turn": cpu}
    return wrong, {
        name: {kind: 1000 * spent[kind] / answered[kind] for kind in _KINDS}
        for name, spent in measures.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aegra", action="store_true", help="two processes, Postgres and Redis")
    parser.add_argument("--first-tokens", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--turns", type=int, default=2)
    options = parser.parse_args()
    # Each round has its own users, so that its conversations are new.
    groups = [*range(options.rounds), "alone"]
    keys = {group: [f"benchmark-key-{group}-{n}" for n in range(_USERS)] for group in groups}
    with closing(Issuer()) as issuer:
        signing = issuer.rotate("RS256")

        def credentials(kind, group):
            tokens = (token(f"customer-{group}-{n}", **signing) for n in range(_USERS))
            return keys[group] if kind == "key" else list(tokens)

        settings = {
            "CHAT_AGENT_API_KEYS": ",".join(f"of-{k}:{k}" for each in keys.values() for k in each),
            "CHAT_AGENT_JWKS_URL": issuer.url,
            "CHAT_AGENT_JWT_AUDIENCE": AUDIENCE,
        }
        server = Cluster if options.aegra else Serve
        with prepared(server, **settings) as (started, provider), started:
            servers = started.servers if options.aegra else [started]
            alone = {kind: credentials(kind, "alone")[0] for kind in _KINDS}
            # Every process must have paid for its imports before the load begins.
            for other in servers[1:]:
                asyncio.run(first_tokens(other, alone, 1))
            results = asyncio.run(first_tokens(servers[0], alone, options.first_tokens))
            wrong, loaded = asyncio.run(under_load(servers, provider, credentials, options))
    results |= loaded
    table(["", *_KINDS], [(name, each["key"], each["JWT"]) for name, each in results.items()])
    targets = Targets()
    for name, each in results.items():
        targets.at_most(f"{name}: JWT, of a key's", each["JWT"] / each["key"], _MOST)
    targets.at_most("Turns lost, doubled or crossed", wrong, 0)
    targets.finish()


if __name__ == "__main__":
    main()
