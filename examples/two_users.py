"""Two users with two conversations each, on a model of our own. It needs no key and no server."""

import json
import re

from langchain_core.language_models import SimpleChatModel
from langgraph.checkpoint.memory import InMemorySaver

from chat_agent.graph import build_graph

REPLIES = {
    "你是谁": "我是一个按关键词回答的小助手。",
    "你好": "你好！",
    "再见": "再见！",
    r"\bwho are you\b": "I am a small assistant that answers by keyword.",
    r"\b(hello|hi)\b": "Hello!",
    r"\b(bye|goodbye)\b": "Goodbye!",
}


class KeywordResponder(SimpleChatModel):
    @property
    def _llm_type(self):
        return "keywords"

    def _call(self, messages, stop=None, run_manager=None, **options):
        said = messages[-1].text
        for keyword, reply in REPLIES.items():
            if re.search(keyword, said, re.IGNORECASE):
                return reply
        return f"You said: {said}" if said.isascii() else f"你说的是：{said}"


graph = build_graph(model=KeywordResponder(), checkpointer=InMemorySaver())

SCRIPT = {
    ("user-1", "作业"): ["你好", "你是谁"],
    ("user-1", "闲聊"): ["今天下雨了", "再见"],
    ("user-2", "homework"): ["Hello", "Who are you?"],
    ("user-2", "chat"): ["It rains today", "Bye"],
}


def thread(user, conversation):
    # As JSON, so that ("a_b", "c") and ("a", "b_c") are two threads.
    return {"configurable": {"thread_id": json.dumps([user, conversation])}}


for turn in range(2):
    for (user, conversation), said in SCRIPT.items():
        graph.invoke(
            {"messages": said[turn]}, thread(user, conversation), context={"user_id": user}
        )

for user, conversation in SCRIPT:
    history = graph.get_state(thread(user, conversation)).values["messages"]
    print(f"{user} / {conversation}: {' | '.join(message.text for message in history)}")
