"""The programs in examples/ do what they say."""

import runpy
import sys

import pytest
from langgraph.types import Command

from tests.support import strict
from tests.support.agent import Thread
from tests.support.provider import call
from tests.support.servers import ROOT


@pytest.fixture
def run_example(monkeypatch, capsys):
    """Runs an example in this process, since a new one spends seconds on importing LangChain."""

    def run_example(name, *arguments, **settings):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        for variable, value in settings.items():
            monkeypatch.setenv(variable, value)
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run_example


def test_the_tutor_goes_on_where_the_student_left_off(run_example, server, model, user):
    server.client(user).conversation("Python 101").send("I know loops")
    assert run_example("tutor.py", user, "Next?", CHAT_AGENT_URL=server.url) == "You said: Next?\n"
    assert "Give a hint" in model.last[0]["content"]
    assert "I know loops" in model.last_prompt


def test_two_users_histories_stay_apart(run_example):
    assert run_example("two_users.py").splitlines() == [
        "user-1 / 作业: 你好 | 你好！ | 你是谁 | 我是一个按关键词回答的小助手。",
        "user-1 / 闲聊: 今天下雨了 | 你说的是：今天下雨了 | 再见 | 再见！",
        "user-2 / homework: Hello | Hello! | Who are you? | "
        "I am a small assistant that answers by keyword.",
        "user-2 / chat: It rains today | You said: It rains today | Bye | Goodbye!",
    ]


def test_the_support_bot_remembers_the_order_and_asks_before_a_refund(build, model):
    thread = Thread(build(CHAT_AGENT_TOOLS=ROOT / "examples/support_bot.py"), user_id="customer-1")
    model.script(call("look_up_order", number="A-1001"), "A kettle.")
    thread.send("My order is A-1001")
    model.script(call("look_up_shipping", number="A-1001"), call("look_up_order", number="A-1002"))
    assert "no order A-1002" in thread.send("Where is it, and the neighbour's?").text

    model.script(call("refund", number="A-1001", yuan=129))
    thread.send("Refund it")
    for earlier in ("My order is A-1001", "129 yuan", "out for delivery"):
        assert earlier in model.last_prompt
    assert "for_staff" in thread.state.interrupts[0].value
    assert "Refunded 129" in thread.run(Command(resume={"decisions": [{"type": "approve"}]})).text


@pytest.mark.parametrize(
    "question, passage",
    [
        ("When do I get my money back?", "en/returns.md › Returns and refunds › Getting your"),
        ("What does shipping to Xinjiang cost?", "Xinjiang, Tibet | 6 to 9 | 25"),
        ("水壶有水垢怎么办？", "zh/保养.md › 保养与保修 › 水壶除垢"),
        ("寄到新疆要几天？", "新疆、西藏 | 6 至 9 | 25"),
    ],
)
def test_the_support_bot_answers_from_its_help_pages(build, model, question, passage):
    Thread(build(CHAT_AGENT_DOCUMENTS=ROOT / "examples/help")).send(question)
    assert passage in model.last_prompt


def test_the_memory_works_in_another_agent(run_example, model):
    run_example("own_agent.py", **model.env, CHAT_AGENT_MODEL="test-model")
    assert "user: My locker is number 4821." in model.last[-1]["content"]
    assert "SUMMARY" in model.last[0]["content"]
    assert max(map(strict.request_tokens, model.requests)) <= 2000
