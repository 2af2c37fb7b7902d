"""The scripted endpoint of `chat_agent.testing`, with the faults that only our tests ask of it."""

from dataclasses import replace

from chat_agent.testing import answers
from chat_agent.testing.answers import Answer, Refusal, call, call_delta, calls
from chat_agent.testing.provider import Provider, echo, last_text
from chat_agent.testing.wire import KEY
from chat_agent.testing.wire import Handler as _Handler

__all__ = [
    "KEY",
    "Answer",
    "Provider",
    "Refusal",
    "_Handler",
    "call",
    "call_delta",
    "calls",
    "echo",
    "last_text",
    "say",
]


def say(*pieces, **ending):
    """Make a reply whose pieces may be any of an `Answer`'s deltas, and which may end badly."""
    return replace(answers.say(*pieces), **ending)
