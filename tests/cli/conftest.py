import sys
from io import BytesIO, TextIOWrapper
from types import SimpleNamespace

import pytest

from chat_agent.cli.main import main
from tests.cli.places import servers_at
from tests.support.servers import Serve, eventually


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command's entry point in this process, which saves a second or two each time."""

    def command(*arguments, input=""):
        data = input.encode() if isinstance(input, str) else input
        monkeypatch.setattr(sys, "argv", ["chat-agent", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(data)))
        code = 0
        try:
            main()
        except SystemExit as exit:
            code = exit.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return command


@pytest.fixture
def cli(command, server, model, user, monkeypatch):
    """The command, as this test's user on the shared server."""
    monkeypatch.setenv("CHAT_AGENT_URL", server.url)
    return lambda *arguments, **options: command("-u", user, *arguments, **options)


@pytest.fixture
def place(tmp_path):
    """Settings that point at a port where nothing answers."""
    place = Serve(tmp_path)
    yield place
    assert eventually(lambda: not servers_at(place))
