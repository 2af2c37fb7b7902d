"""Answering from files: those attached to a conversation, and the agent's own folders."""
