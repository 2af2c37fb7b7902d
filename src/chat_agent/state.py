"""What a thread stores: its messages, as deltas."""

from typing import Annotated, Any, Required

from langchain.agents import AgentState
from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel

# Private, but LangGraph gives messages stable ids only for this very function.
from langgraph.graph.message import _messages_delta_reducer


class _Messages(DeltaChannel[list[AnyMessage]]):
    """Without these types, the schemas that Studio reads show a list of anything."""

    ValueType = UpdateType = list[AnyMessage]


class State(AgentState[Any]):
    messages: Required[Annotated[list[AnyMessage], _Messages(_messages_delta_reducer)]]
