"""One conversation of 5,000 turns, at a 16,000-token budget."""

import argparse
import time
from statistics import mean, quantiles
from unittest.mock import patch

import psutil

from benchmarks import growth
from benchmarks.agents import OURS
from benchmarks.report import Targets, table
from chat_agent.memory.recall.search import search
from chat_agent.server.gc_tuning import tune_collector

_ROWS = 5
_SAMPLE = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5000, help="500 or more")
    total = parser.parse_args().turns
    tune_collector()  # as the server does
    turns, queries, rows = [], [], []

    def timed_search(*arguments):
        started = time.thread_time()
        found = search(*arguments)
        queries.append(1000 * (time.thread_time() - started))
        return found

    with patch("chat_agent.memory.recall.sources.search", timed_search):
        for number, turn in enumerate(growth.talk(OURS, total), 1):
            turns.append(turn)
            if number % (total // _ROWS) == 0 and queries:
                cpu = mean(late.cpu for late in turns[-_SAMPLE:])
                memory = psutil.Process().memory_info().rss / 1e6
                rows.append((number, turn.disk, memory, cpu, mean(queries[-_SAMPLE:])))
    table(["Turns", "Disk, MB", "Process, MB", "Turn, CPU ms", "Recall query, CPU ms"], rows)
    targets = Targets()
    targets.at_most("Largest prompt, tokens", max(turn.tokens for turn in turns), growth.BUDGET)
    targets.under("Late recall query, p95, ms", quantiles(queries[-_SAMPLE:], n=20)[-1], 20)
    targets.finish()


if __name__ == "__main__":
    main()
