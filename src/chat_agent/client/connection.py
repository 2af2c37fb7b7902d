"""One user's connection to a server."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx
import orjson
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.errors import APIStatusError

from chat_agent.client.errors import AccessDenied, ChatError, InvalidInput, NotFound, ServerDown
from chat_agent.client.messages import Raw
from chat_agent.common.text import one_line
from chat_agent.common.users import OWNER

GRAPH = "agent"
_PAGE = 1000
_WITHOUT_MESSAGES = [
    "thread_id",
    "metadata",
    "status",
    "created_at",
    "updated_at",
    "state_updated_at",
]
# Loading the certificates takes longer than a turn does.
_tls = cache(httpx.create_ssl_context)


async def _no_reconnecting(response: httpx.Response) -> None:
    """Given this header, the SDK spends 20 seconds on a lost stream, and skips what it missed."""
    response.headers.pop("location", None)


class Connection:
    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        user: str,
        memory: str | None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.url = url
        self.user = user
        self.memory = memory
        self._me: Raw | None = None
        # Not `get_client`: it sends LANGSMITH_API_KEY, and retries a dead server for seconds.
        # The expiry is below the server's five seconds, so that we never reuse what it just closed.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=3)
        http = httpx.AsyncClient(
            base_url=url,
            headers=headers,
            timeout=httpx.Timeout(300, connect=5),
            event_hooks={"response": [_no_reconnecting]},
            transport=transport or httpx.AsyncHTTPTransport(_tls(), limits=limits),
        )
        self.sdk: Any = LangGraphClient(http)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn what the SDK raises into our own errors."""
        try:
            yield
        except APIStatusError as error:
            raise self._refusal(error.status_code, one_line(error.message, 300)) from None
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise ServerDown(
                f"No server at {self.url}; start one with `chat-agent serve` or `langgraph dev`."
            ) from None
        except httpx.HTTPError:
            if self._me is None:
                raise ServerDown(
                    f"What listens at {self.url} gave no answer; retry, or if another program "
                    "has that port, change CHAT_AGENT_URL."
                ) from None
            raise ServerDown(
                f"The connection to {self.url} was lost; check the server, then retry."
            ) from None

    def _refusal(self, status: int, detail: str) -> ChatError:
        if status == 401:
            return AccessDenied(f"{self.url} needs a valid key; set CHAT_AGENT_API_KEY.")
        if self._me is None and status in (404, 405, 501):
            return ServerDown(
                f"What answers at {self.url} is not chat-agent; check CHAT_AGENT_URL."
            )
        if status == 409:
            return ChatError("The conversation is busy with a reply; wait for it, then try again.")
        if status >= 500:
            return ChatError(f"The server had an error ({detail}); see its log.")
        kinds = {403: AccessDenied, 404: NotFound, 429: ChatError}
        return kinds.get(status, InvalidInput)(detail)

    async def call(self, method: str, path: str, json: Any = None, **params: Any) -> Any:
        """One of the routes in server/api.py."""
        options = {"params": {"user": self.user, **params}, **({"json": json} if json else {})}
        with self.errors():
            response = await self.sdk.http.client.request(method, f"/chat/api/{path}", **options)
        try:
            body = orjson.loads(response.content)
        except ValueError:
            raise self._refusal(response.status_code if response.is_error else 404, "") from None
        if response.is_error:
            detail = body.get("detail") or body.get("message") if isinstance(body, dict) else body
            raise self._refusal(response.status_code, one_line(str(detail), 300))
        return body

    async def me(self) -> Raw:
        """Who the server takes us for, and what it can do."""
        if self._me is None:
            answer = await self.call("GET", "me")
            if not isinstance(answer, dict) or "has_keys" not in answer:
                raise self._refusal(404, "")
            self._me = answer
        return self._me

    async def memory_mode(self) -> str:
        return str(self.memory or (await self.me())["memory"])

    async def threads(self, **metadata: str) -> list[Raw]:
        """All of the user's threads that have this metadata, oldest first."""
        me, found = await self.me(), list[Raw]()
        if me["lists"] and not metadata:
            return list(await self.call("GET", "threads"))
        while len(found) % _PAGE == 0:
            with self.errors():
                page = await self.sdk.threads.search(
                    metadata={OWNER: me["user"], **metadata},
                    limit=_PAGE,
                    offset=len(found),
                    sort_by="created_at",
                    sort_order="asc",
                    select=_WITHOUT_MESSAGES if me["selects"] else None,
                )
            if not page:
                break
            found += page
        return found

    async def thread(self, thread_id: str) -> Raw:
        """A thread's record, whoever owns it, if the server lets us see it."""
        me = await self.me()
        with self.errors():
            if me["selects"]:
                found = await self.sdk.threads.search(ids=[thread_id], select=_WITHOUT_MESSAGES)
            else:
                found = [await self.sdk.threads.get(thread_id)]
        if not found:
            raise NotFound("There is no such conversation; it may have been deleted.")
        return dict(found[0])

    async def state(self, thread_id: str) -> Any:
        with self.errors():
            return await self.sdk.threads.get_state(thread_id)

    async def write(self, thread_id: str, messages: list[Raw]) -> None:
        """Change the transcript with no model call, and leave nothing waiting to run."""
        with self.errors():
            values = {"messages": messages, "jump_to": "end"}
            await self.sdk.threads.update_state(thread_id, values, as_node="model")

    async def update(self, thread_id: str, **metadata: Any) -> Raw:
        with self.errors():
            return dict(await self.sdk.threads.update(thread_id, metadata=metadata))

    async def delete(self, thread_id: str) -> None:
        with self.errors():
            await self.sdk.threads.delete(thread_id)
