"""`chat_agent.testing`, as a user's own tests use it."""

import time
from pathlib import Path

import httpx
import pytest
from langgraph.checkpoint.memory import InMemorySaver

from chat_agent.graph import build_graph
from chat_agent.testing import ScriptedModel, call, say
from tests.support.servers import HTTP

USER = {"role": "user", "content": "Hi"}
CALL = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


def post(model, body, path="/chat/completions"):
    headers = {"authorization": f"Bearer {model.env['OPENAI_API_KEY']}"}
    return HTTP.post(model.env["OPENAI_BASE_URL"] + path, json=body, headers=headers)


def reply(model, text, **options):
    graph = build_graph(settings=model.settings, **options)
    return graph.invoke({"messages": text})["messages"][-1].text


def test_it_follows_the_script_and_then_echoes(model):
    def greet(name: str) -> str:
        """Greet someone."""
        return f"你好，{name}"

    model.script(call("greet", name="小王"), "Done.")
    assert reply(model, "Greet him", tools=[greet]) == "Done."
    assert "你好，小王" in model.last_prompt
    assert [request["messages"][-1]["role"] for request in model.requests] == ["user", "tool"]
    assert reply(model, "Again") == "You said: Again"


def test_pieces_are_streamed_apart_with_their_pauses(model):
    model.script(say("Hel", 0.05, "lo"))
    graph, started = build_graph(settings=model.settings), time.monotonic()
    chunks = [chunk.text for chunk, _ in graph.stream({"messages": "Hi"}, stream_mode="messages")]
    assert list(filter(None, chunks)) == ["Hel", "lo"]
    assert time.monotonic() - started >= 0.05


def test_summaries_take_nothing_from_the_script(model):
    settings = model.settings.model_copy(update={"context_tokens": 2000})
    graph = build_graph(settings=settings, checkpointer=InMemorySaver())
    model.script(*"abcde")
    for expected in "abcde":
        state = graph.invoke({"messages": "word " * 500}, {"configurable": {"thread_id": "1"}})
        assert state["messages"][-1].text == expected
    assert "SUMMARY" in model.last_prompt
    assert len(model.requests) == 5


def test_the_developers_own_settings_do_not_reach_a_test(model, monkeypatch):
    Path(".env").write_text("CHAT_AGENT_SYSTEM_PROMPT=From the file\n")
    monkeypatch.setenv("CHAT_AGENT_TOOLS", "absent.py")
    assert reply(model, "Hi") == "You said: Hi"
    assert "From the file" not in model.last_prompt


def test_two_models_keep_their_own_scripts(model):
    with ScriptedModel() as other:
        model.script("One")
        other.script("Two")
        assert (reply(other, "Hi"), reply(model, "Hi")) == ("Two", "One")


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([USER, USER], "must alternate"),
        ([{"role": "user", "content": " "}], "blank"),
        ([USER, {"role": "assistant", "tool_calls": [CALL]}, USER], "followed by its result"),
        ([], "only chat requests"),
    ],
)
def test_it_refuses_what_strict_providers_do(model, messages, reason):
    response = post(model, {"messages": messages})
    assert response.status_code == 400
    assert reason in response.json()["error"]["message"]


def test_it_listens_only_inside_its_block():
    model = ScriptedModel()
    with pytest.raises(RuntimeError, match="with ScriptedModel"):
        model.script("Hi")
    with model:
        assert post(model, {"messages": [USER]}).is_success
    assert model.last_prompt == "Hi"
    with pytest.raises(httpx.ConnectError):
        post(model, {"messages": [USER]})


def test_mistakes_in_a_test_are_named(model):
    with pytest.raises(TypeError, match="not list"):
        model.script(["One", "Two"])
    with pytest.raises(AssertionError, match="not been asked"):
        assert model.last_prompt
