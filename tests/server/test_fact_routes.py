"""Changing a fact only while it is as the caller saw it, and undoing its forgetting."""

from uuid import uuid4

import pytest

from chat_agent.client import ChatClient
from tests.support.provider import call


@pytest.fixture
def user():
    return uuid4().hex


@pytest.fixture
def client(server, user):
    with ChatClient(server.url, user=user, memory="user") as client:
        yield client


@pytest.fixture
def route(sdk, user):
    def route(method, path="facts", body=None, **query):
        params = {"user": user, **query}
        response = sdk.http.client.request(method, f"/chat/api/{path}", json=body, params=params)
        return response.status_code, response.json()

    return route


def test_a_reused_topic_is_neither_forgotten_nor_edited(client, route):
    topic = client.remember("vegan").topic
    client.forget(topic)
    assert client.remember("My cat is vegan").topic == topic
    for status, body in (
        route("DELETE", topic=topic, expected="vegan"),
        route("DELETE", topic="vegan", expected="My cat is vegan"),
        route("PUT", body={"topic": topic, "text": "vegetarian", "expected": "vegan"}),
        route("PUT", body={"topic": "gone", "text": "vegetarian", "expected": "vegan"}),
    ):
        assert (status, body["code"]) == (409, "fact_changed")
    assert [fact.text for fact in client.facts()] == ["My cat is vegan"]

    route("PUT", body={"topic": topic, "text": "My cat is 3", "expected": "My cat is vegan"})
    assert route("DELETE", topic=topic, expected="My cat is 3")[0] == 200
    assert client.facts() == []


def test_undo_brings_back_the_fact_and_what_it_hid(client, route, model):
    def recalls():
        probe = client.conversation()
        probe.send("Where is my home?")
        probe.delete()
        return "Your home is Porto." in model.last_prompt

    model.script(call("remember", topic="city", fact="Lives in Porto"), "Your home is Porto.")
    client.conversation("a").send("I live in Porto")
    before = route("GET")
    _, forgotten = route("DELETE", topic="city")
    assert not recalls()
    for _ in range(2):
        assert route("PUT", "facts/restored", forgotten)[0] == 200
    assert route("GET") == before
    assert recalls()


def test_undo_replaces_no_other_fact(client, route):
    client.remember("vegan")
    client.remember("Porto", topic="city")
    numbered, named = (route("DELETE", topic=fact.topic)[1] for fact in client.facts())
    client.remember("I cycle")
    client.remember("Lisbon", topic="city")
    assert [route("PUT", "facts/restored", fact)[0] for fact in (numbered, named)] == [200, 409]
    assert [fact.text for fact in client.facts()] == ["vegan", "I cycle", "Lisbon"]
