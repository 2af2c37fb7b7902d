"""Changing a page's elements so that their text alone says what a browser shows."""

import re
from typing import Any

from chat_agent.documents.reading.marks import lowered, raised, struck
from chat_agent.documents.reading.numerals import numeral

_UNSEEN = ("script", "style", "template", "nav", "svg")
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_UNNUMBERED = re.compile(r"list-style(-type)?\s*:\s*none", re.I)
_MARKS = {"sup": raised, "sub": lowered, "s": struck, "del": struck, "strike": struck}


def drop_unseen(root: Any) -> bool:
    """Remove scripts, menus and hidden elements. Returns whether any text was hidden."""
    for element in list(root.iter(*_UNSEEN)):
        element.drop_tree()
    hidden = [each for each in root.xpath("body//*[@hidden or @style]") if _is_hidden(each)]
    for element in hidden:
        element.drop_tree()
    return any(element.text_content().strip() for element in hidden)


def write_out(root: Any) -> None:
    """Put in the text what formatting, a list's numbers and the pictures in tables say."""
    for picture in root.xpath("//td//img[@alt] | //th//img[@alt]"):
        picture.text = f" {picture.get('alt')} "
    for element in root.iter(*_MARKS):
        _mark(element, _MARKS[element.tag])
    for element in root.xpath("//*[contains(@style, 'line-through')]"):
        if element.tag not in _MARKS:
            _mark(element, struck)
    for element in root.iter("ol"):
        if not _UNNUMBERED.search(element.get("style", "")):
            _number(element)


def _is_hidden(element: Any) -> bool:
    # A browser's own search opens a section that is hidden "until-found".
    is_marked = element.get("hidden") not in (None, "until-found")
    return is_marked or bool(_HIDING.search(element.get("style", "")))


def _mark(element: Any, mark: Any) -> None:
    """Mark each stretch of text by itself, since the element may hold paragraphs or cells."""
    for each in element.iter():
        each.text = mark(each.text or "")
        if each is not element:
            each.tail = mark(each.tail or "")


def _number(ordered: Any) -> None:
    items = ordered.findall("li")
    step = 1 if ordered.get("reversed") is None else -1
    number = _whole_number(ordered, "start", 1 if step > 0 else len(items))
    for item in items:
        number = _whole_number(item, "value", number)
        # The number must not be a paragraph of its own, apart from the item's first.
        starts_with_paragraph = len(item) and item[0].tag == "p" and not (item.text or "").strip()
        first = item[0] if starts_with_paragraph else item
        first.text = f"{numeral(number, ordered.get('type', ''))}. {first.text or ''}"
        number += step


def _whole_number(element: Any, name: str, default: int) -> int:
    given = re.match(r"\s*-?\d{1,9}", element.get(name, ""))
    return int(given[0]) if given else default
