"""Made-up conversation to bury things in."""

import random

from langchain_core.messages import AIMessage, HumanMessage

from chat_agent.messages.notes import with_notes

WORDS = [
    "weather",
    "garden",
    "music",
    "river",
    "train",
    "bread",
    "paper",
    "window",
    "chair",
    "cloud",
]


def filler(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words)) + "."


def turn(said, reply="Noted.", time=None):
    answer = AIMessage(reply)
    return [HumanMessage(said), with_notes(answer, {"time": time}) if time else answer]


def small_talk(turns, seed=0):
    pairs = (turn(filler((seed + n) * 2, 15), filler((seed + n) * 2 + 1, 15)) for n in range(turns))
    return [message for pair in pairs for message in pair]
