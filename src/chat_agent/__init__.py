"""A LangGraph chat agent that never forgets, and whose conversations never break."""
