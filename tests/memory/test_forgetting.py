import pytest

from chat_agent.memory.user.facts import Facts
from chat_agent.memory.user.store import UserMemoryStore
from chat_agent.messages.notes import now
from tests.support.agent import Thread

ENGLISH = {
    "fact": "I live in Porto with my wife and two kids",
    "edit": "I live in Lisbon with my wife and two kids",
    "asked": ("Which city is home?", "Your home is Porto."),
    "flight": ("Book a flight to Porto", "Your flight to Porto is booked."),
    "advice": ("How do I boil an egg?", "There are two ways to boil an egg."),
    "later": "My home city, my flight, and how to boil an egg?",
}
CHINESE = {
    "fact": "我和妻子还有两个孩子住在波尔图",
    "edit": "我和妻子还有两个孩子住在里斯本",
    "asked": ("我家在哪个城市？", "你的家在波尔图。"),
    "flight": ("订一张去波尔图的机票", "去波尔图的机票订好了。"),
    "advice": ("怎么煮鸡蛋？", "煮鸡蛋有两个办法。"),
    "later": "我家在哪个城市？机票呢？怎么煮鸡蛋？",
}


@pytest.fixture
def graph(build):
    return build(CHAT_AGENT_MEMORY="user")


def facts_of(graph):
    return Facts(UserMemoryStore.of(graph.store, ""))


@pytest.mark.parametrize("how", ["forget", "edit"])
@pytest.mark.parametrize("words", [ENGLISH, CHINESE], ids=["en", "zh"])
def test_what_was_said_from_a_fact_goes_with_it(graph, model, words, how):
    facts_of(graph).remember("about", words["fact"])
    for said, reply in (words["asked"], words["flight"], words["advice"]):
        model.script(reply)
        Thread(graph).send(said)
    Thread(graph).send(words["later"])
    assert words["asked"][1] in model.last_prompt

    if how == "forget":
        facts_of(graph).forget("about")
    else:
        facts_of(graph).remember("about", words["edit"])
    Thread(graph).send(words["later"])
    assert words["asked"][1] not in model.last_prompt
    for text in (*words["flight"], words["advice"][1]):
        assert text in model.last_prompt


def test_adding_to_a_fact_forgets_nothing(graph):
    facts_of(graph).remember("home", "I live in Porto")
    facts_of(graph).remember("home", ENGLISH["fact"])
    assert facts_of(graph).forgotten == []


def test_a_fact_carries_its_date(graph, model):
    facts_of(graph).merge("trip", "I take the ferry tomorrow", "2025-03-04T10:00:00", None, [])
    Thread(graph).send("When do I leave?")
    assert "2025-03-04:\n- trip: I take the ferry tomorrow" in model.last_prompt
    assert f"Today is {now().date()}" in model.last_prompt


@pytest.mark.parametrize("asked", ["And again?", "再来一次"])
def test_a_message_with_no_subject_recalls_no_small_talk(graph, model, asked):
    for text in ("Hello again!", "Thanks, and again tomorrow", "你好，再来一次吧"):
        Thread(graph).send(text)
    thread = Thread(graph)
    for text in (asked, "Hello!", asked):
        thread.send(text)
        assert "recalled_history" not in model.last_prompt
