"""A scripted model, for testing an agent with no key and no network."""

from chat_agent.testing.answers import call, say
from chat_agent.testing.model import ScriptedModel

__all__ = ["ScriptedModel", "call", "say"]
