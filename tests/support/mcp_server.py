"""A real MCP server: over stdio, or over HTTP on the port given."""

import os
import sys

from mcp.server.mcpserver import MCPServer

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


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
