"""Files on the dev server, through the client, the SDK and the terminal."""

import base64
from functools import partial
from uuid import uuid4

import pytest

from chat_agent.client import InvalidInput, NotFound
from chat_agent.messages.files import File
from tests.documents.samples import asking, block
from tests.documents.suite import *  # noqa: F403
from tests.documents.suite import FACT
from tests.support.logins import token
from tests.support.servers import HTTP, eventually, run_command

NOTE = ("note.txt", FACT.encode())


@pytest.fixture
def connect(server, model, user):
    return partial(server.client, user)


@pytest.fixture
def own_sdk(sdk):
    return sdk


def test_a_deleted_file_leaves_the_disk(server, client):
    secret = uuid4().hex.encode()
    conversation = client.conversation()
    conversation.send("", files=[("a.txt", secret)])
    assert conversation.title == "a.txt"
    traces = (secret, base64.b64encode(secret))
    assert all(trace in server.stored_bytes() for trace in traces)
    conversation.delete()
    eventually(lambda: not any(trace in server.stored_bytes() for trace in traces))


def test_another_user_gets_neither_the_file_nor_its_text(server, client, model, user):
    mine = client.conversation()
    mine.send("Keep this", files=[NOTE])
    (file,) = mine.history()[0].files
    with server.client(f"not-{user}") as other:
        theirs = other.conversation()
        theirs.send("Where is the fuse?")
        assert "green" not in model.last_prompt
        for conversation in (theirs, other.conversation(id=mine.id)):
            with pytest.raises(NotFound):
                conversation.download(file)


def test_staff_can_download_a_customers_file_and_another_customer_cannot(login_server, model, user):
    mine = login_server.client(api_key=token(user)).conversation()
    mine.send("My receipt", files=[NOTE])
    (file,) = mine.history()[0].files
    staff = login_server.client(api_key=token("clerk", staff=True))
    assert staff.conversation(id=mine.id).download(file) == mine.download(file) == NOTE[1]
    address = f"{login_server.url}/chat/api/threads/{mine.id}/files/{file.id}"
    assert HTTP.get(address, headers={"x-api-key": token(f"not-{user}")}).status_code == 404


def test_a_copy_of_a_thread_keeps_its_files_when_the_original_goes(client, sdk, model):
    original = client.conversation()
    original.send("Keep this", files=[NOTE])
    copy = client.conversation(id=sdk.threads.copy(original.id)["thread_id"])
    original.delete()
    copy.send("Where is the fuse?")
    assert FACT in model.last_prompt and copy.download("note.txt") == NOTE[1]


def test_a_run_that_makes_its_thread_stores_the_file_too(sdk, model):
    given = {"messages": [asking("Where?", block(*NOTE, "text/plain"))]}
    state = sdk.runs.wait(str(uuid4()), "agent", input=given, if_not_exists="create")
    assert FACT in model.last_prompt
    assert "data" not in state["messages"][0]["content"][1]


@pytest.mark.parametrize("stream", [False, True])
def test_openais_client_sends_a_file_and_gets_its_sources(server, model, user, stream):
    model.script("Behind it [1].")
    sent = {"role": "user", "content": [File("note.txt", "text/plain", NOTE[1]).block()]}
    create = server.openai(default_query={"user": user}).chat.completions.create
    got = create(model="chat-agent", messages=[sent], stream=stream)
    (source,) = (list(got)[-1] if stream else got).sources
    assert (source["file"], source["text"]) == ("note.txt", FACT)


def test_a_refused_run_leaves_no_file(server, sdk):
    secret, thread = uuid4().hex.encode(), sdk.threads.create()["thread_id"]
    given = {"messages": [asking("Read", block("a.txt", secret, "text/plain"))]}
    body = {"assistant_id": "agent", "input": given, "context": {"temperature": 9}}
    assert HTTP.post(f"{server.url}/threads/{thread}/runs/wait", json=body).status_code == 422
    eventually(lambda: base64.b64encode(secret) not in server.stored_bytes(), 30)


def test_the_client_names_a_file_that_it_cannot_send(client):
    with pytest.raises(InvalidInput, match=r"gone\.pdf could not be opened: no such file"):
        client.conversation().send("Read", files=["gone.pdf"])
    with pytest.raises(InvalidInput, match=r"big\.txt is over the limit of 20 MB"):
        client.conversation().send("Read", files=[("big.txt", bytes(21 * 2**20))])
    assert client.conversations() == []


def test_the_terminal_attaches_files_and_shows_sources(server, model, user, tmp_path):
    (tmp_path / "my note.txt").write_text(FACT)
    where = {"env": server.env, "cwd": tmp_path}
    model.script("Behind it [1].")
    asked = run_command("ask", "-u", user, "-f", "my note.txt", "Where?", **where)
    assert (asked.stdout, asked.stderr) == ("Behind it [1].\n", "[1] my note.txt, line 1\n")

    model.script("Behind it [1].")
    typed = "/new\n/attach 'my note.txt'\nWhere?\n/source 1\nThanks\n"
    shown = run_command("-u", user, input=typed, **where).stdout
    assert f"[1] my note.txt, line 1\n{FACT}" in shown
    assert model.last_prompt.count(FACT) == 1
