"""The `auth` that a manifest may name: keys say who is calling, and each user reaches their own."""

from chat_agent.server.access.rules import create_auth
from chat_agent.server.assembly import this_server

__all__ = ["auth"]

auth = create_auth(this_server().settings, this_server().host)
