"""Finding text in all of a user's conversations."""

import asyncio
import re
from bisect import bisect_left
from contextlib import suppress

from chat_agent.client import AsyncChatClient, AsyncConversation, InvalidInput, Match, NotFound
from chat_agent.common.text import fold
from chat_agent.server.hosts.dev import storage

_AT_ONCE = 8
_BEFORE, _AFTER = 30, 90
_WORD = 15
_WORD_END, _WORD_START = re.compile(r"\w+\Z", re.ASCII), re.compile(rf"\w{{1,{_WORD}}}", re.ASCII)


async def search_conversations(client: AsyncChatClient, text: str, limit: int) -> list[Match]:
    """Messages that hold every word of `text`, from the newest conversation on."""
    words, conversations = fold(text).split(), await client.conversations()
    matches: list[Match] = []
    for start in range(0, len(conversations) if words else 0, _AT_ONCE):
        batch = conversations[start : start + _AT_ONCE]
        for found in await asyncio.gather(*(_matches(c, words) for c in batch)):
            matches += found
        if len(matches) >= limit:
            break
    return matches[:limit]


async def _matches(conversation: AsyncConversation, words: list[str]) -> list[Match]:
    if await asyncio.to_thread(storage.rules_out, str(conversation.id), words):
        return []
    matches = []
    # One that is deleted meanwhile, or cannot be read, must not end the search.
    with suppress(NotFound, InvalidInput):
        for message in await conversation.history():
            folded = fold(message.text)
            if all(word in folded for word in words):
                snippet = _snippet(message.text, folded.find(words[0]))
                place = (str(conversation.id), conversation.title, message.id)
                matches.append(Match(*place, message.role, snippet, message.time))
    return matches


def _snippet(text: str, folded_offset: int) -> str:
    # Folding changes lengths: "…" becomes three dots.
    at = bisect_left(range(len(text)), folded_offset, key=lambda end: len(fold(text[:end])))
    start, end = max(0, at - _BEFORE), at + _AFTER
    # Not in the middle of a word, unless it is a long one.
    if begun := _WORD_END.search(text, max(0, start - _WORD), start):
        start = begun.start()
    if rest := _WORD_START.match(text, end):
        end = rest.end()
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
