"""Finding a request's user by the keys in CHAT_AGENT_API_KEYS."""

import hmac
from collections.abc import Mapping
from typing import Any

from chat_agent.common.users import OPEN_IDENTITY
from chat_agent.server.hosts.host import Host
from chat_agent.settings import Settings

NEEDS_KEY = "This server needs a valid key, sent as x-api-key or as a bearer token."


def identity_of(headers: Mapping[Any, Any], settings: Settings, host: Host) -> str | None:
    """The key's user, OPEN_IDENTITY on a dev server with no keys, or None for a stranger."""
    users = settings.api_keys
    if not users:
        return OPEN_IDENTITY if host.may_be_open else None
    # One server gives headers as bytes, another as text.
    given = {_bytes(name).lower(): _bytes(value) for name, value in headers.items()}
    scheme, _, token = given.get(b"authorization", b"").partition(b" ")
    # The SDK fills in x-api-key from LANGSMITH_API_KEY unasked, so it may be the wrong one.
    for offered in (given.get(b"x-api-key", b""), token if scheme.lower() == b"bearer" else b""):
        for key, user in users.items():
            if hmac.compare_digest(key.encode(), offered.strip()):
                return user
    return None


def _bytes(value: str | bytes) -> bytes:
    return value if isinstance(value, bytes) else value.encode(errors="replace")
