"""The memory in an agent of your own. Set OPENAI_API_KEY and CHAT_AGENT_MODEL in the shell."""

import os

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from chat_agent.memory import MemoryMiddleware

agent = create_agent(
    f"openai:{os.environ['CHAT_AGENT_MODEL']}",
    middleware=[MemoryMiddleware(context_tokens=2000)],
    checkpointer=InMemorySaver(),
)

thread = {"configurable": {"thread_id": "1"}}
for text in [
    "My locker is number 4821.",
    *["Let us talk of other things. " * 100] * 4,
    "Which locker?",
]:
    reply = agent.invoke({"messages": text}, thread)["messages"][-1]
print(reply.text)
