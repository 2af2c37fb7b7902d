"""The rules and the token count of the scripted endpoint, for tests that apply them directly."""

from chat_agent.testing.strict import request_tokens, text_of, tokens, violation

__all__ = ["request_tokens", "text_of", "tokens", "violation"]
