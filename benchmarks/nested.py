"""What a conversation stores when the agent is one node of a plain `StateGraph(MessagesState)`."""

import argparse
from statistics import mean

from langgraph.graph import START, MessagesState, StateGraph

from benchmarks import text
from benchmarks.agents import OURS, megabytes, running
from benchmarks.growth import BUDGET
from benchmarks.report import Targets, table
from tests.support.agent import Thread

_SAMPLE = 10


def as_one_node(agent):
    """Wrap the agent in a graph that takes over its checkpointer and store."""
    builder = StateGraph(MessagesState)
    builder.add_node("agent", agent.copy({"checkpointer": None, "store": None}))
    builder.add_edge(START, "agent")
    return builder.compile(checkpointer=agent.checkpointer, store=agent.store)


def database_megabytes(saver):
    """Measure the database without its write-ahead log, whose fixed size would hide the trend."""
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return saver.conn.execute(query).fetchone()[0] / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=400, help="a multiple of 4, from 240 up")
    total = parser.parse_args().turns
    disk, database, cpu = {}, {}, []
    with running(OURS, BUDGET) as (agent, endpoint, folder):
        thread = Thread(as_one_node(agent))
        for number in range(1, total + 1):
            cpu.append(endpoint.cpu_ms(thread, text.question(number)))
            disk[number] = megabytes(folder)
            database[number] = database_megabytes(agent.checkpointer)
    quarter, half = total // 4, total // 2
    table(
        ["Turns", "Disk, MB", "Without the log, MB", "Turn, CPU ms"],
        [(n, disk[n], database[n], mean(cpu[n - _SAMPLE : n])) for n in (quarter, half, total)],
    )
    # Replies note more once the conversation outgrows the budget, so the first half is left out.
    third = database[total - quarter] - database[half]
    fourth = database[total] - database[total - quarter]
    targets = Targets()
    targets.under("Disk after 200 turns, MB", disk[200], 15)
    targets.at_most("Stored in the last quarter, of the one before", fourth / third, 1.1)
    targets.finish()


if __name__ == "__main__":
    main()
