import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager

from chat_agent.server.hosts.dev import wake
from tests.support.servers import environment


def test_the_installed_runtime_is_the_one_that_we_know_how_to_wake():
    check = (
        "from chat_agent.server.hosts.dev import wake; from langgraph_runtime_inmem.ops import Runs;"
        "raise SystemExit(not wake.is_as_expected(Runs))"
    )
    env = environment(DATABASE_URI=":memory:", REDIS_URI="fake", LANGGRAPH_RUNTIME_EDITION="inmem")
    assert subprocess.run([sys.executable, "-c", check], env=env).returncode == 0


def test_another_runtime_is_left_alone_with_one_line_in_the_log(caplog):
    class Runs:
        @staticmethod
        async def next(wait, limit=1):
            yield

    before = dict(vars(Runs))
    wake.install(Runs)
    assert vars(Runs) == before
    assert len(caplog.records) == 1


def test_an_idle_queue_sleeps_until_a_run_is_put(monkeypatch):
    class Runs:
        pending = ()

        @staticmethod
        async def put(run):
            Runs.pending += (run,)

        @staticmethod
        @asynccontextmanager
        async def enter():
            yield

        @staticmethod
        async def next(wait, limit=1):
            if wait:
                await asyncio.sleep(0.5)
            for run in Runs.pending:
                yield run

    async def scenario():
        wake.install(Runs)
        waiting = asyncio.ensure_future(anext(Runs.next(wait=True)))
        await asyncio.sleep(0.01)
        assert not waiting.done()
        await Runs.put("run")
        return await asyncio.wait_for(waiting, 30)

    monkeypatch.setattr(wake, "_POLL_SECONDS", 3600)
    assert asyncio.run(scenario()) == "run"
