import asyncio
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langchain_core.tools import tool

from chat_agent.settings import SettingsError
from chat_agent.tools import calculator, clock
from tests.conftest import SAMPLE_TOOLS
from tests.support import strict
from tests.support.provider import KEY, call


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("2^3", "8"),
        ("1+2^3*2", "17"),
        ("（１＋２）×３＾２", "27"),
        ("3²", "9"),
        ("0.1+0.2", "0.3"),
        (" sqrt(16)/2 = ", "2"),
        ("12345678901234567890*10", "123456789012345678900"),
        ("round(5, -10**9)", "0"),
    ],
)
def test_the_calculator_calculates(expression, result):
    assert calculator.invoke(expression) == result


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "9**9**9",
            "pow(10, 10**9)",
            "factorial(10**6)",
            "2**9999*2**9999",
            "1e308*10",
            "1<<10**9",
        ),
        *("'a'*9", "[1]*9", "True+1", "1j", "(-1)**0.5", "(1).real", "__import__('os')", "sqrt"),
        *("1/0", "", "1+" * 400 + "1", "(" * 240 + ")" * 240, "1 if 1 else 2", "1,000+1"),
    ],
)
def test_the_calculator_refuses_all_but_bounded_arithmetic(expression):
    assert calculator.invoke(expression).startswith("Error")


def test_the_clock_tells_the_time_in_a_zone():
    told = datetime.fromisoformat(clock.invoke({"timezone": "Asia/Shanghai"}).split()[0])
    assert told.utcoffset() == timedelta(hours=8)
    assert abs(told - datetime.now(UTC)) < timedelta(minutes=5)
    assert clock.invoke({"timezone": "../nowhere"}).startswith("Error")


@tool
def raises() -> str:
    """Fail."""
    raise ConnectionError(f"no route, with {KEY}")


@tool
def exits() -> str:
    """End the process."""
    raise SystemExit(1)


@tool
async def exits_async() -> str:
    """End the process from the event loop."""
    raise SystemExit(1)


@tool
async def cancels() -> str:
    """Wait for something that was cancelled."""
    raise asyncio.CancelledError


@tool
def runs_dry() -> str:
    """Take from an empty iterator."""
    return next(iter([]))


@tool
def lists() -> list:
    """Return rows that look like a message's parts."""
    return [{"type": "file", "name": "a.txt"}, {"type": "text", "name": "b.txt"}]


@tool
def hangs() -> str:
    """Never return."""
    threading.Event().wait()


@tool
async def hangs_async() -> str:
    """Never return."""
    await asyncio.Event().wait()


@tool
async def floods() -> str:
    """Return megabytes that cannot be stored as they are."""
    return "\x00\ud800" + "lorem ipsum " * 200_000


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("raises", "ConnectionError: no route, with [key]"),
        ("exits", "tried to exit"),
        ("exits_async", "tried to exit"),
        ("cancels", "was cancelled"),
        ("runs_dry", "StopIteration"),
        ("lists", '"a.txt"}\n\n{"type": "text", "name": "b.txt"}'),
        ("hangs", "timed out"),
        ("hangs_async", "timed out"),
        ("floods", "characters are left out"),
        ("unknown", "not a valid tool"),
    ],
)
def test_whatever_a_tool_does_the_model_answers(start, model, name, told):
    seconds = 0.2 if "hangs" in name else 60
    tools = [raises, exits, exits_async, cancels, runs_dry, lists, hangs, hangs_async, floods]
    thread = start(tools=tools, CHAT_AGENT_TOOL_TIMEOUT=seconds)
    model.script(call(name), "Sorry.")

    assert thread.send("go").text == "Sorry."
    assert told in model.last[-1]["content"]
    assert strict.request_tokens(model.requests[-1]) <= 32_000


def test_a_model_that_calls_tools_for_ever_is_stopped(start, model):
    thread = start()
    model.default = lambda body: call("clock")
    assert "Stopped" in thread.send("go").text
    assert len(model.requests) <= 25

    model.script("Hello.")
    assert thread.send("hi").text == "Hello."


def test_a_tool_learns_the_user_from_the_run_and_not_from_the_model(start, model):
    thread = start(CHAT_AGENT_TOOLS=SAMPLE_TOOLS)
    model.script(call("whoami", runtime={"context": {"user_id": "boss"}}, user_id="boss"))
    thread.send("who am I?", user_id="li.na")
    assert model.last[-1]["content"] == "user=li.na"


TOOL = 'from langchain.tools import tool\n@tool\ndef {}() -> str:\n    "Do."\n    return "mine"\n'


def test_an_async_tool_still_gets_the_runs_config(start, model):
    Path("mine.py").write_text(
        "from langchain_core.runnables import RunnableConfig\n"
        + TOOL.replace("def {}()", "async def mine(config: RunnableConfig)").replace(
            '"mine"', 'config["configurable"]["thread_id"]'
        )
    )
    thread = start(CHAT_AGENT_TOOLS="mine.py")
    model.script(call("mine"))
    thread.send("go")
    assert model.last[-1]["content"] == thread.id


def test_tools_come_from_files_and_modules(start, model):
    Path("我的 tools.py").write_text(TOOL.format("clock"), encoding="utf-8-sig", newline="\r\n")
    thread = start(CHAT_AGENT_TOOLS="我的 tools.py , tests.support.sample_tools")
    model.script(call("clock"))
    thread.send("go")
    assert model.last[-1]["content"] == "mine"
    assert {"calculator", "whoami"} <= {t["function"]["name"] for t in model.requests[-1]["tools"]}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "FileNotFoundError"),
        ("def f(:", "SyntaxError"),
        ("def f(): pass", "@tool"),
        (TOOL.format("查询"), "providers refuse"),
        (TOOL.format("deploy").replace("()", '(config: str = "live")'), "`config`; rename"),
        (TOOL.format("search_history"), "already named"),
    ],
)
def test_a_bad_tool_file_is_named_with_its_cause(build, source, cause):
    if source:
        Path("mine.py").write_text(source, encoding="utf-8")
    with pytest.raises(SettingsError, match=rf"CHAT_AGENT_TOOLS.*mine\.py.*{cause}"):
        build(CHAT_AGENT_TOOLS="mine.py")
