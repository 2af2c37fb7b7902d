"""Real servers and commands, each in a folder of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import httpx2
import openai
import psutil
import pytest
from langgraph_sdk import get_sync_client

from chat_agent.client import ChatClient
from tests.support.forking import Forker

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SETTING_PREFIXES = ("CHAT_AGENT_", "OPENAI_", "DEEPSEEK_", "LANGSMITH_", "LANGCHAIN_")
# One client, since making one loads every certificate; no reuse, since servers are killed.
HTTP = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
_OPENAI = httpx2.Client(trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


# The default port may be that of the developer's own server, which no test may reach.
UNUSED_URL = f"http://127.0.0.1:{free_port()}"


def environment(**settings):
    """This machine's environment without its user's settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(SETTING_PREFIXES)}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or every server compiles the project anew
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
    # A server that a command starts for itself must not outlive the test.
    kept |= {"CHAT_AGENT_KEEP_ALIVE": "0", "CHAT_AGENT_URL": UNUSED_URL}
    return {**kept, **quiet, **{name: str(value) for name, value in settings.items()}}


FORKER = Forker(environment())


def missing(reason):
    """Skip for want of a browser, a model or a database; CI must have them all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def eventually(check, seconds=120):
    """Wait until `check` returns something true, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def write_manifest(folder, name="langgraph.json"):
    """The project's manifest, pointing at the project from another folder."""
    text = (ROOT / name).read_text().replace('"./src/', f'"{ROOT.as_posix()}/src/')
    (folder / name).write_text(text)
    return json.loads(text)


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Server:
    """A server process. Subclasses say how it is started."""

    health = "/ok"
    # A cold server starts in a new interpreter. The others are forked, if they can be.
    cold = False

    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = self.folder / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = environment(
            **{"CHAT_AGENT_DATA_DIR": self.data, "CHAT_AGENT_URL": self.url, **settings}
        )
        self.log = self.folder / f"server-{self.port}.log"
        self.process = None

    def command(self):
        raise NotImplementedError

    def spawn(self):
        command = self.command()
        in_this_venv = command[0] in (BIN / "langgraph", BIN / "chat-agent")
        if in_this_venv and not self.cold and FORKER.can_start(self.env):
            self.process = FORKER.start(command, cwd=self.folder, env=self.env, log=self.log)
            return self
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    def start(self):
        self.spawn()
        try:
            eventually(self._answers, 180)
        except BaseException:
            self.kill()
            raise
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        with suppress(httpx.TransportError):
            return HTTP.get(self.url + self.health).is_success
        return False

    def kill(self):
        # The id of a process that has ended may be another's by now.
        if self.process.poll() is None:
            kill_tree(self.process.pid)
        self.process.wait()

    def restart(self):
        self.kill()
        return self.start()

    def client(self, user=None, **options):
        return ChatClient(self.url, user=user, **options)

    def sdk(self, key=None):
        return get_sync_client(url=self.url, api_key=key)

    def openai(self, key="none", **options):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, http_client=_OPENAI, **options)

    def stored_bytes(self):
        folders = (self.data, self.folder / ".langgraph_api")
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        return b"".join(map(_bytes_if_still_there, files))

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()


def _bytes_if_still_there(path):
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""


class DevServer(Server):
    """`langgraph dev`, on the project's own manifest."""

    flags = ("--n-jobs-per-worker", "10")

    def command(self):
        if not (self.folder / "langgraph.json").exists():
            write_manifest(self.folder)
        port = ("--port", str(self.port))
        return [BIN / "langgraph", "dev", "--no-browser", "--no-reload", *port, *self.flags]


class Serve(Server):
    """`chat-agent serve`."""

    flags = ()

    def command(self):
        return [BIN / "chat-agent", "serve", *self.flags]


def run_command(*arguments, env, cwd, input="", program=BIN / "chat-agent"):
    data = input.encode() if isinstance(input, str) else input
    command, surroundings = [program, *arguments], {"env": env, "cwd": cwd, "input": data}
    if program == BIN / "chat-agent" and FORKER.can_start(env):
        done = FORKER.run(command, timeout=300, **surroundings)
    else:
        done = subprocess.run(command, capture_output=True, timeout=300, **surroundings)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done
