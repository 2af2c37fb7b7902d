"""Reading a reply's record of its prompt."""

from contextlib import suppress

from chat_agent.client.connection import Connection
from chat_agent.client.errors import NotFound
from chat_agent.client.messages import messages_in, notes_of, raw_in
from chat_agent.client.threads import title_of
from chat_agent.client.types import Match, Why


async def explain(link: Connection, thread_id: str, message_id: str | None) -> Why:
    state = await link.state(thread_id)
    raws = raw_in(state)
    replies = [
        at
        for at, raw in enumerate(raws)
        if "tokens" in notes_of(raw) and message_id in (None, raw["id"])
    ]
    if not replies:
        raise NotFound("There is no such reply with a record of its prompt.")
    notes = notes_of(raws[replies[-1]])
    summaries = (notes_of(raw).get("summary") for raw in raws[replies[-1] :: -1])
    summary = next(
        (s["text"] for s in summaries if s and s["covers"] == notes.get("summarised")), ""
    )
    recalled: list[Match] = []
    # The record holds ids and no text, so what has been deleted since is gone from here too.
    for source, ids in notes.get("recalled", {}).items():
        with suppress(NotFound):
            thread = await link.thread(source or thread_id)
            recalled += [
                Match(thread["thread_id"], title_of(thread), m.id, m.role, m.text, m.time)
                for m in messages_in(await link.state(source) if source else state)
                if m.id in ids
            ]
    return Why(notes["budget"], notes["tokens"], summary, recalled)
