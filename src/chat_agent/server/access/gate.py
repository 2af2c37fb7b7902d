"""The first thing that every request meets, the server's own open routes included."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chat_agent.server import host
from chat_agent.server.access.keys import NEEDS_KEY, identify
from chat_agent.settings import is_loopback

_STUDIO = re.compile(r"https://([a-z]+\.)?smith\.langchain\.com")
# Health checks, and the page, which must load before it can ask for a key.
_PUBLIC = re.compile(r"/(ok|health|live|ready|chat/?|chat/static/[\w.-]+)")
# These ignore ownership: they wipe the server, show any thread, or upload the project.
_OPERATOR_ONLY = re.compile(r"/(internal|deploy)(/.*)?", re.S)
_Refusal = tuple[int, str] | None


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Only the server's own in-process client can have this root path.
        if scope["type"] == "lifespan" or scope.get("root_path", "").startswith("/noauth"):
            return await self._app(scope, receive, send)
        headers, has_keys = Headers(scope=scope), bool(host.settings().api_keys)
        refusal = _check_key(scope, headers) if has_keys else _check_local(scope, headers)
        if scope["type"] == "websocket":
            closing = {"type": "websocket.close", "code": 1008}
            return await (send(closing) if refusal else self._app(scope, receive, send))
        if refusal is None:
            if (replay := await _within_limit(headers, receive)) is not None:
                return await self._app(scope, replay, send)
            refusal = 413, f"The request is over the limit of {host.settings().max_request_mb} MB."
        cors = {"access-control-allow-origin": "*"} if has_keys else {}
        return await JSONResponse({"detail": refusal[1]}, refusal[0], cors)(scope, receive, send)


def _check_key(scope: Scope, headers: Headers) -> _Refusal:
    path, method = scope["path"].removeprefix(scope.get("root_path", "")), scope.get("method")
    preflight = method == "OPTIONS" and "access-control-request-method" in headers
    if preflight or (method in ("GET", "HEAD") and _PUBLIC.fullmatch(path)):
        return None
    if identify(headers) is None:
        return 401, NEEDS_KEY
    return (
        (403, "That route is off on a server with keys.")
        if _OPERATOR_ONLY.fullmatch(path)
        else None
    )


def _check_local(scope: Scope, headers: Headers) -> _Refusal:
    origin, client = headers.get("origin"), (scope.get("client") or ("",))[0]
    if origin and not _STUDIO.fullmatch(origin) and not is_loopback(_host(origin)):
        return 403, "Other web pages cannot use a server with no keys; set CHAT_AGENT_API_KEYS."
    # A page can point its own name at 127.0.0.1, and then sends no Origin when it reads.
    if not is_loopback(client) or not is_loopback(_host(f"//{headers.get('host', '')}")):
        return 403, "A server with no keys answers only on localhost; set CHAT_AGENT_API_KEYS."
    return None


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


async def _within_limit(headers: Headers, receive: Receive) -> Receive | None:
    """A way to receive the body, or None if it is too large."""
    limit = host.settings().max_request_mb * 2**20
    if "transfer-encoding" not in headers:
        return receive if int(headers.get("content-length", 0)) <= limit else None
    messages, size = list[Message](), 0
    while not messages or messages[-1].get("more_body"):
        messages.append(await receive())
        if (size := size + len(messages[-1].get("body", b""))) > limit:
            return None

    async def replay() -> Message:
        return messages.pop(0) if messages else await receive()

    return replay
