"""Real kills of a real `langgraph dev`."""

import shutil
import signal
import threading

import pytest

from tests.conftest import SAMPLE_TOOLS
from tests.support.provider import call, calls, say
from tests.support.servers import DevServer, eventually

# The runtime saves its own state every ten seconds. Added to a file of tools, this has its loop
# save once when the file `save` appears, and never again, so that a kill finds that state stale.
SAVE_ON_REQUEST = """
import pathlib, threading, time, types

def _save_on_request():
    request = pathlib.Path("save")
    while not request.exists():
        time.sleep(0.05)
    from langgraph_runtime_inmem import _persistence

    _persistence.stop_flush_loop()
    stops = iter([False, True])
    _persistence._flush_loop(types.SimpleNamespace(wait=lambda timeout: next(stops)))
    request.unlink()

threading.Thread(target=_save_on_request, daemon=True).start()
"""


def save_runtime_state(server):
    pickle = server.folder / ".langgraph_api/.langgraph_ops.pckl"
    pickle.unlink(missing_ok=True)
    (request := server.folder / "save").touch()
    eventually(lambda: not request.exists())
    assert pickle.exists()


def snapshot(server):
    """Each thread as a client sees it, in the order that it is listed."""
    kept = ("thread_id", "metadata", "created_at", "updated_at", "status", "values")
    return [{key: thread[key] for key in kept} for thread in server.sdk().threads.search(limit=100)]


@pytest.fixture
def hang_up():
    """A closed terminal's signal. Under `nohup`, a server would inherit the order to ignore it."""
    number = getattr(signal, "SIGHUP", signal.SIGTERM)
    before = signal.signal(number, signal.SIG_DFL)
    yield number
    signal.signal(number, before)


def test_nothing_answered_is_lost_and_nothing_runs_twice(model, tmp_path, hang_up):
    ledger, tools = tmp_path / "payments", tmp_path / "tools.py"
    tools.write_text(SAMPLE_TOOLS.read_text() + SAVE_ON_REQUEST)
    with DevServer(tmp_path, **model.env, CHAT_AGENT_TOOLS=tools, PAYMENTS=ledger) as server:
        client, sdk = server.client("小王"), server.sdk()
        client.conversation("deleted").send("to be deleted")
        release = threading.Event()
        model.script(say("Slow", release, " answer"))
        slow = sdk.threads.create(metadata={"name": "slow", "course": {"id": 7}})["thread_id"]
        run = sdk.runs.create(slow, "agent", input={"messages": ["slow"]})
        # The runtime saves its own state while that run is under way.
        eventually(lambda: model.last[-1]["content"] == "slow")
        save_runtime_state(server)
        release.set()
        sdk.runs.join(slow, run["run_id"])

        client.conversation("deleted").delete()
        client.conversation("作业").send("我叫小王")
        client.conversation("作业").rename("作业 1")
        sdk.threads.copy(slow)
        sdk.threads.create(metadata={"name": "never used"})
        model.script(call("pay", amount=5))
        assert client.conversation("waiting").send("pay").pending
        before, asked = snapshot(server), len(model.requests)

        assert snapshot(server.restart()) == before
        assert len(before) == 5
        assert len(model.requests) == asked

        # A closed terminal in the middle of a turn, and the runtime's folder lost too.
        model.script(say("Never", never := threading.Event()))
        sdk.runs.create(slow, "agent", input={"messages": ["cut short"]})
        eventually(lambda: len(model.requests) > asked)
        sdk.runs.create(slow, "agent", input={"messages": ["queued"]}, multitask_strategy="enqueue")
        server.process.send_signal(hang_up)
        server.process.wait(60)
        never.set()
        shutil.rmtree(tmp_path / ".langgraph_api")
        server.start()

        assert snapshot(server)[1:] == [t for t in before if t["thread_id"] != slow]
        sdk.runs.wait(slow, "agent", input={"messages": ["go on"]})
        assert [m["content"] for m in model.last[1:]] == [
            "slow",
            "Slow answer",
            "cut short\n\nqueued\n\ngo on",
        ]
        client.conversation("waiting").approve()
        assert ledger.read_text() == "nobody 5\n"
        assert len(model.requests) == asked + 3
        with pytest.raises(AssertionError, match="Another server is already using"):
            DevServer(tmp_path / "second", CHAT_AGENT_DATA_DIR=server.data).start()


def test_a_retry_after_a_kill_keeps_the_result_of_an_approved_call(model, tmp_path):
    ledger = tmp_path / "payments"
    with DevServer(tmp_path, **model.env, CHAT_AGENT_TOOLS=SAMPLE_TOOLS, PAYMENTS=ledger) as server:
        conversation = server.client().conversation("a")
        model.script(calls(("pay", {"amount": 5}), ("slow", {"seconds": 600})))
        conversation.send("pay")
        approval = {"resume": {"decisions": [{"type": "approve"}]}}
        server.sdk().runs.create(conversation.id, "agent", command=approval)
        eventually(lambda: conversation.history()[-1].text == "Paid 5.")

        server.restart()
        conversation.retry()
        assert "Paid 5." in model.last_prompt
        assert ledger.read_text() == "nobody 5\n"
