"""Routes about the user: who they are, their facts, and erasing them."""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, model_serializer

from chat_agent.client.connection import API_VERSION
from chat_agent.launcher.digests import shown_digests
from chat_agent.memory.user.facts import FactChanged, FactError, Facts
from chat_agent.messages.files import MOST_MEGABYTES
from chat_agent.server.caller import Caller
from chat_agent.server.conversations import threads
from chat_agent.server.embedding import embed_facts_soon, embed_soon
from chat_agent.server.errors import Refused
from chat_agent.server.routes.base import Who, new_router
from chat_agent.tools import decision_log

router = new_router()


class _Mark(BaseModel):
    terms: list[int]
    message: str | None = None
    since: str | None = None
    kept: list[int] | None = None
    verbatim: bool | None = None

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: Callable[..., dict[str, Any]]) -> dict[str, Any]:
        """Leave out the optional fields that the mark lacks, so that it stays equal to itself."""
        return {k: v for k, v in dump(self).items() if v is not None or k == "message"}


class _Forgotten(BaseModel):
    time: str
    marks: list[_Mark]


class _Fact(BaseModel):
    text: str
    topic: str | None = None


class _Edit(_Fact):
    expected: str | None = None


class _ForgottenFact(BaseModel):
    topic: str
    text: str
    time: str
    thread: str | None
    marks: list[_Mark]
    forgotten: str


class ArchivedFact(_Fact):
    """A fact as an import gives it."""

    time: str | None = None
    thread: str | None = None
    marks: list[_Mark] = []


@router.get("/me")
async def me(who: Who) -> Any:
    """Who the server takes the caller for, and what a client must know about the server."""
    settings, download = who.services.settings, who.services.models.download
    return {
        "api": API_VERSION,
        "user": who.user,
        "has_keys": who.is_signed_in,
        "is_staff": who.is_staff,
        "only_chats": who.only_chats,
        "memory": settings.memory,
        "models": settings.model_choices(),
        "max_request_mb": settings.max_request_mb,
        "max_file_mb": MOST_MEGABYTES,
        # With these the terminal warns of settings that the server was not started with.
        "settings": {}
        if who.only_chats
        else shown_digests(settings, with_secrets=not who.is_signed_in),
        "download": download if download.total else None,
        # Only a client of version 0.1, which uses the standard routes itself, reads these two.
        "selects": who.services.host.selects_fields,
        "lists": False,
    }


@router.delete("/me")
async def erase(who: Who) -> Any:
    """Delete all that is stored of the user, with any graph."""
    memory = await who.memory()
    owned = {str(thread["thread_id"]) for thread in await threads.owned(who)}
    thread_ids = owned | await asyncio.to_thread(memory.thread_ids)
    for thread_id in thread_ids:
        try:
            await threads.delete(who, thread_id)
        except Refused as refusal:
            if refusal.status != 404:
                raise
    await asyncio.to_thread(memory.erase)
    await asyncio.to_thread(decision_log.erase_user, memory.store, who.user)
    # Only our own rules are known to show a user nothing but their own crons and store items.
    if who.services.authenticator.mode == "keys":
        await _erase_crons_and_items(who)
    return {"conversations": len(thread_ids)}


async def _erase_crons_and_items(who: Caller) -> None:
    while crons := await who.api.json("POST", "/runs/crons/search", {"limit": 100}):
        for cron in crons:
            await who.api.json("DELETE", f"/runs/crons/{cron['cron_id']}")
    everything = {"namespace_prefix": [], "limit": 100}
    while items := (await who.api.json("POST", "/store/items/search", everything))["items"]:
        for item in items:
            place = {"namespace": item["namespace"], "key": item["key"]}
            await who.api.json("DELETE", "/store/items", place)


@router.get("/recall")
async def recall(who: Who) -> Any:
    """How many of the user's passages still wait for a vector. Asking has them embedded."""
    return {"waiting": await asyncio.to_thread(embed_soon, who, await who.memory())}


@router.get("/facts")
async def list_facts(who: Who) -> Any:
    """The user's facts, and the marks of those that were forgotten."""
    facts = await asyncio.to_thread(Facts, await who.memory())
    return {"known": facts.known, "forgotten": facts.forgotten}


@router.put("/facts")
async def remember(who: Who, fact: _Edit) -> Any:
    """Add a fact, or replace the one with its topic: only if that says `expected`, if given."""

    def edit(facts: Facts) -> Any:
        facts.expect(fact.topic, fact.expected)
        return facts.remember(fact.topic, fact.text)

    return await _change(who, edit)


@router.delete("/facts")
async def forget(who: Who, topic: str, expected: str | None = None) -> Any:
    """Forget the fact with this topic: only if it says `expected`, if given."""

    def remove(facts: Facts) -> Any:
        facts.expect(topic, expected)
        return facts.forget(topic)

    return await _change(who, remove)


@router.put("/facts/restored")
async def restore(who: Who, fact: _ForgottenFact) -> Any:
    """Undo the forgetting of a fact, given what that answered."""
    if fact.thread:
        try:
            await threads.record(who, fact.thread)
        except Refused as refusal:
            if refusal.status >= 500:
                raise
            # Its conversation has been deleted since, so the fact now stands by itself.
            fact.thread = None
    return await _change(who, lambda facts: facts.restore(**fact.model_dump()))


@router.put("/facts/archived")
async def merge(who: Who, fact: ArchivedFact) -> None:
    """Import a fact from an archive."""
    await _change(who, lambda facts: facts.merge(**fact.model_dump()))


@router.put("/facts/forgotten")
async def keep_forgotten(who: Who, forgotten: _Forgotten) -> None:
    """Import the marks of a forgotten fact from an archive."""
    await _change(who, lambda facts: facts.keep_forgotten(forgotten.model_dump()))


async def _change(who: Caller, action: Callable[[Facts], Any]) -> Any:
    memory = await who.memory()

    def change() -> Any:
        with Facts.changing(memory) as facts:
            result = action(facts)
        embed_facts_soon(who, memory, facts)
        return result

    try:
        return await asyncio.to_thread(change)
    except FactChanged as error:
        raise Refused(409, str(error), code="fact_changed") from None
    except FactError as error:
        raise Refused(400, str(error)) from None
