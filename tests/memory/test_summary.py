import pytest
from langchain_core.messages import HumanMessage, RemoveMessage

from tests.memory.talk import filler, small_talk, turn
from tests.support import strict
from tests.support.provider import Refusal, last_text


@pytest.fixture
def thread(start, model):
    """A thread that has outgrown its prompt. Its summary knows the secret if it was told."""
    model.utility = lambda body: "SUMMARY: " + ("zebra" if "zebra" in last_text(body) else "none")
    thread = start(CHAT_AGENT_CONTEXT_TOKENS=4000, CHAT_AGENT_UTILITY_MODEL="small")
    thread.load([*turn("The secret is zebra."), *small_talk(70)])
    return thread


def test_the_utility_model_writes_it_unseen_and_in_batches(thread, model):
    for number in range(5):
        thread.send(f"question {number}")
        assert "SUMMARY: zebra" in model.last[0]["content"]
        assert "SUMMARY" not in thread.streamed_text

    assert [request["model"] for request in model.utility_requests] == ["small"]
    assert "language that the user writes in" in last_text(model.utility_requests[0])


def test_it_rolls(thread, model):
    thread.send("hi")
    thread.load(small_talk(70, seed=100))
    thread.send("hi")
    assert "SUMMARY: zebra" in last_text(model.utility_requests[1])
    assert "The secret" not in last_text(model.utility_requests[1])


@pytest.mark.parametrize("failure", [Refusal(500), ""])
def test_if_it_fails_the_turn_is_answered_and_it_is_not_tried_for_ever(thread, model, failure):
    model.utility = failure
    for _ in range(4):
        assert thread.send("hi").text == "You said: hi"
    assert len(model.utility_requests) == 2


def test_8000_messages_at_once_cost_one_call(start, model):
    thread = start(CHAT_AGENT_CONTEXT_TOKENS=4000)
    thread.send(*small_talk(4000), "hi")
    thread.send("again")
    (request,) = model.utility_requests
    assert strict.request_tokens(request) <= 4000


def test_a_summary_that_runs_long_is_cut(thread, model):
    model.utility = filler(0, 5000)
    thread.send("hi")
    assert strict.request_tokens(model.requests[-1]) <= 4000


@pytest.mark.parametrize("change", [lambda id: HumanMessage("Nothing.", id=id), RemoveMessage])
def test_after_an_edit_or_a_removal_it_does_not_know_the_old_text(thread, model, change):
    thread.send("hi")
    thread.send(change(thread.messages[0].id), "what is the secret?")
    assert "SUMMARY: none" in model.last_prompt
    assert "zebra" not in model.last_prompt


def test_a_fork_does_not_know_the_other_branch(start, model):
    model.utility = lambda body: "zebra" if "zebra" in last_text(body) else "none"
    thread = start(CHAT_AGENT_CONTEXT_TOKENS=4000)
    thread.send("hello")
    fork = thread.state.config
    thread.send(*turn("The secret is zebra."), *small_talk(70), "hi")
    assert "zebra" in model.last[0]["content"]

    thread.config = fork
    thread.send(*small_talk(71), "what is the secret?")
    assert "zebra" not in model.last_prompt
