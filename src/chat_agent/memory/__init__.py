"""Any length of conversation within a fixed prompt. Works in anyone's `create_agent`."""

from chat_agent.memory.middleware import MemoryMiddleware

__all__ = ["MemoryMiddleware"]
