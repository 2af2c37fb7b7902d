"""Telling the answer from reasoning that a model writes between `<think>` tags."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
_CODE = r"(```|(?<![^\n])~~~).*?(?:\1|\Z)|``[^\n]*?(?:``|\Z)|`[^`\n]*(?:`|\Z)"
_NAMED = rf"""[`"'“「]{_CLOSE}(?:[`"'”」]|\Z)|{_CLOSE} ?(?:tags?\b|标签)"""


def split_thinking(text: str, *, finished: bool = True) -> tuple[str, str]:
    """Split text into (reasoning, answer). Until it is `finished`, half a tag is held back."""
    body = text.lstrip()
    if body.startswith(_OPEN):
        body = body.removeprefix(_OPEN)
        end = _without(_NAMED, body).find(_CLOSE)
        if end < 0 and finished:
            end = body.find(_CLOSE)
        reasoning, answer = (body, "") if end < 0 else (body[:end], body[end + len(_CLOSE) :])
        if end < 0 and not finished:
            reasoning = _without_half_tag(reasoning)
        again = answer.lstrip()
        if again and (again.startswith(_OPEN) or (not finished and _OPEN.startswith(again))):
            more, again = split_thinking(again, finished=finished)
            reasoning = f"{reasoning.strip()}\n{more}"
        return reasoning.strip(), again
    # Some templates open the tag in the prompt, so that only its end is in the reply.
    if _CLOSE in text:
        prose = _without(f"{_CODE}|{_NAMED}", text)
        end = prose.find(_CLOSE)
        if end >= 0 and _OPEN not in prose[:end]:
            return text[:end].strip(), text[end + len(_CLOSE) :].lstrip()
    if finished:
        return "", text
    return "", "" if _OPEN.startswith(body) else _without_half_tag(text)


def without_code(text: str) -> str:
    """Blank out code blocks and spans, keeping every other character at its position."""
    return _without(_CODE, text)


def _without(mentions: str, text: str) -> str:
    """Blank out mere mentions of the tag, keeping every other character at its position."""
    return re.sub(mentions, lambda found: " " * len(found[0]), text, flags=re.S)


def _without_half_tag(text: str) -> str:
    start = text.rfind("<", -len(_CLOSE))
    return text[:start] if start >= 0 and _CLOSE.startswith(text[start:]) else text
