"""Finding the passages that bear on a question, in an inverted index.

The index is only a cache. Threads are forked and edited, so it is brought in line before each use.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import compress, islice
from typing import NamedTuple, Protocol

import numpy as np

from chat_agent.memory.recall import ranking
from chat_agent.memory.recall.terms import tells_when, terms, wordness
from chat_agent.memory.tokens import count

# This is the `role` of a passage that was not said in any conversation.
REFERENCE = "reference"

_MOST_TERMS = 64
_MOST_POSTINGS = 200_000
_SEEDS = 100
_MOST_TRIED = 3000
_RESULTS = 300
# A term in at most `_RARE` recallable passages is likely a code or a name. Recent turns about it
# cannot be recalled but hold it too, so it may be in up to `_RARE_WITH_UNWANTED` passages in all.
_RARE, _RARE_WITH_UNWANTED = 2, 30
_RARE_FINDS = 2
_PART_TOKENS = 300
_SENTENCE = re.compile(r".{1,200}?(?:[。！？\n]+|[.!?]\s+|\Z)|.{1,200}\s|.{1,200}", re.S)
# A posting is one integer: the passage's number, then three bits for the term's count in it.
_COUNT_BITS = 3
_MOST_COUNTED = 2**_COUNT_BITS - 1


class Passage(NamedTuple):
    """A message, or one part of a long one."""

    source: str  # The thread's id, or "" for the current thread.
    position: int  # The message's position in its thread.
    part: int
    turn: int  # The position of the message that opened its turn.
    message_id: str
    role: str
    text: str
    tokens: int
    time: datetime | None


class PassageSource(Protocol):
    """Somewhere that recall looks for passages, made ready for one question."""

    @property
    def index(self) -> "Index":
        """The passages to rank by their words."""

    @property
    def suggested(self) -> Sequence[Passage]:
        """Passages that the source chose by its own means, best first. They need share no word."""

    def allows(self, passage: Passage) -> bool:
        """Whether this passage of the index may be recalled now."""


_Wanted = Callable[[Passage], bool]


class _Term(NamedTuple):
    text: str
    asked: float  # Its weight in the question.
    weight: float  # That weight times its rarity.
    rare: float  # This runs from 0 for a common term to 1 for a word that was said once.


class _Hit(NamedTuple):
    passage: Passage
    score: float
    own: float  # The score from its own words, without its neighbours'.
    rare: float  # The score from its rare words alone.


def passages_of(
    source: str, position: int, turn: int, id: str, role: str, text: str, time: datetime | None
) -> Iterator[Passage]:
    """Make the passages of one message, splitting a long one between sentences."""
    for part, piece in enumerate(_parts(text)):
        yield Passage(source, position, part, turn, id, role, piece, count(piece), time)


def _parts(text: str) -> Iterator[str]:
    if count(text) <= _PART_TOKENS * 4 // 3:
        yield text
        return
    part, tokens = "", 0
    for sentence in _SENTENCE.findall(text):
        size = count(sentence)
        if part and tokens + size > _PART_TOKENS:
            yield part
            part, tokens = "", 0
        part, tokens = part + sentence, tokens + size
    yield part


class Index:
    """Maps each term to the passages that hold it, for one or more threads."""

    def __init__(self) -> None:
        self.sources: dict[str, list[Passage]] = {}
        self._numbers: dict[str, list[int]] = {}
        self._clear()

    def _clear(self) -> None:
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("I"))
        # A passage's number is its index in the next three sequences.
        self._places: list[tuple[str, int]] = []  # Each is a source and an offset in it.
        self._lengths = array("I")  # Each is a count of terms, or 0 for a removed passage.
        self._worths = array("d")
        self._live = self._total_length = self._stored = 0

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        return 200 * len(self._postings) + 500 * len(self._places) + 16 * self._stored

    def sync(self, source: str, passages: Sequence[Passage]) -> None:
        """Make these the source's passages, indexing only what is new."""
        held = self.sources.setdefault(source, [])
        numbers = self._numbers.setdefault(source, [])
        same = len(held)
        if passages[:same] != held:
            pairs = enumerate(zip(held, passages, strict=False))
            same = next((at for at, (old, new) in pairs if old != new), len(passages))
        for number in numbers[same:]:
            self._live -= 1
            self._total_length -= self._lengths[number]
            self._lengths[number] = 0
        del held[same:], numbers[same:]
        for passage in passages[same:]:
            self._add(passage)
        if len(self._places) > 2 * self._live + 1000:
            sources, self.sources, self._numbers = self.sources, {}, {}
            self._clear()
            for name, kept in sources.items():
                self.sync(name, kept)

    def _add(self, passage: Passage) -> None:
        number, held = len(self._places), self.sources[passage.source]
        found = terms(passage.text, passage.time and passage.time.date())
        for term, times in found.items():
            self._postings[term].append(number << _COUNT_BITS | min(times, _MOST_COUNTED))
        self._places.append((passage.source, len(held)))
        self._lengths.append(found.total() + 1)
        self._worths.append(ranking.worth(passage.tokens, tells_when=tells_when(passage.text)))
        self._numbers[passage.source].append(number)
        held.append(passage)
        self._live += 1
        self._total_length += self._lengths[number]
        self._stored += len(found)

    def _passage(self, number: int) -> Passage:
        source, at = self._places[number]
        return self.sources[source][at]

    def _holders(self, term: str) -> Iterator[Passage]:
        numbers = (posting >> _COUNT_BITS for posting in self._postings.get(term, ()))
        return (self._passage(number) for number in numbers if self._lengths[number])

    def _seeds(self, query: Sequence[_Term], lengths: np.ndarray) -> list[int]:
        """Return the numbers of the passages with rare terms, then of the best word matches."""
        scores, read, rare = np.zeros(len(lengths)), 0, list[int]()
        for term in query:
            # The terms that are left are the commonest, which change the order least.
            if read > _MOST_POSTINGS:
                break
            postings = np.array(self._postings.get(term.text, ()), dtype=np.intp)
            numbers, times = postings >> _COUNT_BITS, postings & _MOST_COUNTED
            scores[numbers] += term.weight * ranking.strength(times, lengths[numbers])
            read += len(numbers)
            if term.rare:
                rare += numbers[lengths[numbers] > 0].tolist()
        matches = np.flatnonzero((scores > 0) & (lengths > 0))
        order = -scores[matches] * (1 + matches * 1e-15)  # Among equals, the newest comes first.
        if len(matches) > _MOST_TRIED:
            best = np.argpartition(order, _MOST_TRIED)[:_MOST_TRIED]
            matches, order = matches[best], order[best]
        return [*rare, *matches[np.argsort(order)].tolist()]

    def _around(self, seeds: Iterable[int], wanted: _Wanted) -> Iterator[tuple[int, int, Passage]]:
        """Yield the best seeds and their neighbours in order, each with its number and place."""
        near: dict[str, set[int]] = defaultdict(set)
        for number in islice((n for n in seeds if wanted(self._passage(n))), _SEEDS):
            source, at = self._places[number]
            near[source].update(range(at - ranking.REACH, at + ranking.REACH + 1))
        for order, (source, offsets) in enumerate(near.items()):
            held, numbers = self.sources[source], self._numbers[source]
            for at in sorted(offsets):
                if 0 <= at < len(held) and wanted(held[at]):
                    yield numbers[at], order << 32 | at, held[at]

    def _times(self, term: str, numbers: np.ndarray) -> np.ndarray:
        """How often each of these passages holds the term."""
        postings = np.array(self._postings.get(term, [0]), dtype=np.uint32)
        found = postings.take(np.searchsorted(postings, numbers << _COUNT_BITS), mode="clip")
        return np.where(found >> _COUNT_BITS == numbers, found & _MOST_COUNTED, 0)

    def _hits(
        self, query: Sequence[_Term], average_length: float, wanted: _Wanted
    ) -> Iterable[_Hit]:
        """Score the best matches and their neighbours, and return those worth ranking."""
        lengths = np.array(self._lengths) / average_length
        pool = list(self._around(self._seeds(query, lengths), wanted))
        if not pool:
            return []
        numbered, placed, passages = zip(*pool, strict=True)
        numbers, places = np.array(numbered, dtype=np.uint32), np.array(placed)
        tokens = np.array([passage.tokens for passage in passages])
        texts, *columns = zip(*query, strict=True)
        asked, weights, rare = map(np.array, columns)
        times = np.column_stack([self._times(text, numbers) for text in texts])
        strengths = ranking.strength(times, lengths[numbers, None])
        scores = ranking.relevance(strengths, asked, weights, places)
        scores = ranking.spread(scores * np.array(self._worths)[numbers], places, tokens)
        figures = [scores, ranking.total(strengths, weights), ranking.total(times > 0, rare)]
        # Rounding keeps floating-point noise from breaking ties.
        scores, own, rare = rounded = np.round(figures, 9)
        by_best = np.abs(places[:, None] - places[own == own.max()]).min(axis=1) <= ranking.REACH
        kept = (scores >= np.sort(scores)[-_RESULTS:][0]) | (rare > 0) | by_best
        return map(_Hit, compress(passages, kept), *rounded[:, kept].tolist())


