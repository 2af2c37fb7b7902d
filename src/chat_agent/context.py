"""A run's options, and who the user is."""

from typing import Any, Literal

from langgraph.config import get_config
from pydantic import BaseModel, Field, model_validator

from chat_agent.common.users import LOCAL_USER, OPEN_IDENTITY, OWNER

__all__ = ["Context", "current_user"]


class Context(BaseModel):
    """Options for one run. Whatever is left empty comes from the server's settings."""

    model: str | None = Field(default=None, description="The model's name at the endpoint.")
    system_prompt: str | None = Field(
        default=None,
        description="Instructions that follow the server's own.",
        json_schema_extra={"langgraph_type": "prompt", "langgraph_nodes": ["model"]},
    )
    temperature: float | None = Field(default=None, ge=0, le=2)
    user_id: str | None = Field(
        default=None, description="Who is talking. Ignored when the server has keys."
    )
    memory: Literal["thread", "user"] | None = Field(
        default=None, description="'user' shares memory among the user's conversations."
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, values: Any) -> Any:
        # A cleared field in Studio's form arrives as "".
        return {k: v for k, v in values.items() if v != ""} if isinstance(values, dict) else values


def option(runtime: Any, name: str) -> Any:
    """One option from whatever the agent has as its context, which may be nothing."""
    context = runtime.context
    return context.get(name) if isinstance(context, dict) else getattr(context, name, None)


def current_user(runtime: Any) -> str:
    """The user's id, from a tool's or a middleware's runtime. The local user's id is ""."""
    signed_in = runtime.server_info and runtime.server_info.user
    if signed_in and signed_in.identity != OPEN_IDENTITY:
        return str(signed_in.identity)
    owner = get_config().get("metadata", {}).get(OWNER)
    return str(option(runtime, "user_id") or owner or LOCAL_USER)


def current_thread() -> str | None:
    """The id of the thread that this run is saved in, if it is saved."""
    configurable = get_config()["configurable"]
    # A server gives a run without a thread an id too, but no checkpointer.
    if configurable.get("__pregel_checkpointer") is None:
        return None
    return str(configurable["thread_id"])
