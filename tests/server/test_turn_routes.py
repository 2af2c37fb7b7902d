"""A turn's rules as the bare SDK gets them: through the standard routes, and through ours."""

import threading

import pytest
from langgraph_sdk.errors import APIStatusError

from tests.server.test_threads import ask, texts
from tests.support.provider import Refusal, calls, say
from tests.support.servers import eventually


@pytest.fixture
def thread(sdk):
    return sdk.threads.create()["thread_id"]


def turn(sdk, thread, action, **body):
    parts = sdk.http.stream(f"/chat/api/threads/{thread}/{action}", "POST", json=body)
    return [(part.event, part.data) for part in parts]


def test_retry_edit_and_undo(sdk, thread, model):
    first = ask(sdk, thread, "one")[0]["id"]
    ask(sdk, thread, "two")
    model.script(say("Ag", "ain"))
    events = turn(sdk, thread, "retry")
    assert [data["text"] for name, data in events if name == "text"] == ["Ag", "ain"]
    assert (events[0][0], events[-1][1]["reply"]["text"]) == ("start", "Again")
    assert texts(sdk, thread)[2:] == ["two", "Again"]

    with pytest.raises(APIStatusError, match="changed elsewhere"):
        turn(sdk, thread, "edit", message=first, text="uno", last=first)
    turn(sdk, thread, "edit", message=first, text="uno")
    assert texts(sdk, thread) == ["uno", "You said: uno"]
    sdk.http.post(f"/chat/api/threads/{thread}/undo", json={})
    assert texts(sdk, thread) == ["one", "You said: one", "two", "Again"]


def test_stop_ends_every_run_and_keeps_their_words(sdk, thread, model):
    model.script(say("Half", release := threading.Event()))
    sdk.runs.create(thread, "agent", input={"messages": ["first"]})
    eventually(lambda: model.requests)
    sdk.runs.create(thread, "agent", input={"messages": ["queued"]}, multitask_strategy="enqueue")
    sdk.http.post(f"/chat/api/threads/{thread}/stop", json={})
    release.set()
    assert texts(sdk, thread) == ["first", "queued"]
    assert len(model.requests) == 1


@pytest.mark.parametrize("way", ["cancel", "take over"])
def test_finished_results_outlive_a_cancel_during_parallel_tools(sdk, thread, model, way):
    model.script(calls(("calculator", {"expression": "6*7"}), ("slow", {"seconds": 600})))
    run = sdk.runs.create(thread, "agent", input={"messages": ["both"]})
    eventually(lambda: model.requests and "42" in texts(sdk, thread))
    if way == "cancel":
        sdk.runs.cancel(thread, run["run_id"], wait=True)
    ask(sdk, thread, "well?", multitask_strategy="interrupt")
    assert texts(sdk, thread) == ["both", "", "42", "well?", "You said: well?"]


def test_a_name_that_is_taken_gets_a_number(sdk, client, user):
    def create(name):
        return sdk.threads.create(metadata={"owner": user, "name": name})

    assert [create("notes")["metadata"]["name"] for _ in range(2)] == ["notes", "notes (2)"]
    other = create("other")["thread_id"]
    assert sdk.threads.update(other, metadata={"name": "notes"})["metadata"]["name"] == "notes (3)"
    sdk.threads.update(other, metadata={"colour": "red"})
    sdk.threads.copy(client.conversations()[-1].id)
    assert sorted(c.name for c in client.conversations()) == [
        *("notes", "notes (2)", "notes (3)", "notes (4)")
    ]


def test_a_title_that_failed_is_written_after_a_later_turn(client, model):
    model.utility = Refusal(402)
    conversation = client.conversation()
    conversation.send("Plan a trip")
    eventually(lambda: model.utility_requests)
    model.utility = say("A trip")
    eventually(lambda: conversation.send("more") and client.conversations()[0].title == "A trip")


@pytest.mark.parametrize("body", [{}, {"text": 5}, {"text": "hi", "state": []}, {"text": " "}])
def test_a_bad_body_is_refused_in_one_sentence(sdk, body):
    with pytest.raises(APIStatusError, match=r"^[^\n\[]+\.$") as raised:
        sdk.http.post("/chat/api/send", json=body)
    assert raised.value.status_code in (400, 422)
