"""Counting the numbers of Word's lists and headings, which the file does not store."""

import re
from typing import Any

from chat_agent.documents.reading.numerals import numeral

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_STYLES = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    **dict.fromkeys(["chineseCounting", "chineseCountingThousand", "japaneseCounting"], "一"),
}
_LONGEST_INHERITANCE = 10


class Numbering:
    """Gives the numbers of paragraphs that it is shown in order. It takes the two parts' XML."""

    def __init__(self, numbering: Any, styles: Any) -> None:
        self._lists = _by(numbering, "num", "numId")
        self._definitions = _by(numbering, "abstractNum", "abstractNumId")
        self._styles = _by(styles, "style", "styleId")
        # Lists that share a definition count on from each other, unless one names a new start.
        self._counts: dict[str, dict[int, int]] = {}
        self._begun: set[tuple[str, int]] = set()

    def label(self, paragraph: Any) -> str:
        """Count a paragraph, and return its number as Word shows it, or "" if it has none."""
        list_id = self._inherited(paragraph, "numId")
        if (found := self._lists.get(list_id)) is None:
            return ""
        definition, depth = _value(found, "abstractNumId"), int(self._inherited(paragraph) or 0)
        levels = _by(self._definitions.get(definition), "lvl", "ilvl")
        levels |= _by(found, "lvl", "ilvl")
        level, counts = levels.get(str(depth)), self._counts.setdefault(definition, {})
        restart = _value(_by(found, "lvlOverride", "ilvl").get(str(depth)), "startOverride")
        if restart and (list_id, depth) not in self._begun:
            counts[depth] = int(restart)
        else:
            counts[depth] = counts.get(depth, _start(level) - 1) + 1
        self._begun.add((list_id, depth))
        self._counts[definition] = {at: count for at, count in counts.items() if at <= depth}
        if level is None or _value(level, "numFmt") == "bullet":
            return ""

        def shown(placeholder: re.Match[str]) -> str:
            at = int(placeholder[1]) - 1
            style = _STYLES.get(_value(levels.get(str(at)), "numFmt"), "")
            number = counts.get(at, _start(levels.get(str(at))))
            return numeral(number, style if level.find(f"{W}isLgl") is None else "")

        return re.sub(r"%(\d)", shown, _value(level, "lvlText"))

    def _inherited(self, paragraph: Any, name: str = "ilvl") -> str:
        """Return a setting of the paragraph's numbering, which may come from its style."""
        holder, style = paragraph, _value(paragraph, "pPr", "pStyle")
        for _ in range(_LONGEST_INHERITANCE):
            if holder is None:
                break
            if value := _value(holder, "pPr", "numPr", name):
                return value
            holder = self._styles.get(style)
            style = _value(holder, "basedOn")
        return ""


def _by(parent: Any, tag: str, key: str) -> dict[str, Any]:
    return {} if parent is None else {each.get(W + key): each for each in parent.iter(W + tag)}


def _value(element: Any, *path: str) -> str:
    found = None if element is None else element.find("/".join(W + tag for tag in path))
    return "" if found is None else str(found.get(f"{W}val", ""))


def _start(level: Any) -> int:
    return int(_value(level, "start") or 0)
