"""Chooses the scripted answer to each request, and keeps the requests.

`ScriptedModel` is its public face. The other attributes let our tests imitate faulty providers.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from chat_agent.testing import strict
from chat_agent.testing.answers import Answer, Json, Refusal, say
from chat_agent.testing.wire import KEY, Server

Reply = str | Answer | Refusal
# A function is given the request's body.
Scripted = Reply | Callable[[Json], Reply]

# The agent's own requests for a summary and for a title start with these words.
_UTILITY_PROMPTS = ("Update the summary", "Give this conversation")


def last_text(body: Json) -> str:
    """The text of a request's last message."""
    return strict.text_of(body["messages"][-1])


def echo(body: Json) -> Answer:
    """Answer with the end of the last message."""
    return say("You said: ", last_text(body)[-60:].rpartition("\n")[2])


def _title_or_summary(body: Json) -> Answer:
    return say("A title" if "title" in last_text(body)[:40] else "SUMMARY")


class Provider:
    """An OpenAI-compatible endpoint on loopback, which listens until it is closed.

    Attributes:
        requests: The bodies of the requests for a reply.
        utility_requests: The bodies of the requests for a summary or a title.
        violations: The rules of `strict` that requests have broken.
        default: What answers when the script has run out.
        utility: What answers the requests for a summary or a title, which never use the script.
        rule: Sees each request first, and may refuse it.
        pages: What GET requests are answered with, by path.
        streams: Whether a request for a stream gets one.
        usage_scale: The factor by which the reported prompt tokens differ from `strict`'s count.
        records: Whether requests are kept.
    """

    def __init__(self) -> None:
        self._http = Server(self)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.reset()
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self) -> None:
        """Forget the script and the requests, and behave as a new provider does."""
        self._script: deque[Scripted] = deque()
        self.requests: list[Json] = []
        self.utility_requests: list[Json] = []
        self.violations: list[str] = []
        self.default: Scripted = echo
        self.utility: Scripted = _title_or_summary
        self.rule: Callable[[Json], Refusal | None] = lambda body: None
        self.pages: dict[str, Json] = {"/v1/models": {"data": [{"id": "test-model"}]}}
        self.streams = True
        self.usage_scale = 1.0
        self.records = True

    def script(self, *answers: Scripted) -> None:
        """Queue answers, one for each of the next requests."""
        self._script.extend(answers)

    def close(self) -> None:
        """Stop listening."""
        self._http.shutdown()
        self._http.server_close()

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that name this endpoint."""
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    @property
    def last(self) -> list[Json]:
        """The messages of the latest request for a reply."""
        if not self.requests:
            raise AssertionError("The scripted model has not been asked for a reply.")
        return list(self.requests[-1]["messages"])

    @property
    def last_prompt(self) -> str:
        """The text of those messages, each on a new line."""
        return "\n".join(map(strict.text_of, self.last))

    def answer(self, body: Json) -> Answer | Refusal:
        """Record a request, and choose its answer."""
        is_utility = last_text(body).startswith(_UTILITY_PROMPTS)
        if self.records:
            (self.utility_requests if is_utility else self.requests).append(body)
        if problem := strict.violation(body["messages"]):
            self.violations.append(problem)
            return Refusal(400, problem)
        if refusal := self.rule(body):
            return refusal
        scripted = self.utility if is_utility else self._next()
        reply = scripted(body) if callable(scripted) else scripted
        return say(reply) if isinstance(reply, str) else reply

    def _next(self) -> Scripted:
        with suppress(IndexError):
            return self._script.popleft()
        return self.default
