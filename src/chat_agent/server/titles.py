"""Titles for conversations that have no name."""

import asyncio
from functools import cache

from chat_agent.client.connection import Connection
from chat_agent.client.messages import messages_in
from chat_agent.client.threads import TITLE_LENGTH
from chat_agent.common.text import one_line
from chat_agent.models.choice import Models
from chat_agent.models.endpoint import configured
from chat_agent.models.think import split_thinking
from chat_agent.server import host

_REQUEST = """\
Give this conversation a title of at most six words, in the user's language. \
Do not answer it. Reply with the title alone.

user: {question}
assistant: {answer}"""
_SECONDS = 60


async def give_title(link: Connection, thread: str) -> bool:
    """Returns whether the thread needs nothing more."""
    metadata = (await link.thread(thread))["metadata"]
    if metadata.get("name") or (metadata.get("title") and not metadata.get("wants_title")):
        return True
    messages = messages_in(await link.state(thread))
    question, answer = (
        next((m.text for m in messages if m.role == role and m.text and not m.refused), "")
        for role in ("user", "assistant")
    )
    if not answer:
        return False
    # A program that makes its own threads does not pay for a model call that it did not ask for,
    # and the local model, which answers one request at a time, would hold up the next reply.
    asks_model = metadata.get("wants_title") and configured(host.settings())
    written = await _written(question, answer) if asks_model else ""
    title = one_line(written or question or answer, TITLE_LENGTH)
    done = {"wants_title": False} if written else {}
    await link.update(thread, title=title, **done)
    return True


async def _written(question: str, answer: str) -> str:
    model = await asyncio.to_thread(lambda: _models().utility() or _models().chat())
    request = _REQUEST.format(question=one_line(question, 400), answer=one_line(answer, 200))
    reply = await asyncio.wait_for(model.ainvoke(request), _SECONDS)
    first_line = split_thinking(reply.text)[1].strip().partition("\n")[0]
    return first_line.removeprefix("Title:").strip(" \"'“”「」《》*#.。")


@cache
def _models() -> Models:
    return Models(host.settings())
