"""/v1 through the real `openai` package, on any server. A module gives it `connect` and `v1`.

`v1()` returns an OpenAI client for the user of `connect()`; on a cluster, on the next process.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.provider import Answer, Refusal, call, call_delta, last_text, say

PIXEL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501


class App:
    """A chat app, which keeps the history itself and sends its last `keeps` messages."""

    def __init__(self, v1, *, stream=False, keeps=1000, system=None, **options):
        self.v1, self.stream, self.keeps, self.options = v1, stream, keeps, options
        self.system = [{"role": "system", "content": system}] if system else []
        self.messages = []

    def say(self, content):
        self.messages.append({"role": "user", "content": content})
        return self.ask()

    def ask(self):
        messages = self.system + self.messages[-self.keeps :]
        options = {"model": "chat-agent", "stream": self.stream, **self.options}
        got = self.v1().chat.completions.create(messages=messages, **options)
        if self.stream:
            text = "".join(chunk.choices[0].delta.content or "" for chunk in got)
        else:
            text = got.choices[0].message.content
        self.messages.append({"role": "assistant", "content": text})
        return text

    def regenerate(self):
        self.messages.pop()
        return self.ask()

    def edit(self, position, text):
        del self.messages[position:]
        return self.say(text)

    @property
    def texts(self):
        return [message["content"] for message in self.messages]


def stored(connect):
    return sorted([m.text for m in c.history()] for c in connect().conversations())


def test_v1_a_trimmed_history_keeps_its_memory_through_regenerating_and_editing(v1, connect, model):
    app = App(v1, stream=True, keeps=3, system="Talk like a pirate.")
    for text in ("My dog is Rex", "two", "three"):
        app.say(text)
    assert "Rex" in model.last_prompt
    assert model.last_prompt.count("pirate") == 1
    model.script("Another answer")
    assert app.regenerate() == "Another answer"
    app.edit(4, "three, reworded")
    assert stored(connect) == [app.texts]

    app.keeps = 1000
    app.edit(2, "two, reworded")
    app.say("four")
    assert stored(connect) == [app.texts]


def test_v1_conversations_that_open_alike_stay_apart(v1, connect, model):
    apps = [App(v1) for _ in range(3)]
    for app in apps:
        app.say("hi")
    with ThreadPoolExecutor() as pool:
        list(pool.map(App.say, apps, ["dog", "cat", "fish"]))
    for app in apps[:2]:
        app.say("thanks")
    assert stored(connect) == sorted(app.texts for app in apps)


def test_v1_a_history_from_elsewhere_is_stored_once_and_examples_join_nothing(v1, connect, model):
    examples = [{"role": "user", "content": "2+2"}, {"role": "assistant", "content": "4"}]
    first, second = App(v1), App(v1)
    first.messages, second.messages = [*examples], [*examples]
    first.say("3+3")
    second.say("4+4")
    first.say("5+5")
    assert stored(connect) == [first.texts, second.texts]


def test_v1_the_header_names_a_conversation_for_every_client(v1, connect, model):
    connect().conversation("作业").send("My dog is Rex")
    app = App(v1, keeps=1, extra_headers={"X-Conversation": "%E4%BD%9C%E4%B8%9A"})
    app.say("go on")
    app.say("go on")
    assert "Rex" in model.last_prompt

    # This client never saw the turn that follows, so its next message is not an edit of it.
    connect().conversation("作业").send("said in the terminal")
    app.keeps, app.options = (
        1000,
        {"extra_headers": {"X-Conversation": connect().conversations()[0].id}},
    )
    app.say("last")
    [texts] = stored(connect)
    assert texts[::2] == ["My dog is Rex", "go on", "go on", "said in the terminal", "last"]


def test_v1_approvals_and_questions_are_answered_in_words(v1, connect, model):
    app = App(v1, stream=True)
    model.script(
        Answer([{"content": "Let me pay."}, call_delta("pay", {"amount": 5})], "tool_calls"),
        lambda body: last_text(body),
        "Paid, as I said.",
        call("asks"),
        lambda body: f"You chose {last_text(body)}",
    )
    assert 'Let me pay.\n\npay({"amount": 5})\n\n[Waiting for your approval' in app.say("pay 5")
    assert app.say("Yes.") == "Paid 5."
    assert app.regenerate() == "Paid, as I said."
    assert app.say("ask me").startswith("Sure?")
    assert app.say("blue") == "You chose blue"
    app.say("bye")
    [texts] = stored(connect)
    assert texts[:5] == ["pay 5", "Let me pay.", "Paid 5.", "Paid, as I said.", "ask me"]
    assert texts[-3:] == ["You chose blue", "bye", "You said: bye"]


def test_v1_a_failed_request_can_be_sent_again(v1, connect, model):
    app = App(v1, stream=True)
    for text in ("one", "two"):
        model.script(Refusal(402))
        with pytest.raises(openai.InternalServerError, match="out of credit") as raised:
            app.say(text)
        assert raised.value.code == "run_failed"
        app.ask()
    assert stored(connect) == [app.texts]
    assert len(model.requests) == 4


def test_v1_a_stream_that_restarts_or_is_abandoned_stays_in_its_conversation(v1, connect, model):
    app, release = App(v1, stream=True), threading.Event()
    model.script(say("False start", drop=True), "Good one", say("Half", release, " and more"))
    assert app.say("one") == "False start\n\n[The reply starts again.]\n\nGood one"

    app.messages.append({"role": "user", "content": "two"})
    with v1().chat.completions.create(model="x", messages=app.messages, stream=True) as stream:
        assert next(stream).choices[0].delta.content == "Half"
    app.ask()
    release.set()
    app.say("three")
    assert stored(connect) == [["one", "Good one", *app.texts[2:]]]


def test_v1_requests_for_a_title_leave_nothing(v1, connect, model):
    app = App(v1)
    app.say("hi")
    asked = "Please generate a four to five word title summarizing our conversation."
    create = v1().chat.completions.create
    create(model="chat-agent", messages=[*app.messages, {"role": "user", "content": asked}])
    assert "You said: hi" in model.last_prompt
    App(v1, stream=True, model="chat-agent-unsaved").say("Tag this")
    assert stored(connect) == [app.texts]


def test_v1_takes_what_real_clients_send(v1, connect, model):
    assert next(iter(v1().models.list())).id == v1().models.retrieve("chat-agent").id
    picture = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    tools = [{"type": "function", "function": {"name": "theirs", "parameters": {}}}]
    model.script(say({"reasoning_content": "Hm"}, "A pixel", finish="length"))
    stream = v1().chat.completions.create(
        model="gpt-4o",
        messages=[{"role": "user", "content": picture}],
        stream=True,
        stream_options={"include_usage": True},
        temperature=0.5,
        n=1,
        tools=tools,
    )
    chunks = list(stream)
    assert stream.response.headers["x-ignored"] == "tools"
    assert chunks[0].choices[0].delta.reasoning_content == "Hm"
    assert chunks[-2].choices[0].finish_reason == "length"
    assert chunks[-1].usage.completion_tokens == 5
    assert (model.last[-1]["content"], model.requests[-1]["temperature"]) == (picture, 0.5)
    assert "theirs" not in str(model.requests[-1])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"n": 2}, "n must be 1"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"temperature": 9}, "temperature"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": " "}]}, "empty"),
        ({"messages": [{"role": "tool", "content": "x", "tool_call_id": "a"}]}, "the user's"),
    ],
)
def test_v1_refuses_in_openais_shape(v1, connect, body, words):
    request = {"model": "chat-agent", "messages": [{"role": "user", "content": "hi"}], **body}
    with pytest.raises(openai.BadRequestError) as raised:
        v1().chat.completions.create(**request)
    assert words in raised.value.body["message"]
    assert raised.value.type == "invalid_request_error"
    assert stored(connect) == []
