"""200 conversations of 10 turns at once, while 5% of the model's calls fail."""

import argparse
import asyncio
import json
import random
import re
import time
from collections import Counter
from contextlib import AsyncExitStack
from itertools import cycle, islice, pairwise
from statistics import median, quantiles

from benchmarks.report import Targets, table
from benchmarks.servers import cpu_seconds, memory_megabytes, prepared
from chat_agent.client import AsyncChatClient, ChatError
from tests.support.aegra import Cluster
from tests.support.provider import Refusal, say
from tests.support.servers import Serve

_KEYS = {f"user{number}": f"benchmark-key-{number:04}" for number in range(20)}
_FAILING = 0.05
# The agent retries the first three as they are, and the last in another form.
_FAILURES = (Refusal(500), Refusal(429), say("Half a rep", drop=True), Refusal(400))
_TAG = re.compile(r"<(\d+)\.(\d+)>")
_LONGEST_SECONDS = 900


class Trial:
    """Each question and its answer carry a tag, `<conversation.turn>`."""

    def __init__(self):
        self.waits = []
        self.counts = Counter(lost=0, doubled=0, crossed=0)
        self._chance = random.Random(0)

    def answer(self, body):
        tags = _TAG.findall(json.dumps(body["messages"]))
        if len({conversation for conversation, _ in tags}) > 1:
            self.counts["crossed"] += 1
        if self._chance.random() < _FAILING:
            return self._chance.choice(_FAILURES)
        return say("Answer ", "<{}.{}>".format(*tags[-1]))

    async def talk(self, clients, number, turns):
        """Turns alternate between the clients' servers. Returns the tags that were answered."""
        conversations, answered = [client.conversation(str(number)) for client in clients], {}
        for turn in range(turns):
            tag, started = f"<{number}.{turn}>", time.perf_counter()
            try:
                reply = await conversations[(number + turn) % len(clients)].send(f"Question {tag}")
            except ChatError:
                continue
            self.waits.append(time.perf_counter() - started)
            answered[tag] = reply.text
        return answered

    async def check(self, client, number, answered):
        texts = [message.text for message in await client.conversation(str(number)).history()]
        pairs = set(pairwise(texts))
        for tag, reply in answered.items():
            self.counts["lost"] += (f"Question {tag}", reply) not in pairs
            self.counts["crossed"] += reply != f"Answer {tag}"
        self.counts["doubled"] += len(texts) - len(set(texts))
        self.counts["crossed"] += sum(int(n) != number for n, _ in _TAG.findall(" ".join(texts)))


async def run(trial, servers, conversations, turns, keys):
    """Returns the seconds that the talking took, and the servers' CPU seconds in that time."""
    async with AsyncExitStack() as stack, asyncio.timeout(_LONGEST_SECONDS):
        users = [
            [await stack.enter_async_context(AsyncChatClient(s.url, api_key=key)) for s in servers]
            for key in keys
        ]
        clients = list(islice(cycle(users), conversations))
        started, cpu = time.perf_counter(), sum(map(cpu_seconds, servers))
        answered = await asyncio.gather(*(trial.talk(c, n, turns) for n, c in enumerate(clients)))
        spent = time.perf_counter() - started, sum(map(cpu_seconds, servers)) - cpu
        for number, tags in enumerate(answered):
            await trial.check(clients[number][0], number, tags)
    return spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aegra", action="store_true", help="two processes, Postgres and Redis")
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--turns", type=int, default=10)
    options = parser.parse_args()
    keys, trial = ",".join(map(":".join, _KEYS.items())), Trial()
    kind = Cluster if options.aegra else Serve
    with prepared(kind, CHAT_AGENT_API_KEYS=keys) as (started, provider), started:
        provider.default = trial.answer
        servers = started.servers if options.aegra else [started]
        size = (options.conversations, options.turns)
        seconds, cpu = asyncio.run(run(trial, servers, *size, _KEYS.values()))
        memory = sum(map(memory_megabytes, servers))
    answered, waits = len(trial.waits), trial.waits
    p99 = quantiles(waits, n=100, method="inclusive")[-1]
    table(
        ["Answered", "Turns a second", "p50, s", "p99, s", "CPU ms a turn", "Memory, MB"],
        [(answered, answered / seconds, median(waits), p99, 1000 * cpu / answered, memory)],
    )
    targets = Targets()
    for name, count in trial.counts.items():
        targets.at_most(f"Turns {name}", count, 0)
    # A server that answered nothing would lose nothing.
    share = answered / (options.conversations * options.turns)
    targets.at_least("Share of turns answered", share, 1 - _FAILING)
    targets.finish()


if __name__ == "__main__":
    main()
