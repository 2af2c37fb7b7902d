"""The user behind a request to one of our routes."""

from dataclasses import dataclass, replace

from starlette.requests import HTTPConnection

from chat_agent.common.users import LOCAL_USER, OPEN_IDENTITY
from chat_agent.memory.user.store import UserMemoryStore
from chat_agent.server.errors import Refused
from chat_agent.server.loopback import IDENTITY, Loopback
from chat_agent.server.services import Services

_OUR_GRAPH = "agent"


@dataclass(frozen=True)
class Caller:
    """A user, with their way to the standard routes and to their memory."""

    user: str
    is_signed_in: bool
    api: Loopback
    services: Services
    named_graph: str | None

    @property
    def graph_id(self) -> str:
        """The graph that this user's conversations are with."""
        served = self.services.host.graph_ids()
        named = self.named_graph or self.services.settings.graph
        wanted = named or (served[0] if len(served) == 1 else _OUR_GRAPH)
        if wanted not in served:
            problem = f"has no graph {named!r}" if named else "has several graphs"
            choices = ", ".join(served)
            raise Refused(400, f"The server {problem}; set CHAT_AGENT_GRAPH to one of: {choices}.")
        return wanted

    def as_user(self, owner: str) -> "Caller":
        """Where nobody signs in, a caller may act as any user. Otherwise they stay who they are."""
        return self if self.is_signed_in else replace(self, user=owner)

    async def memory(self) -> UserMemoryStore:
        """What is remembered about this user across conversations."""
        return UserMemoryStore.of(await self.services.host.store(), self.user)


async def caller_of(request: HTTPConnection, services: Services) -> Caller:
    """Find out who sent a request. Raises Refused for a stranger."""
    if IDENTITY not in request.scope:
        request.scope[IDENTITY] = await services.authenticator.identify(request)
    identity, query = request.scope[IDENTITY], request.query_params
    is_signed_in = identity != OPEN_IDENTITY
    user = identity if is_signed_in else query.get("user", LOCAL_USER)
    return Caller(user, is_signed_in, Loopback(request.scope), services, query.get("graph"))
