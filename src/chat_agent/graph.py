"""The agent: `create_agent`, and the middleware that make it ours."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore

from chat_agent.context import Context
from chat_agent.memory import MemoryMiddleware
from chat_agent.models.calling import ReliableCall
from chat_agent.models.choice import ModelChoice, Models
from chat_agent.models.regenerate import Regenerate
from chat_agent.settings import Settings
from chat_agent.state import State
from chat_agent.tools.loading import default_tools
from chat_agent.tools.mcp import McpServers
from chat_agent.tools.toolbox import Toolbox

__all__ = ["build_graph", "graph"]


def build_graph(
    *,
    model: BaseChatModel | None = None,
    tools: Sequence[BaseTool | Callable[..., Any]] | None = None,
    checkpointer: BaseCheckpointSaver[Any] | None = None,
    store: BaseStore | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Build the agent from the settings as they are now.

    `model` replaces the configured endpoint. `tools` replaces the calculator, the clock and the
    configured tools. A server brings its own `checkpointer` and `store`.
    """
    settings = Settings.load()
    models = Models(settings, model)
    mcp_config = settings.mcp_config if tools is None else None
    memory = MemoryMiddleware(
        context_tokens=settings.context_tokens, memory=settings.memory, summary_model=models.utility
    )
    if tools is None:
        tools = default_tools(settings.tools, reserved=[tool.name for tool in memory.tools])
    return create_agent(
        models.initial,
        tools,
        system_prompt=settings.system_prompt,
        # Outermost first.
        middleware=[
            Regenerate(),
            Toolbox(McpServers(mcp_config), timeout=settings.tool_timeout),
            ModelChoice(models, settings),
            memory,
            ReliableCall(),
        ],
        state_schema=State,
        context_schema=Context,
        checkpointer=checkpointer,
        store=store,
    )


graph = build_graph()
