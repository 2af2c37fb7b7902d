"""`ScriptedModel`: the part of the scripted provider that users' tests may rely on."""

from typing import Any, Self

from chat_agent.settings import Settings
from chat_agent.testing.answers import Answer
from chat_agent.testing.provider import Provider


class ScriptedModel:
    """A model that answers from a script, as an OpenAI-compatible server on loopback.

    It listens inside a `with` block. As strict providers do, it answers 400 to a request with
    roles out of order, a blank message, or a tool call that lacks its result.
    """

    def __init__(self) -> None:
        self._started: Provider | None = None

    def __enter__(self) -> Self:
        self._started = Provider()
        return self

    def __exit__(self, *exception: object) -> None:
        self._provider.close()

    def script(self, *answers: str | Answer) -> None:
        """Queue answers, one for each of the next requests.

        When none is left, the model says "You said: " and the end of the last message. The agent's
        own requests for summaries and titles get fixed answers, and take none from the script.

        Args:
            answers: Each is the text of a reply, or what `say` or `call` returned.
        """
        for answer in answers:
            if not isinstance(answer, str | Answer):
                raise TypeError(f"Script text, say(...) or call(...), not {type(answer).__name__}.")
        self._provider.script(*answers)

    @property
    def requests(self) -> list[dict[str, Any]]:
        """The JSON bodies of the requests so far, without those for summaries and titles."""
        return list(self._provider.requests)

    @property
    def last_prompt(self) -> str:
        """The text of all the messages in the latest of `requests`, each on a new line."""
        return self._provider.last_prompt

    @property
    def settings(self) -> Settings:
        """Settings for `build_graph`: this model, and the defaults for everything else.

        They ignore `.env` and the environment, so that a test does the same on every machine.
        """
        return Settings.model_validate(self.env)

    @property
    def env(self) -> dict[str, str]:
        """`OPENAI_BASE_URL` and `OPENAI_API_KEY`, to add to the environment of another process."""
        return self._provider.env

    @property
    def _provider(self) -> Provider:
        if self._started is None:
            raise RuntimeError("Start the model first: `with ScriptedModel() as model:`.")
        return self._started
