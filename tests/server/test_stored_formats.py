"""What each release stored still opens whole. Add a fixture for a new format; change none."""

import gzip
import json

from chat_agent.server.sqlite.database import FILENAME, FORMAT
from tests.conftest import SAMPLE_TOOLS
from tests.support.servers import ROOT, DevServer

FIXTURES = ROOT / "tests/fixtures"


def test_every_format_has_a_fixture():
    assert len(list(FIXTURES.glob("format-*.sqlite.gz"))) == FORMAT


def test_format_1_opens_whole(model, tmp_path):
    settings = {"CHAT_AGENT_TOOLS": SAMPLE_TOOLS, "PAYMENTS": tmp_path / "payments"}
    server = DevServer(tmp_path, **model.env, **settings, CHAT_AGENT_CONTEXT_TOKENS=1500)
    server.data.mkdir()
    (server.data / FILENAME).write_bytes(
        gzip.decompress((FIXTURES / "format-1.sqlite.gz").read_bytes())
    )
    with server:
        wang, local = server.client("小王", memory="user"), server.client()
        assert wang.export() == json.loads((FIXTURES / "format-1.json").read_bytes())
        wang.conversation("new").send("我的狗？")
        assert "旺财" in model.last[-1]["content"]
        assert "猫: 团子" in model.last[0]["content"]

        waiting, long = local.conversations()
        said = [message.text for message in long.history() if message.role == "user"]
        assert said == [*(f"message {number}" for number in range(101)), "last"]
        long.send("more")
        assert long.why().summary == "SUMMARY"
        assert model.utility_requests == []
        assert waiting.approve().text == "You said: Paid 5."


def test_archive_1_imports_whole(client):
    client.import_file(FIXTURES / "format-1.json")
    assert client.export() == json.loads((FIXTURES / "format-1.json").read_bytes())
