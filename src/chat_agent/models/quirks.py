"""Fitting a request to what one model refuses or demands.

A quirk is the `kind` of an "adapt" rule in errors.py. It is learned from one refusal.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage

from chat_agent.messages.repair import repair

_PARTS = {
    "no_images": ["image_url"],
    "bad_attachment": ["image_url", "file", "input_audio"],
    "no_files": ["file", "input_audio"],
}
ATTACHMENT_GUESSES = ("old_attachments", "bad_attachment")
# These change only the messages, so they work with any chat model. The rest need ChatEndpoint.
MESSAGE_QUIRKS = frozenset({"no_tools", "no_system", *_PARTS})


def adapt_messages(messages: list[AnyMessage], quirks: Collection[str]) -> list[AnyMessage]:
    """Take what the model refuses out of a repaired prompt, and keep the prompt valid."""
    question = max(at for at, message in enumerate(messages) if message.type == "human")
    for_earlier = {*quirks, "bad_attachment"} if "old_attachments" in quirks else quirks
    adapted = [_adapt(m, for_earlier if at < question else quirks) for at, m in enumerate(messages)]
    unchanged = all(new is old for new, old in zip(adapted, messages, strict=True))
    return messages if unchanged else repair(adapted)


def _adapt(message: AnyMessage, quirks: Collection[str]) -> AnyMessage:
    if message.type == "system" and "no_system" in quirks:
        return HumanMessage(message.content)
    if "no_tools" in quirks:
        if isinstance(message, ToolMessage):
            return AIMessage(f"[Result: {message.text}]")
        if isinstance(message, AIMessage) and message.tool_calls:
            calls = [
                f"[Called {call['name']}({json.dumps(call['args'], ensure_ascii=False)})]"
                for call in message.tool_calls
            ]
            return AIMessage("\n".join([message.text, *calls]).strip())
    refused = [kind for quirk, kinds in _PARTS.items() if quirk in quirks for kind in kinds]
    if refused and isinstance(message.content, list):
        parts = [_note(part) if _kind(part) in refused else part for part in message.content]
        return message.model_copy(update={"content": parts})
    return message


def attachment_guesses(messages: Sequence[AnyMessage]) -> Sequence[str]:
    """List the quirks that would leave attachments out, the one that loses least first."""
    said = [isinstance(m.content, list) for m in messages if m.type == "human"]
    return [
        q for q, any_ in zip(ATTACHMENT_GUESSES, (said[:-1], said[-1:]), strict=True) if any(any_)
    ]


def _kind(part: Any) -> str:
    return str(part["type"]) if isinstance(part, dict) else "text"


def _note(part: Any) -> dict[str, str]:
    thing = "An image" if _kind(part) == "image_url" else "A file"
    return {"type": "text", "text": f"[{thing} was attached here, which you cannot see.]"}


def adapt_payload(
    payload: dict[str, Any], messages: Sequence[BaseMessage], quirks: Collection[str]
) -> dict[str, Any]:
    """Change a request's body in place to suit the quirks, and return it."""
    payload.update(payload.pop("extra_body", None) or {}, stream="no_stream" not in quirks)
    if payload["stream"] and "no_usage" not in quirks:
        payload["stream_options"] = {"include_usage": True}
    if "no_effort" in quirks and payload.get("tools"):
        payload["reasoning_effort"] = "none"
    if "no_thinking" in quirks:
        payload["chat_template_kwargs"] = {"enable_thinking": False}
    if "no_reasoning" not in quirks:
        for sent, message in zip(payload["messages"], messages, strict=True):
            if isinstance(message, AIMessage):
                sent.update(_reasoning(message, required="needs_reasoning" in quirks))
    return payload


def _reasoning(message: AIMessage, *, required: bool) -> dict[str, Any]:
    """Return the fields that send reasoning back under the name that it came with.

    Reasoning that came in `<think>` tags is not sent back unless the model requires it.
    """
    extras = message.additional_kwargs
    fields = {}
    name = "reasoning_content" if required else extras.get("reasoning_field", "reasoning_content")
    if name in ("reasoning_content", "reasoning") and (required or "reasoning_content" in extras):
        fields[name] = extras.get("reasoning_content") or ""
    if extras.get("reasoning_details"):
        fields["reasoning_details"] = extras["reasoning_details"]
    return fields
