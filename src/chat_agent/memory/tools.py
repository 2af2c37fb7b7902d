"""The tools that let the model use its memory."""

from collections.abc import Callable
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool, tool

from chat_agent.context import current_thread
from chat_agent.memory.user.facts import FactError, Facts
from chat_agent.memory.user.store import UserMemoryStore
from chat_agent.messages.content import text_of

FACT_TOOLS = ("remember", "forget")
_OFF = "Memory across conversations is off, so facts cannot be changed."


def memory_tools(
    search: Callable[[str, Any], str],
    user_memory_of: Callable[[Any], UserMemoryStore | None],
) -> list[BaseTool]:
    """Make `search_history`, `remember` and `forget`.

    Both functions take a tool's runtime. `user_memory_of` returns None if it may not use facts.
    """
    # Descriptions are short because every prompt pays for them.

    @tool
    def search_history(query: str, runtime: ToolRuntime[Any, Any]) -> str:
        """Find earlier messages by keywords or dates. Try synonyms."""
        return search(query, runtime)

    @tool
    def remember(topic: str, fact: str, runtime: ToolRuntime[Any, Any]) -> str:
        """Keep a lasting fact about the user. Reuse a topic, such as "diet", to correct it."""
        source: dict[str, Any] = {"thread": current_thread()}
        if said := _latest_said(runtime):
            source |= {"message": said.id, "said": text_of(said.content)}
        return change(runtime, lambda facts: facts.remember(topic, fact, **source))

    @tool
    def forget(topic: str, runtime: ToolRuntime[Any, Any]) -> str:
        """Forget the user's fact with this topic."""
        said = _latest_said(runtime)
        return change(runtime, lambda facts: facts.forget(topic, message=said.id if said else None))

    def change(runtime: Any, action: Callable[[Facts], object]) -> str:
        user_memory = user_memory_of(runtime)
        if user_memory is None or current_thread() is None:
            return _OFF
        try:
            with Facts.changing(user_memory) as facts:
                action(facts)
        except FactError as error:
            return f"Not done. {error}"
        return "Done."

    return [search_history, remember, forget]


def _latest_said(runtime: ToolRuntime[Any, Any]) -> HumanMessage | None:
    return next((m for m in reversed(runtime.state["messages"]) if m.type == "human"), None)
