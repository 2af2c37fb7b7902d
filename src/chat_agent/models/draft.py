"""Keeping track of one reply across every attempt at it."""

from contextvars import ContextVar
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk

from chat_agent.models.quirks import ATTACHMENT_GUESSES


class Draft:
    """Remembers the text already streamed to the client, and the quirks being tried."""

    def __init__(self, known_quirks: set[str]) -> None:
        self.id = str(uuid4())
        # The latest attempt is kept whole, since LangChain may merge the chunks of all attempts.
        self.reply: AIMessage | None = None
        self.quirks = set(known_quirks)
        self._known_quirks = known_quirks
        self._reasoning = ""
        self._answer = ""

    def keep_quirks(self) -> None:
        """Remember the tried quirks for later calls. Call this only once the model has answered."""
        self._known_quirks.discard("thinks_first")
        # Guesses about attachments are not kept, because the next attachment may be fine.
        self._known_quirks.update(self.quirks - {*ATTACHMENT_GUESSES})

    def advance(self, reasoning: str, answer: str, *, finished: bool) -> AIMessageChunk | None:
        """Return the chunk that brings a client up to this text, or None if nothing is new.

        A retry that repeats the shown text goes on from its end. One that differs gets a new id.
        """
        catching_up = not finished and self._answer.startswith(answer)
        if not catching_up and not answer.startswith(self._answer):
            self.id, self._reasoning, self._answer = str(uuid4()), "", ""
        more_answer = answer[len(self._answer) :]
        goes_on = reasoning.startswith(self._reasoning)
        more_reasoning = reasoning[len(self._reasoning) :] if goes_on else ""
        self._answer += more_answer
        self._reasoning += more_reasoning
        if not (more_answer or more_reasoning or finished):
            return None
        extras = {"reasoning_content": more_reasoning} if more_reasoning else {}
        return AIMessageChunk(content=more_answer, id=self.id, additional_kwargs=extras)


# The draft is not passed as an argument, because those are copied into traces and request bodies.
current_draft: ContextVar[Draft | None] = ContextVar("draft", default=None)
