"""What staff may do in other users' conversations: list them, read them, and decide their calls."""

import asyncio
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from chat_agent.client.messages import Raw
from chat_agent.common.users import OWNER
from chat_agent.server.caller import Caller
from chat_agent.server.conversations import threads
from chat_agent.server.errors import Refused

_AT_ONCE = 8


class Reached(NamedTuple):
    """A thread, with a caller that acts as its owner. Only reading may be done with that caller."""

    owner: Caller
    thread: Raw


async def reach(caller: Caller, thread_id: str) -> Reached:
    """One of the caller's own threads or, for staff, anyone's."""
    try:
        return Reached(caller, await threads.get(caller, thread_id))
    except Refused as refusal:
        if refusal.status != 404 or not caller.is_staff:
            raise
    with suppress(ValueError):
        for found in await _everyones(caller, thread_id=str(UUID(thread_id))):
            return found
    raise threads.not_found()


async def conversations(caller: Caller, *, status: str | None = None) -> list[Reached]:
    """Every user's conversations with the caller's graph, oldest first."""
    if not caller.is_staff:
        raise Refused(403, "Only staff can see other users' conversations.", code="onlyStaff")
    graph_id, found = caller.graph_id, await _everyones(caller, status=status)
    return [each for each in found if each.thread["metadata"].get("graph_id") == graph_id]


async def queue(caller: Caller) -> list[Raw]:
    """The conversations whose calls wait for staff, each with those calls, longest wait first."""
    few_at_once = asyncio.Semaphore(_AT_ONCE)

    async def waiting_in(reached: Reached) -> Raw | None:
        # One that is deleted meanwhile, or cannot be read, must not hide the others.
        with suppress(Refused):
            async with few_at_once:
                waiting = (await threads.view(*reached)).waiting
            if waiting and waiting["for_staff"]:
                return {**threads.summary(reached.thread), "waiting": waiting}
        return None

    interrupted = await conversations(caller, status="interrupted")
    found = filter(None, await asyncio.gather(*map(waiting_in, interrupted)))
    return sorted(found, key=lambda thread: str(thread["active_at"]))


async def _everyones(
    caller: Caller, *, status: str | None = None, thread_id: str | None = None
) -> list[Reached]:
    found = await caller.services.host.threads_of_everyone(status=status, thread_id=thread_id)
    owners = {owner for t in found if isinstance(owner := t["metadata"].get(OWNER), str)}
    # What was said before there were keys is the local user's, and nobody signs in as that.
    acting = {name: caller.acting_for(name) for name in owners if name or not caller.is_signed_in}
    named = ((str(thread["metadata"].get(OWNER)), thread) for thread in found)
    return [Reached(acting[name], thread) for name, thread in named if name in acting]
