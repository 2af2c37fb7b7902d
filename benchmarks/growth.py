"""What a conversation costs as it grows to 500 turns, at a 16,000-token budget."""

import argparse
import json
from os.path import commonprefix
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks import text
from benchmarks.agents import AGENTS, OURS, TUTORIAL, megabytes, running
from benchmarks.embeddings import Hashed
from benchmarks.report import Targets, table
from tests.support.agent import Thread

BUDGET = 16_000


class Turn(NamedTuple):
    disk: float
    cpu: float
    tokens: int
    unchanged: float
    extra_calls: int


def talk(agent, turns, embeddings=None):
    """Yields each turn's figures, while the agent is still running."""
    with running(agent, BUDGET, embeddings) as (graph, endpoint, folder):
        thread, before = Thread(graph), ""
        for number in range(turns):
            cpu = endpoint.cpu_ms(thread, text.question(number))
            sent = json.dumps([endpoint.request.get("tools"), endpoint.request["messages"]])
            same = commonprefix([before, sent])  # noqa: RUF071 (text, not paths)
            unchanged, before = len(same) / len(sent), sent
            tokens = endpoint.prompt_tokens
            yield Turn(megabytes(folder), cpu, tokens, unchanged, endpoint.summaries)


def overall(turns):
    """CPU is for the last tenth of the turns; the first half would flatter `unchanged`."""
    return turns[-1]._replace(
        cpu=mean(turn.cpu for turn in turns[-len(turns) // 10 :]),
        tokens=max(turn.tokens for turn in turns),
        unchanged=mean(turn.unchanged for turn in turns[len(turns) // 2 :]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=500)
    parser.add_argument("--plot", type=Path, help="a PNG file to draw; needs matplotlib")
    parser.add_argument("--alone", action="store_true", help="without the baselines")
    parser.add_argument("--vectors", action="store_true", help="with a stand-in embedding model")
    options = parser.parse_args()
    agents, embeddings = [OURS] if options.alone else AGENTS, Hashed() if options.vectors else None
    runs = {agent: list(talk(agent, options.turns, embeddings)) for agent in agents}
    results = {agent: overall(turns) for agent, turns in runs.items()}
    table(
        ["Agent", "Disk, MB", "Late turn, CPU ms", "Largest prompt", "Unchanged", "Extra calls"],
        [(agent, *result) for agent, result in results.items()],
    )
    if options.plot:
        from benchmarks.plot import draw

        draw(runs, options.plot)
    ours, targets = results[OURS], Targets()
    if tutorial := results.get(TUTORIAL):
        targets.at_most("Disk, of the tutorial agent's", ours.disk / tutorial.disk, 0.02)
        targets.at_most("Late turn's CPU, of the tutorial agent's", ours.cpu / tutorial.cpu, 0.6)
    targets.at_least("Prompt unchanged from the turn before", ours.unchanged, 0.85)
    targets.under("Extra model calls a turn", ours.extra_calls / options.turns, 0.05)
    targets.finish()


if __name__ == "__main__":
    main()
