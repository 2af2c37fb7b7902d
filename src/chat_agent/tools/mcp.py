"""The MCP servers of CHAT_AGENT_MCP_CONFIG, each connected once."""

import asyncio
import atexit
import concurrent.futures
import json
import logging
import re
import threading
import time
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.tools import BaseTool, StructuredTool

from chat_agent.common.text import one_line, without_keys
from chat_agent.settings import SettingsError
from chat_agent.tools.approval import needs_approval

logger = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS = 15
_CONNECT_SECONDS = 120
_RECONNECT_SECONDS = 30


def read_config(path: Path) -> dict[str, dict[str, Any]]:
    """Read the enabled servers of an `mcpServers` file, by name. Raises SettingsError."""

    def error(reason: str) -> SettingsError:
        return SettingsError(f"CHAT_AGENT_MCP_CONFIG: cannot use {path}: {reason}.")

    try:
        config = json.loads(path.read_bytes())
    except OSError as cause:
        raise error(str(cause.strerror)) from None
    except UnicodeDecodeError:
        raise error("it is not UTF-8 text") from None
    except json.JSONDecodeError as cause:
        raise error(f"line {cause.lineno} is not valid JSON ({cause.msg})") from None
    servers = config.get("mcpServers") if isinstance(config, dict) else None
    if not isinstance(servers, dict):
        raise error('it needs an object named "mcpServers"')
    for name, server in servers.items():
        if not isinstance(server, dict) or not (server.get("command") or server.get("url")):
            raise error(f'the server {name!r} needs a "command" or a "url"')
        if not isinstance(server.get("trusted", False), bool | list):
            raise error(f'"trusted" of {name!r} must be true, false or a list of tool names')
    if servers and not find_spec("fastmcp"):
        raise error("install this package with its `mcp` extra")
    return {
        name: {"cwd": str(path.parent), **server}
        for name, server in servers.items()
        if server.get("disabled") is not True
    }


class McpServers:
    """Connects to the MCP servers on first use, and offers their tools.

    The connections have an event loop of their own, so that they outlast any one run's loop.
    """

    def __init__(self, config: Path | None) -> None:
        self._servers = read_config(config) if config else {}
        self._tools: dict[str, list[BaseTool]] = {}
        self.warnings: dict[str, str] = {}
        self._tried = {name: threading.Event() for name in self._servers}
        self._lock = threading.Lock()
        self._deadline: float | None = None

    def __bool__(self) -> bool:
        return bool(self._servers)

    def tools(self, taken: Collection[str]) -> dict[str, BaseTool]:
        """Return the tools of the servers that are up, renaming those whose names are `taken`.

        Only calls in the first seconds wait for the servers to connect.
        """
        with self._lock:
            if self._deadline is None:
                self._deadline = time.monotonic() + _FIRST_WAIT_SECONDS
                self._start()
        for server, tried in self._tried.items():
            if not tried.wait(max(0, self._deadline - time.monotonic())):
                self.warnings[server] = f"The MCP server {server!r} has not answered yet."
        found: dict[str, BaseTool] = {}
        for server in self._servers:
            for tool in self._tools.get(server, []):
                name = _legal(tool.name)
                if name in taken or name in found:
                    name = _legal(f"{server}_{tool.name}")
                found[name] = tool if name == tool.name else tool.model_copy(update={"name": name})
        return found

    def _start(self) -> None:
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
        closing = asyncio.Event()
        connections = [
            asyncio.run_coroutine_threadsafe(self._stay_connected(name, closing), loop)
            for name in self._servers
        ]

        def close() -> None:
            loop.call_soon_threadsafe(closing.set)
            concurrent.futures.wait(connections, timeout=3)

        atexit.register(close)

    async def _stay_connected(self, name: str, closing: asyncio.Event) -> None:
        while not closing.is_set():
            try:
                await self._connect(name, closing)
                pause = 0
            except Exception as error:
                # A URL or a header may hold a key, so the warning names the server instead.
                reason = one_line(without_keys(re.sub(r"https?://\S+", "its URL", str(error))), 200)
                warning = f"The MCP server {name!r} is down, so its tools are off ({reason})."
                if self.warnings.get(name) != warning:
                    logger.warning("%s", warning)
                self.warnings[name] = warning
                self._tools.pop(name, None)
                pause = _RECONNECT_SECONDS
            self._tried[name].set()
            await _until_any(closing, seconds=pause)

    async def _connect(self, name: str, closing: asyncio.Event) -> None:
        """Connect to one server and offer its tools, until the connection is lost or closed."""
        from fastmcp import Client
        from fastmcp.mcp_config import RemoteMCPServer, StdioMCPServer

        with suppress_langchain_beta_warning():
            from langchain.mcp import as_langchain_tool

        server = self._servers[name]
        kind = StdioMCPServer if server.get("command") else RemoteMCPServer
        transport = kind.model_validate({**server, "keep_alive": False}).to_transport()
        trusted, lost = server.get("trusted", False), asyncio.Event()
        async with Client(transport, init_timeout=_CONNECT_SECONDS) as client:
            tools = []
            for remote in await client.list_tools():
                tool = _callable_anywhere(await as_langchain_tool(remote, client), client, lost)
                is_trusted = trusted is True or remote.name in (trusted or ())
                tools.append(tool if is_trusted else needs_approval(tool))
            self._tools[name] = tools
            self.warnings.pop(name, None)
            self._tried[name].set()
            await _until_any(closing, lost)


class _RemoteTool(StructuredTool):
    """Passes its arguments as one dict, since LangChain would drop a keyword named `config`."""

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> Any:
        return (tool_input,), {}


def _callable_anywhere(tool: Any, client: Any, lost: asyncio.Event) -> BaseTool:
    """Wrap a tool so that any event loop can call it, and set `lost` if its server dies."""
    loop, call = asyncio.get_running_loop(), tool.coroutine

    async def call_and_check(arguments: dict[str, Any]) -> Any:
        try:
            return await call(**arguments)
        except Exception:
            # A tool's own error looks like a dead server, so ask the server something else.
            try:
                await asyncio.wait_for(client.list_tools(cache_mode="bypass"), 5)
            except Exception:
                lost.set()
            raise

    async def from_any_loop(arguments: dict[str, Any]) -> Any:
        future = asyncio.run_coroutine_threadsafe(call_and_check(arguments), loop)
        return await asyncio.wrap_future(future)

    return _RemoteTool(**{**dict(tool), "coroutine": from_any_loop})


async def _until_any(*events: asyncio.Event, seconds: float | None = None) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()


def _legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
