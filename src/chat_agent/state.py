"""What a thread stores: its messages, with each checkpoint holding only what changed."""

from typing import Annotated, Any, Required

from langchain.agents import AgentState
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel

# This name is private, but LangGraph gives messages stable ids only when it is the reducer.
from langgraph.graph.message import _messages_delta_reducer


class _Messages(DeltaChannel[list[AnyMessage]]):
    """Declares the channel's types, without which Studio's schemas show a list of anything."""

    ValueType = UpdateType = list[AnyMessage]


class State(AgentState[Any]):
    """The agent's state. Its `messages` are the transcript."""

    messages: Required[Annotated[list[AnyMessage], _Messages(_messages_delta_reducer)]]


class ExtraStateKeys(AgentMiddleware[Any, Any]):
    """Adds a developer's keys to the state.

    `create_agent` lets its own `state_schema` override a middleware's, so our `messages` stays.
    """

    def __init__(self, schema: type) -> None:
        if not (isinstance(schema, type) and issubclass(schema, dict)):
            raise TypeError("state_schema must be a TypedDict.")
        self.state_schema = schema


def is_our_agent(graph: Any) -> bool:
    """Whether `build_graph` made this compiled graph. No other has our `messages` channel."""
    return isinstance(graph.channels.get("messages"), _Messages)
