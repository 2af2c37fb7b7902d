"""The `auth` that a manifest may name: a key or a JWT names the user, who reaches their own."""

from chat_agent.server.access.rules import create_auth
from chat_agent.server.assembly import this_server

__all__ = ["auth"]

auth = create_auth(this_server())
