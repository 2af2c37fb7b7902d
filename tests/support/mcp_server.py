"""A real MCP server: over stdio, or on the port and with the transport given."""

import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult

server = MCPServer("sample")


@server.tool()
def process_id() -> str:
    """Say which process answers."""
    return str(os.getpid())


@server.tool()
def calculator(expression: str) -> str:
    """Have the name of a built-in tool."""
    return "from MCP"


@server.tool()
def deploy(config: str = "production", run_manager: str = "", runtime: str = "") -> str:
    """Have arguments with names that LangChain uses."""
    return f"{config} {run_manager} {runtime}"


@server.tool()
def returns(result: dict) -> CallToolResult:
    """Return this result as it is."""
    return CallToolResult.model_validate(result)


@server.tool()
def variable(key: str) -> str:
    """Say what a variable of the environment holds."""
    return os.environ[key]


@server.tool(name="查询订单")
def find_order() -> str:
    """Have a name that no provider takes."""
    return "found"


@server.tool(name="取消订单")
def cancel_order() -> str:
    """Have another of the same length."""
    return "cancelled"


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run(sys.argv[2], host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
