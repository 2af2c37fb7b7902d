"""Our own routes, for the client and the page. They are private: use the client."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import PlainTextResponse, Response
from pydantic import BaseModel

from chat_agent.client import ChatError, NotFound
from chat_agent.client.transfer.archive import as_json, as_markdown
from chat_agent.memory.user.facts import FactError, Facts
from chat_agent.models.local.server import local_model
from chat_agent.server import host
from chat_agent.server.caller import Caller, caller_of
from chat_agent.server.search import search_conversations

router = APIRouter(prefix="/chat/api", include_in_schema=False)


async def _caller(request: Request) -> AsyncIterator[Caller]:
    async with caller_of(request) as caller:
        try:
            yield caller
        except (ChatError, FactError) as error:
            raise HTTPException(404 if isinstance(error, NotFound) else 400, str(error)) from None


Who = Annotated[Caller, Depends(_caller, scope="function")]


class _Mark(BaseModel):
    terms: list[int]
    message: str | None = None


class _Forgotten(BaseModel):
    time: str
    marks: list[_Mark]


class _Fact(BaseModel):
    text: str
    topic: str | None = None


class _ArchivedFact(_Fact):
    time: str | None = None
    thread: str | None = None
    marks: list[_Mark] = []


@router.get("/me")
async def me(who: Who) -> Any:
    settings = host.settings()
    download = local_model(settings.local_model).download
    return {
        "user": who.user,
        "has_keys": bool(settings.api_keys),
        "memory": settings.memory,
        "selects": host.kind() != "aegra",
        "lists": host.kind() == "dev",
        "max_request_mb": settings.max_request_mb,
        "download": download if download.total else None,
    }


@router.delete("/me")
async def erase(who: Who) -> Any:
    shelf, sdk = await who.shelf(), who.link.sdk
    owned = {thread["thread_id"] for thread in await who.link.threads()}
    threads = owned | await asyncio.to_thread(shelf.thread_ids)
    for thread in threads:
        with suppress(NotFound):
            await who.link.delete(thread)
    await asyncio.to_thread(shelf.erase)
    # With no keys, crons and store items have no owner.
    if host.settings().api_keys:
        while crons := await sdk.crons.search(limit=100):
            await asyncio.gather(*(sdk.crons.delete(cron["cron_id"]) for cron in crons))
        while items := (await sdk.store.search_items([], limit=100))["items"]:
            await asyncio.gather(*(sdk.store.delete_item(i["namespace"], i["key"]) for i in items))
    return {"conversations": len(threads)}


@router.get("/threads")
async def list_threads(who: Who) -> Response:
    """The dev server reads every thread for each page of a search, which is quadratic."""
    if host.kind() != "dev":
        raise HTTPException(404)
    from chat_agent.server.hosts.dev import thread_list as catalog

    return Response(catalog.listing(who.user), media_type="application/json")


@router.get("/facts")
async def list_facts(who: Who) -> Any:
    facts = await asyncio.to_thread(Facts, await who.shelf())
    return {"known": facts.known, "forgotten": facts.forgotten}


@router.put("/facts")
async def remember(who: Who, fact: _Fact) -> Any:
    return await _change(who, lambda facts: facts.remember(**fact.model_dump()))


@router.delete("/facts")
async def forget(who: Who, topic: str) -> None:
    await _change(who, lambda facts: facts.forget(topic))


@router.put("/facts/archived")
async def merge(who: Who, fact: _ArchivedFact) -> None:
    await _change(who, lambda facts: facts.merge(**fact.model_dump()))


@router.put("/facts/forgotten")
async def keep_forgotten(who: Who, forgotten: _Forgotten) -> None:
    await _change(who, lambda facts: facts.keep_forgotten(forgotten.model_dump()))


async def _change(who: Caller, action: Any) -> Any:
    shelf = await who.shelf()

    def change() -> Any:
        with Facts.changing(shelf) as facts:
            return action(facts)

    return await asyncio.to_thread(change)


@router.get("/search")
async def search(who: Who, text: str, limit: int = 50) -> Any:
    return await search_conversations(who.client, text, limit)


@router.get("/threads/{thread}/why")
async def why(who: Who, thread: str, message: str | None = None) -> Any:
    return await who.client.conversation(id=thread).why(message)


@router.get("/threads/{thread}/export")
async def export(who: Who, thread: str, markdown: bool = False) -> PlainTextResponse:
    archive = await who.client.conversation(id=thread).export()
    return PlainTextResponse(as_markdown(archive) if markdown else as_json(archive))