def search(sources: Sequence[PassageSource], query: dict[str, float]) -> list[Passage]:
    """Rank the passages of all the sources together, best first. `query` weighs each term."""
    return _merged([_by_words(sources, query), *(source.suggested for source in sources)])


def _merged(rankings: Sequence[Sequence[Passage]]) -> list[Passage]:
    """Interleave rankings so that each gets an equal share of any number of tokens."""
    tokens_ahead: dict[Passage, int] = {}
    for passages in rankings:
        spent = 0
        for passage in passages:
            tokens_ahead[passage] = min(spent, tokens_ahead.get(passage, spent))
            spent += passage.tokens
    return sorted(tokens_ahead, key=tokens_ahead.__getitem__)


def _by_words(sources: Sequence[PassageSource], query: dict[str, float]) -> list[Passage]:
    """Rank the passages that match the query, as if all the indexes were one."""
    indexes = [source.index for source in sources]
    live = sum(index._live for index in indexes)
    weighed = sorted(_weighed(sources, query), key=lambda term: -term.weight)[:_MOST_TERMS]
    if not weighed or not live:
        return []
    average_length = sum(index._total_length for index in indexes) / live
    hits = [hit for s in sources for hit in s.index._hits(weighed, average_length, s.allows)]
    # Among equals the newest comes first, since a correction matters more than what it corrects.
    hits.sort(key=lambda hit: _when(hit.passage), reverse=True)
    best = sorted(hits, key=lambda hit: -hit.score)[:_RESULTS]
    return list(dict.fromkeys([*_certain(hits), *(hit.passage for hit in best)]))


