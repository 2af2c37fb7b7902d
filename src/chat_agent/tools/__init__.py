"""Built-in tools, the user's own, MCP, and approval."""

from chat_agent.tools.approval import needs_approval
from chat_agent.tools.calculator import calculator
from chat_agent.tools.clock import clock

__all__ = ["calculator", "clock", "needs_approval"]
