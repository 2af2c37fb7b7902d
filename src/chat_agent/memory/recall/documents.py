"""How the documents middleware, further out, hands memory its sources for one prompt."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AnyMessage

from chat_agent.memory.budget import RecentTurns
from chat_agent.memory.prompt import Parts
from chat_agent.memory.recall.meaning import Meaning
from chat_agent.memory.recall.passages import PassageSource

_KEY = "chat_agent_documents"


class Documents(Protocol):
    """Documents for one model call. Memory calls these in order, and again for a shorter prompt."""

    def sources(self, meaning: Meaning, recent: RecentTurns) -> list[PassageSource]:
        """Offer the passages that the recent turns do not already hold."""

    def complete(self, parts: Parts, meaning: Meaning) -> None:
        """Add to the ranked passages, and put them in the form in which they are quoted."""

    def sending(self, prompt: Sequence[AnyMessage]) -> None:
        """Be told of the prompt that the model is about to get."""


def with_documents(request: ModelRequest[Any], documents: Documents) -> ModelRequest[Any]:
    """Attach documents to the request. They are on a copy of the state, so are never stored."""
    return request.override(state=cast(Any, {**request.state, _KEY: documents}))


def documents_of(request: ModelRequest[Any]) -> Documents | None:
    """Return the request's documents, if it has any."""
    return cast(Documents | None, request.state.get(_KEY))
