"""A course tutor that knows where each student left off. Start `chat-agent serve` first.

python examples/tutor.py student-001 "What is a list comprehension?"
"""

import sys

from chat_agent.client import ChatClient

COURSE = "Python 101"
INSTRUCTIONS = f"You tutor {COURSE}. Give a hint before an answer, and end with one short exercise."

student, question = sys.argv[1:]
with ChatClient(user=student) as client:
    for event in client.conversation(COURSE).stream(question, system_prompt=INSTRUCTIONS):
        print(event, end="", flush=True)
print()
