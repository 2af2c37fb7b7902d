"""How often the sentence that answers an XQuAD question is in a 4,000-token prompt."""

import argparse
import json
import re
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks import evidence
from benchmarks.agents import OURS, running
from benchmarks.datasets import Question
from benchmarks.embeddings import MULTILINGUAL, Cached
from benchmarks.report import Targets, table
from tests.support.agent import Thread
from tests.support.embeddings import settle

# These are the questions' language, the documents', whether there are embeddings, and the target.
_CASES = [
    ("en", "en", False, 0.98),
    ("zh", "zh", False, 0.98),
    ("zh", "en", True, 0.93),
    ("zh", "en", False, None),
    ("en", "en", True, None),
    ("zh", "zh", True, None),
]
# A sentence does not end at an initial or a short title, as in "J. Smith" or "St. Johns".
_SENTENCE_END = re.compile(
    r"[。！？][”」）]*|(?<!\b[A-Z])(?<!\b[A-Z][a-z])[.!?][\"”)]*(?=\s+[\"“(]?[A-Z])"
)


def sentence_of(paragraph, at, answer):
    """The sentence that holds the answer, or the sentences if it runs over several."""
    ends = [0, *(found.end() for found in _SENTENCE_END.finditer(paragraph)), len(paragraph)]
    start = max(end for end in ends if end <= at)
    end = min(end for end in ends if end >= min(at + len(answer), len(paragraph)))
    # A few paragraphs start with a byte order mark, which is not text.
    return paragraph[start:end].strip().removeprefix("\ufeff")


def questions(articles, asked_in, written_in):
    """The questions are translations of each other, in the same order."""
    for article in articles:
        written = article[written_in]
        for asked, qa in zip(article[asked_in]["qa"], written["qa"], strict=True):
            sentence = sentence_of(written["paragraphs"][qa["paragraph"]], qa["at"], qa["answer"])
            yield Question(asked["question"], [[sentence]])


def measure(articles, written_in, asked, embeddings):
    """For each question, in a new thread: whether its sentence was sent, and the request's size."""
    if embeddings:
        # A turn would not wait for its question's vector on a busy machine.
        embeddings.embed_documents([question.text for question in asked])
    with TemporaryDirectory() as folder:
        for number, article in enumerate(articles):
            text = "\n\n".join(article[written_in]["paragraphs"])
            Path(folder, f"{number}.md").write_text(text, encoding="utf-8")
        with running(OURS, evidence.BUDGET, embeddings, documents=folder) as (graph, endpoint, _):
            endpoint.cpu_ms(Thread(graph), "Hello")
            settle(None)
            for question in asked:
                endpoint.cpu_ms(Thread(graph), question.text)
                yield question.found_in(endpoint.prompt), endpoint.prompt_tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the data set's file")
    parser.add_argument("--every", type=int, default=1, help="ask only every Nth question")
    parser.add_argument("--all", action="store_true", help="also the cases that have no target")
    parser.add_argument("--embeddings", default=MULTILINGUAL, help="a sentence-transformers model")
    options = parser.parse_args()
    articles = json.loads(options.path.read_text(encoding="utf-8"))
    rows, targets = [], Targets()
    for asked_in, written_in, by_meaning, target in _CASES:
        if not (target or options.all):
            continue
        asked = list(questions(articles, asked_in, written_in))[:: options.every]
        embeddings = Cached(options.embeddings) if by_meaning else None
        results = list(measure(articles, written_in, asked, embeddings))
        score, sizes = evidence.mean_score(results), [tokens for _, tokens in results]
        by = "words and meaning" if by_meaning else "words"
        rows.append((asked_in, written_in, by, len(results), score, mean(sizes), max(sizes)))
        if target:
            targets.at_least(f"{asked_in} on {written_in}, by {by}", score, target)
    table(["Asked in", "Written in", "By", "Questions", "Found", "Tokens", "Largest"], rows)
    targets.finish()


if __name__ == "__main__":
    main()
