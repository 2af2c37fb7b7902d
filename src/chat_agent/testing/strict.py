"""What the strictest providers demand of a request, and how they count its tokens.

It shares no code with the agent's own repair and counting, so that it can catch their mistakes.
"""

import json
import re

from chat_agent.testing.answers import Json


def text_of(message: Json) -> str:
    """The text of a message, without its images and files."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


def tokens(text: str) -> float:
    """Count one token for a CJK character, and a quarter for any other."""
    wide = len(text) - len(re.sub("[\u2e80-\u9fff\uff00-\uffef]+", "", text))
    return wide + (len(text) - wide) / 4


def request_tokens(body: Json) -> int:
    """Count the tokens of a request: its tools, its messages and their tool calls."""
    total = tokens(json.dumps(body["tools"], ensure_ascii=False)) if body.get("tools") else 0
    for message in body["messages"]:
        calls = (c["function"]["name"] + c["function"]["arguments"] for c in _calls(message))
        total += 4 + tokens(text_of(message) + "".join(calls))
    return round(total)


def violation(messages: list[Json]) -> str | None:
    """The first rule that these messages break, or None."""
    roles = [message["role"] for message in messages]
    if "system" in roles[1:]:
        return "System message must be at the beginning."
    conversation = messages[1:] if roles[:1] == ["system"] else messages
    if not conversation or conversation[0]["role"] != "user":
        return "No user query found in messages."
    if roles[-1] == "assistant":
        return "The last message must not be the assistant's."
    unanswered: list[str] = []
    seen: set[str] = set()
    previous: str | None = None
    for message in conversation:
        role = message["role"]
        if role == "tool":
            if message["tool_call_id"] not in unanswered:
                return "Messages with role 'tool' must answer a preceding call."
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "Each call must be followed by its result."
        elif role == previous or (previous, role) == ("tool", "user"):
            return "Conversation roles must alternate."
        if problem := _in_content(message) or _in_calls(message, seen):
            return problem
        unanswered += [call["id"] for call in _calls(message)]
        previous = role
    return "Each call must be followed by its result." if unanswered else None


def _calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def _in_content(message: Json) -> str | None:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    if any(part.get("type") not in ("text", "image_url", "file") for part in parts):
        return "Invalid content part."
    if not (text_of(message).strip() or parts or _calls(message)):
        return "Message content must not be blank."
    return None


def _in_calls(message: Json, seen: set[str]) -> str | None:
    for call in _calls(message):
        if not call["id"] or len(call["id"]) > 40 or call["id"] in seen:
            return "Call ids must be unique, and 40 characters at most."
        seen.add(call["id"])
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call["function"]["name"]):
            return "Invalid function name."
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            return "Arguments must be JSON."
    return None
