"""The tutorial agent, as a stock server loads it."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

graph = create_agent(ChatOpenAI(model="test-model"))
