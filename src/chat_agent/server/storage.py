"""What langgraph.json names. The server runs this file more than once, so it only re-exports."""

from chat_agent.server.hosts.dev.storage import checkpointer, store

__all__ = ["checkpointer", "store"]
