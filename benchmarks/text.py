"""Made-up talk, the same in every run, with words as unevenly common as a real language's."""

import random
from itertools import accumulate

_COMMON = "the I to and a of it you that in is for was on with my we but have this"
_SYLLABLES = [c + v + end for c in "bdfghklmnprstvw" for v in "aeiou" for end in ("", "n", "r")]
_RARE_WORDS = 20_000


def _vocabulary():
    chance = random.Random(0)
    rare = ("".join(chance.choices(_SYLLABLES, k=chance.randint(2, 3))) for _ in range(_RARE_WORDS))
    return [*_COMMON.split(), *rare]


_WORDS = _vocabulary()
_ZIPF = list(accumulate(1 / (rank + 2) for rank in range(len(_WORDS))))


def prose(seed, tokens):
    chance, text = random.Random(seed), ""
    while len(text) < 4 * tokens:
        words = chance.choices(_WORDS, cum_weights=_ZIPF, k=chance.randint(6, 16))
        text += " ".join(words).capitalize() + ". "
    return text[: 4 * tokens].rpartition(" ")[0]


def question(turn):
    return prose(f"question {turn}", random.Random(turn).randint(15, 65))


def answer(asked):
    """With its question, about 150 tokens."""
    return prose(asked, random.Random(asked).randint(50, 170))
