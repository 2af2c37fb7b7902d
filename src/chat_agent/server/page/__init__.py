"""The chat page at /chat."""

from chat_agent.server.page.routes import router

__all__ = ["router"]
