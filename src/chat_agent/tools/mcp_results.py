"""Turning an MCP tool's result into content for a model, with words for what it cannot take."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

_MEDIA = re.compile(r"(audio|video)/|application/pdf")


@dataclass
class Result:
    """A result's content blocks, and a phrase for each part of it that no model gets."""

    blocks: list[Any] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, content: list[dict[str, Any]], structured: Any) -> "Result":
        """Convert a result's `content` and `structuredContent`, as MCP sends them."""
        result = cls()
        for block in content:
            result._add(block)
        if structured is not None and not result._says(structured):
            result._say(json.dumps(structured, ensure_ascii=False))
        return result

    def _add(self, block: dict[str, Any]) -> None:
        item = block.get("resource", block)
        mime, data = item.get("mimeType") or "", item.get("data") or item.get("blob") or ""
        source = f"[{item['uri']}]\n" if "uri" in item else ""
        if block["type"] == "resource_link":
            about = (item.get("title") or item.get("name"), mime, item.get("description"))
            self._say(f"[A link, not fetched: {item['uri']} ({'; '.join(filter(None, about))})]")
        elif "text" in item:
            self._say(source + item["text"])
        elif mime.startswith("image/") and "svg" not in mime:
            self.blocks.append({"type": "image", "base64": data, "mime_type": mime})
            # The picture is stored, but a prompt holds only the text of a result.
            self.left_out.append(f"a picture ({mime})")
        elif block["type"] != "audio" and not _MEDIA.match(mime) and (text := _decoded(data)):
            self._say(source + text)
        else:
            kind = "audio" if block["type"] == "audio" else f"the file {item.get('uri', '')}"
            what = f"{kind.strip()} ({mime or 'unknown type'}, {len(data) * 3 // 4:,} bytes)"
            self.left_out.append(what)
            self._say(f"[The tool also returned {what}, which is left out: it is not text.]")

    def _say(self, text: str) -> None:
        self.blocks.append({"type": "text", "text": text})

    def _says(self, structured: Any) -> bool:
        """Whether the text has every word of the structured content, as it usually does."""
        said: set[str] = set()
        for text in (block["text"] for block in self.blocks if "text" in block):
            said.update(_words(text))
            with suppress(ValueError, RecursionError):
                said.update(_words(json.loads(text)))
        # SDKs wrap a plain value, as in {"result": 3}, since MCP once required an object.
        if isinstance(structured, dict) and set(structured) in ({"result"}, {"content"}):
            (structured,) = structured.values()
        return bool(said) and said.issuperset(_words(structured))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _words(item)
    else:
        yield from re.findall(r"\w+", value if isinstance(value, str) else json.dumps(value))


def _decoded(data: str) -> str | None:
    with suppress(ValueError):
        if "\0" not in (text := base64.b64decode(data).decode("utf-8-sig")):
            return text
    return None
