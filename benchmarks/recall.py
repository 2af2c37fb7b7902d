"""How much of a question's evidence is in a 4,000-token prompt."""

import argparse
from pathlib import Path
from statistics import mean

from benchmarks import datasets, evidence
from benchmarks.agents import AGENTS, OURS, SEMANTIC_STORE, WORDS, running
from benchmarks.embeddings import ENGLISH, MULTILINGUAL, Cached
from benchmarks.report import Targets, table

_TARGETS = {"Preferences": 0.92, "LoCoMo": 0.90, "LifeBench": 0.77}
_RECALLING = (OURS, WORDS, SEMANTIC_STORE)


def measure(agent, conversation, embeddings, *, every, recorded, ask_all):
    messages = [said.message(recorded=recorded) for said in conversation.said]
    with running(agent, evidence.BUDGET, embeddings) as (graph, endpoint, _):
        thread = evidence.loaded(graph, messages)
        questions = conversation.questions[::every]
        if agent in _RECALLING or ask_all:
            return evidence.scores(thread, endpoint, questions)
        # The others send the same history whatever is asked, and take minutes to do it.
        ((_, tokens),) = evidence.scores(
            thread, endpoint, [min(questions, key=lambda q: len(q.text))]
        )
        return [(question.found_in(endpoint.prompt), tokens) for question in questions]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="the data sets' files")
    agents = [*_RECALLING, *AGENTS[1:]]
    parser.add_argument("--agents", nargs="+", choices=agents, default=agents)
    parser.add_argument("--embeddings", help="a sentence-transformers model, for all the data")
    parser.add_argument("--only", type=int, nargs="+", help="which conversations, counting from 0")
    parser.add_argument("--every", type=int, default=1, help="ask only every Nth question")
    parser.add_argument(
        "--recorded", action="store_true", help="dates as a real chat has them, not in the text"
    )
    parser.add_argument("--ask-all", action="store_true", help="ask the baselines every question")
    options = parser.parse_args()
    how = {name: getattr(options, name) for name in ("every", "recorded", "ask_all")}
    rows, targets = [], Targets()
    for name, conversations in map(datasets.read, options.paths):
        embeddings = Cached(
            options.embeddings or (MULTILINGUAL if name == "LifeBench" else ENGLISH)
        )
        chosen = [conversations[n] for n in options.only] if options.only else conversations
        for agent in options.agents:
            each = [measure(agent, c, embeddings, **how) for c in chosen]
            results = [result for results in each for result in results]
            score = evidence.mean_score(results)
            by_conversation = " ".join(f"{evidence.mean_score(r):.2f}" for r in each)
            sizes = [tokens for _, tokens in results]
            over = sum(size > evidence.BUDGET for size in sizes)
            rows.append((name, agent, len(results), score, by_conversation, mean(sizes), over))
            print(f"{name}, {agent}: {score:.3f}", flush=True)
            if agent == OURS:
                targets.at_least(f"{name}: evidence in the prompt", score, _TARGETS[name])
    table(["Data", "Agent", "Questions", "Evidence", "By conversation", "Tokens", "Too long"], rows)
    targets.finish()


if __name__ == "__main__":
    main()
