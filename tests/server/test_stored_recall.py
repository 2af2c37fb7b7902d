"""Recall by meaning under real servers: the dev server's SQLite, and Aegra's Postgres."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from chat_agent.client import ChatClient
from tests.server.access import key_of, keys
from tests.support.aegra import Cluster
from tests.support.embeddings import EmbeddingEndpoint
from tests.support.servers import BIN, HTTP, Serve, eventually

pytestmark = pytest.mark.slow

ALLERGY = "I'm allergic to peanuts"


@pytest.mark.parametrize("host", ["dev", "aegra"])
def test_an_import_is_embedded_once_recalled_after_a_restart_and_erased(host, model, tmp_path):
    said = [ALLERGY, *(f"Train {number} is late" for number in range(59))]
    chat = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    (tmp_path / "chat.json").write_text(json.dumps(chat))
    key = key_of("ann")
    with ExitStack() as stack:
        endpoint = stack.enter_context(EmbeddingEndpoint())
        settings = {**model.env, **endpoint.env, "CHAT_AGENT_API_KEYS": keys(["ann"])}
        if host == "dev":
            first = second = stack.enter_context(Serve(tmp_path / "dev", **settings))
        else:
            cluster = stack.enter_context(Cluster(tmp_path / "aegra", **settings))
            first, second = cluster.servers

        def command(*arguments):
            env = {**first.env, "CHAT_AGENT_API_KEY": key}
            run = [BIN / "chat-agent", *arguments]
            return subprocess.run(run, env=env, cwd=tmp_path, capture_output=True, text=True).stdout

        def waiting():
            return HTTP.get(f"{second.url}/chat/api/recall", headers={"x-api-key": key}).json()

        endpoint.status = 503
        command("--memory", "user", "import", "chat.json")
        assert waiting() == {"waiting": 60}
        assert "FAIL  recall   goes by words alone" in command("doctor")
        with ChatClient(second.url, api_key=key, memory="user") as client:
            conversation = client.conversation("early")
            conversation.send("Which train?")
            assert "is late" in model.last_prompt
            assert "words alone" in conversation.why().recall_note
        endpoint.status = 200
        eventually(lambda: waiting() == {"waiting": 0})

        if host == "dev":
            first.restart()
        with ChatClient(first.url, api_key=key, memory="user") as client:
            conversation = client.conversation("later")
            conversation.send("Suggest a snack")
            assert ALLERGY in model.last_prompt
            assert not conversation.why().recall_note
            assert sorted(text for text in endpoint.texts if text in said) == sorted(said)
            assert "goes by words and meaning" in command("doctor")

            if host == "aegra":
                cluster.sql("DROP SCHEMA chat_agent CASCADE")
                for name in ("rebuilding", "rebuilt"):
                    client.conversation(name).send("Is train 37 late?")
                assert "Train 37 is late" in model.last_prompt
            client.erase()

        if host == "dev":
            eventually(lambda: b"peanuts" not in first.stored_bytes())
        else:
            cluster.sql(
                "DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM chat_agent.recall_passages); END $$"
            )