def _weighed(sources: Sequence[PassageSource], query: dict[str, float]) -> Iterator[_Term]:
    """Yield the terms of the query that occur in the sources, weighted by their rarity."""
    indexes = [source.index for source in sources]
    size = sum(len(index._places) for index in indexes)
    for term, asked in query.items():
        if holders := sum(len(index._postings.get(term, ())) for index in indexes):
            allowed = (s.allows(passage) for s in sources for passage in s.index._holders(term))
            few = sum(allowed) if holders <= _RARE_WITH_UNWANTED else holders
            rare = wordness(term) / few if 0 < few <= _RARE else 0
            yield _Term(term, asked, asked * ranking.rarity(holders, size), rare)


def _certain(hits: Sequence[_Hit]) -> Iterator[Passage]:
    """Yield what ranks first at any length: the best match, the rarest, the reply to the best."""
    if not hits:
        return
    best = max(hits, key=lambda hit: hit.own).passage
    yield best
    rarest = sorted((hit for hit in hits if hit.rare), key=lambda hit: (-hit.rare, -hit.own))
    yield from (hit.passage for hit in rarest[:_RARE_FINDS])
    if best.role == "user":
        turn = (p for p, *_ in hits if (p.source, p.turn) == (best.source, best.turn))
        yield from islice((p for p in turn if p.role == "assistant" and not p.part), 1)


def _when(passage: Passage) -> tuple[float, int, int]:
    return passage.time.timestamp() if passage.time else 0, passage.position, -passage.part
