"""Fits a conversation of any length into a fixed prompt, in any `create_agent`."""

from chat_agent.memory.middleware import MemoryMiddleware

__all__ = ["MemoryMiddleware"]
