"""A developer's own graphs and auth, as a manifest would name them."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from langgraph_sdk import Auth

from chat_agent.graph import build_graph


def one_after_another(state, *nodes, **options):
    builder = StateGraph(state, **options).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile()


nested = one_after_another(MessagesState, ("assistant", build_graph()))


async def call_model(state):
    model = ChatOpenAI(model="test-model", max_retries=0)
    return {"messages": [await model.ainvoke(state["messages"])]}


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


class Replacing(TypedDict):
    messages: list


async def call_model_and_keep_all(state):
    return {"messages": [*state["messages"], *(await call_model(state))["messages"]]}


async def call_model_for_text(state):
    (reply,) = (await call_model(state))["messages"]
    return {"messages": [{"role": "assistant", "content": reply.text}]}


unnamed = one_after_another(Appending, call_model_for_text)
plain = one_after_another(MessagesState, call_model)
appending = one_after_another(Appending, call_model)
replacing = one_after_another(Replacing, call_model_and_keep_all)


class Lesson(MessagesState):
    level: int


@dataclass
class Course:
    course: str = "none"


def ask_twice(state: Lesson, runtime: Runtime[Course]):
    name = interrupt({"question": "Your name?", "options": ["Li", "Bo"]})
    sure = interrupt("Sure?")
    course = runtime.context.course if runtime.context else "none"
    return {"messages": [("ai", f"{name!r} {sure!r} level={state.get('level')} course={course}")]}


asking = one_after_another(Lesson, ask_twice, context_schema=Course)


async def route(state):
    await ChatOpenAI(model="test-model").ainvoke("Which team?")


def sign(state):
    said = convert_to_messages(state["messages"])[-1].text
    return {"messages": [AIMessage(f"Signed: {said}")]}


routing = one_after_another(MessagesState, route, sign)


def unreachable_source(question, user):
    raise ConnectionError("no answer")


_with_a_broken_source = build_graph(recall_sources=[unreachable_source])
signing = one_after_another(MessagesState, ("assistant", _with_a_broken_source), sign)


class Count(TypedDict):
    count: int


counting = one_after_another(Count, ("add", lambda state: {"count": state["count"] + 1}))

# It has no rule for the store, as many a first auth has none.
auth = Auth()


@auth.authenticate
async def authenticate(headers):
    header = headers.get(b"authorization", b"").decode() or headers.get("authorization", "")
    if not header.startswith("Bearer token-of-"):
        raise Auth.exceptions.HTTPException(401, "Sign in first.")
    return {"identity": header.removeprefix("Bearer token-of-")}


@auth.on.threads
async def only_ones_own(ctx, value):
    mine = {"tenant": ctx.user.identity}
    if ctx.action in ("create", "create_run") and value.get("metadata") is not None:
        value["metadata"].update(mine)
    return mine
