"""ChatGPT's conversations.json, where each conversation is a tree of edits."""

from collections.abc import Iterator
from typing import Any

from chat_agent.client.messages import Raw
from chat_agent.client.transfer.openai_format import BadRecord


def current_branch(conversation: Raw) -> list[Raw]:
    """What its user last saw, in OpenAI's message format."""
    try:
        messages = [node["message"] for node in _path(conversation) if node.get("message")]
        said = (_said(message, conversation.get("create_time")) for message in reversed(messages))
        return [message for message in said if message]
    except (AttributeError, KeyError, TypeError):
        raise BadRecord('its "mapping" is not a whole tree of ChatGPT messages') from None


def _path(conversation: Raw) -> Iterator[Raw]:
    """From the current message back to the first."""
    nodes, seen = conversation["mapping"], set()
    parents = {node.get("parent") for node in nodes.values()}
    leaves = [key for key in nodes if key not in parents]
    current = conversation.get("current_node") or (leaves[0] if len(leaves) == 1 else None)
    if current is None and nodes:
        raise BadRecord('it has several branches, and no "current_node" to choose one')
    while current is not None:
        if current in seen:
            raise BadRecord('its "mapping" has a loop')
        seen.add(current)
        yield nodes[current]
        current = nodes[current].get("parent")


def _said(message: Raw, conversation_time: Any) -> Raw | None:
    role, content = message["author"]["role"], message["content"]
    hidden = (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
    # ChatGPT's own tools, the calls to them and its thoughts are not in the chat that a user sees.
    if hidden or role == "tool" or (message.get("recipient") or "all") != "all":
        return None
    parts = content.get("parts") or [content.get("text") or ""]
    text = "\n\n".join(filter(None, map(_text, parts)))
    time = message.get("create_time") or conversation_time
    return (
        {"role": role, "content": text, "id": message.get("id"), "time": time}
        if text.strip()
        else None
    )


def _text(part: Any) -> str:
    if not isinstance(part, dict):
        return str(part or "")
    return str(part.get("text") or ("[image]" if "image" in part.get("content_type", "") else ""))
