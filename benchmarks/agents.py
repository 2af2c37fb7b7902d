"""Our agent and the three that it is compared with, in this process, on a scripted endpoint."""

import os
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call
from langchain_core.messages import BaseMessage, trim_messages
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks import text
from chat_agent import settings
from chat_agent.memory.budget import summary_tokens
from chat_agent.server.sqlite.database import Database
from chat_agent.server.sqlite.saver import Saver
from chat_agent.server.sqlite.store import Store
from tests.support import strict
from tests.support.provider import KEY, Provider, _Handler, last_text, say
from tests.support.servers import environment

OURS, TUTORIAL, TRIMMING, SUMMARISER = "chat-agent", "tutorial", "trimming", "summariser"
AGENTS = (OURS, TUTORIAL, TRIMMING, SUMMARISER)


class _TimedHandler(_Handler):
    def do_POST(self):
        started = time.thread_time()
        super().do_POST()
        self.server.provider.spent += time.thread_time() - started


class Endpoint(Provider):
    """Keeps only the last request for a reply, and writes summaries of full length."""

    def __init__(self, budget):
        super().__init__()
        self.budget = budget
        self.request = None
        self.summaries = 0
        self.spent = 0.0
        self._http.RequestHandlerClass = _TimedHandler

    def answer(self, body):
        # Not as strict as its base: the stock summariser sends two user messages in a row.
        said = last_text(body)
        if said.startswith("Update the summary") or "<messages>" in said:
            self.summaries += 1
            return say(text.prose(self.summaries, summary_tokens(self.budget)))
        self.request = body
        return say(text.answer(said[-40:]))

    def agent_cpu(self):
        """A clock of this process's CPU seconds, without the endpoint's own."""
        return time.process_time() - self.spent

    def cpu_ms(self, thread, said):
        """What the agent spends on one turn."""
        started = self.agent_cpu()
        thread.graph.invoke({"messages": [said]}, thread.config, context=thread.context)
        return 1000 * (self.agent_cpu() - started)

    @property
    def prompt(self):
        return "\n".join(map(strict.text_of, self.request["messages"]))

    @property
    def prompt_tokens(self):
        return strict.request_tokens(self.request)


@contextmanager
def running(name, budget):
    """The agent's graph, its endpoint, and the folder that it stores in."""
    with TemporaryDirectory() as temporary, closing(Endpoint(budget)) as endpoint:
        folder = Path(temporary)
        with _ours(endpoint, folder) if name == OURS else _stock(name, endpoint, folder) as graph:
            yield graph, endpoint, folder


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6


@contextmanager
def _ours(endpoint, folder):
    env = environment(**endpoint.env, CHAT_AGENT_CONTEXT_TOKENS=endpoint.budget)
    with (
        patch.dict(os.environ, env, clear=True),
        patch.object(settings, "ENV_FILE", Path(os.devnull)),
        closing(Database(folder)) as database,
    ):
        # Importing it reads the settings, which must not be the developer's own.
        from chat_agent.graph import build_graph

        yield build_graph(checkpointer=Saver(database), store=Store(database))


@contextmanager
def _stock(name, endpoint, folder):
    model = ChatOpenAI(model="test-model", base_url=endpoint.url, api_key=KEY)
    budget = endpoint.budget

    @wrap_model_call
    def last_turns(request, handler):
        kept = trim_messages(
            request.messages, max_tokens=budget, token_counter=_count, start_on="human"
        )
        return handler(request.override(messages=kept))

    summariser = SummarizationMiddleware(
        model, trigger=("tokens", budget), keep=("tokens", budget // 2), token_counter=_count_all
    )
    middleware = {TUTORIAL: [], TRIMMING: [last_turns], SUMMARISER: [summariser]}[name]
    with closing(sqlite3.connect(folder / "stock.sqlite", check_same_thread=False)) as connection:
        yield create_agent(model, middleware=middleware, checkpointer=SqliteSaver(connection))


def _count(message: BaseMessage):
    """As the benchmark counts: by LangChain's own estimate, every Chinese prompt is too long."""
    return 4 + strict.tokens(message.content)


def _count_all(messages):
    return sum(map(_count, messages))
