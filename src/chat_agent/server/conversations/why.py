"""Reading a reply's record of what its prompt held."""

from contextlib import suppress

from chat_agent.client.messages import Raw, messages_of, notes_of
from chat_agent.client.types import Match, Why
from chat_agent.server.caller import Caller
from chat_agent.server.conversations import threads
from chat_agent.server.errors import Refused


async def explain(caller: Caller, thread: Raw, message_id: str | None) -> Why:
    """What the model was given for the reply with this id, or for the last."""
    raws = (await threads.view(caller, thread)).messages
    replies = [
        at
        for at, raw in enumerate(raws)
        if "tokens" in notes_of(raw) and message_id in (None, raw["id"])
    ]
    if not replies:
        raise Refused(404, "There is no such reply with a record of its prompt.")
    notes = notes_of(raws[replies[-1]])
    summaries = (notes_of(raw).get("summary") for raw in raws[replies[-1] :: -1])
    summary = next(
        (s["text"] for s in summaries if s and s["covers"] == notes.get("summarised")), ""
    )
    recalled: list[Match] = []
    # The record holds ids and no text, so what has been deleted since is gone from here too.
    for source_id, ids in notes.get("recalled", {}).items():
        with suppress(Refused):
            source = await threads.record(caller, source_id) if source_id else thread
            said = (await threads.view(caller, source)).messages if source_id else raws
            place = (str(source["thread_id"]), threads.summary(source)["title"] or source_id)
            recalled += [
                Match(*place, m.id, m.role, m.text, m.time)
                for m in messages_of(said)
                if m.id in ids
            ]
    return Why(notes["budget"], notes["tokens"], summary, recalled, notes.get("recall_note", ""))
