"""What each user may reach. Both manifests name `auth`."""

import asyncio
from typing import Any

from langgraph_sdk import Auth

from chat_agent.common.users import LOCAL_USER, OPEN_IDENTITY, OWNER, hash_key
from chat_agent.memory.user.store import forget_thread
from chat_agent.server import host
from chat_agent.server.access.keys import NEEDS_KEY, identify
from chat_agent.server.access.payloads import options_of, problem_with
from chat_agent.server.access.rate import RunRate

auth = Auth()
_rate = RunRate()
_Filter = dict[str, Any] | None


@auth.authenticate
async def _authenticate(headers: dict[Any, Any]) -> Auth.types.MinimalUserDict:
    if (identity := identify(headers)) is None:
        raise Auth.exceptions.HTTPException(401, NEEDS_KEY)
    return {"identity": identity}


def _user(ctx: Auth.types.AuthContext) -> str | None:
    """None when the server has no keys, and so everyone may reach everything."""
    return None if ctx.user.identity == OPEN_IDENTITY else ctx.user.identity


@auth.on
async def _anything_else(ctx: Auth.types.AuthContext, value: Any) -> bool:
    return _user(ctx) is None


@auth.on.assistants
async def _assistants(ctx: Auth.types.AuthContext, value: Any) -> bool:
    return _user(ctx) is None or ctx.action in ("read", "search")


@auth.on.threads
async def _threads(ctx: Auth.types.AuthContext, value: Any) -> _Filter:
    user = _user(ctx)
    # Before the deletion, since no server offers a hook after it. It touches only the caller's own.
    if ctx.action == "delete" and not value.get("run_id"):
        for thread in filter(None, value.get("thread_ids") or [value.get("thread_id")]):
            await asyncio.to_thread(forget_thread, await host.store(), str(thread), user)
    if user is None and ctx.action == "create" and value.get("metadata") is not None:
        value["metadata"].setdefault(OWNER, LOCAL_USER)
    return _owned(ctx, value)


@auth.on.threads.create_run
async def _runs(ctx: Auth.types.AuthContext, value: Any) -> _Filter:
    run = value.get("kwargs") or value
    await _check_run(ctx, run)
    # Each step is on disk before the next. With no thread to save, LangGraph fails on that.
    run["durability"] = "exit" if run.get("temporary") else "sync"
    if user := _user(ctx):
        limit = host.settings().runs_per_minute
        if wait := _rate.admit(user, limit):
            detail = f"The limit is {limit} runs a minute; try again in {wait} seconds."
            raise Auth.exceptions.HTTPException(429, detail, {"Retry-After": str(wait)})
    elif claimed := (run.get("context") or {}).get("user_id"):
        value["metadata"].setdefault(OWNER, claimed)
    return _owned(ctx, value)


@auth.on.crons
async def _crons(ctx: Auth.types.AuthContext, value: Any) -> _Filter:
    if payload := value.get("payload"):
        await _check_run(ctx, payload)
        # The scheduler acts as whoever the payload names, and otherwise as the cron's maker.
        ((payload.get("config") or {}).get("configurable") or {}).pop("langgraph_auth_user", None)
    return _owned(ctx, value)


@auth.on.store
async def _store(ctx: Auth.types.AuthContext, value: Any) -> None:
    # Aegra puts each user's items under ("users", name) by itself.
    if (user := _user(ctx)) and host.kind() != "aegra":
        own, namespace = ("users", hash_key(user)), tuple(value.get("namespace") or ())
        value["namespace"] = namespace if namespace[:2] == own else (*own, *namespace)


def _owned(ctx: Auth.types.AuthContext, value: Any) -> _Filter:
    if (user := _user(ctx)) is None:
        return None
    if ctx.action in ("create", "create_run", "update") and value.get("metadata") is not None:
        value["metadata"][OWNER] = user
    return {OWNER: user}


async def _check_run(ctx: Auth.types.AuthContext, run: dict[str, Any]) -> None:
    if problem := await asyncio.to_thread(problem_with, run):
        raise Auth.exceptions.HTTPException(422, problem)
    if refusal := host.settings().model_refusal(options_of(run).get("model")):
        raise Auth.exceptions.HTTPException(403, refusal)
    if run.get("webhook") and _user(ctx):
        raise Auth.exceptions.HTTPException(403, "Webhooks are off on a server with keys.")
