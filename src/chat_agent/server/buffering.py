"""Holding a whole request or response, for middleware that must read it before passing it on."""

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope


async def read_body(receive: Receive, limit: float = float("inf")) -> bytes | None:
    """The request's body, or None as soon as it is longer than `limit`."""
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
        if len(body) > limit:
            return None
    return bytes(body)


def replaying(body: bytes, receive: Receive) -> Receive:
    """A `receive` that gives a body which was already read, and then whatever follows it."""
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay


async def buffered(app: ASGIApp, scope: Scope, receive: Receive) -> Response:
    """Run the app, and return its response unsent."""
    messages: list[Message] = []

    async def keep(message: Message) -> None:
        messages.append(message)

    # A compressed response could not be read here.
    scope["headers"] = [header for header in scope["headers"] if header[0] != b"accept-encoding"]
    await app(scope, receive, keep)
    start, *parts = messages
    response = Response(b"".join(part.get("body", b"") for part in parts), start["status"])
    response.raw_headers = list(start.get("headers", []))
    return response
