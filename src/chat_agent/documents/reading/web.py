"""Reading HTML."""

import re
from collections.abc import Iterator
from typing import Any

import lxml.html
import webencodings

from chat_agent.documents.reading.headings import Headings
from chat_agent.documents.reading.text import decoded
from chat_agent.documents.reading.types import HIDDEN_TEXT, Block, Prose, Table, Unreadable
from chat_agent.documents.reading.web_markup import drop_unseen, write_out

_DECLARED = re.compile(rb"""<meta[^>]{0,200}charset=["']?([\w-]+)""", re.I)
# Browsers read GBK as its superset, and know that a declaration in ASCII is not in UTF-16.
_READ_AS = {"gbk": "gb18030", "utf-16le": "utf-8", "utf-16be": "utf-8"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_APART = {
    *("p", "div", "section", "article", "main", "header", "footer", "aside", "blockquote", "pre"),
    *("ul", "ol", "dl", "table", "figure", "details", "form", "title", "hr", "caption", *_HEADINGS),
}
_OWN_LINE = {"br", "li", "dt", "dd", "tr", "td", "th", "summary", "figcaption", "option"}
_WIDEST_SPAN = 100


def read_html(data: bytes) -> Iterator[Block]:
    """Yield a page's text and tables, without its scripts and menus."""
    declared = _DECLARED.search(data[:2048])
    if not (encoding := declared and webencodings.lookup(declared[1].decode())):
        return blocks_in(decoded(data))
    try:
        html, _ = webencodings.decode(data, _READ_AS.get(encoding.name, encoding), "strict")
    except UnicodeError:
        raise Unreadable(
            "it is not in the encoding that it declares; save it again as UTF-8"
        ) from None
    return blocks_in(html)


def blocks_in(html: str) -> Iterator[Block]:
    """Yield the blocks of HTML, under their headings."""
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root: Any = lxml.html.document_fromstring(html.encode(errors="replace"), parser)
    if drop_unseen(root):
        yield HIDDEN_TEXT
    write_out(root)
    headings, text = Headings(), list[str]()
    for item in [*_walk(root), None]:
        if isinstance(item, str):
            text.append(item)
            continue
        lines = (" ".join(line.split()) for line in "".join(text).split("\n"))
        yield Prose(headings.place, "\n".join(filter(None, lines)))
        text = []
        if item is None:
            continue
        if item.tag == "table":
            yield Prose(headings.place, " ".join(map(_flat, item.findall("caption"))))
            yield Table(headings.place, _cells(item))
        elif item.tag == "pre":
            yield Prose(headings.place, item.text_content())
        else:
            headings.enter(_HEADINGS[item.tag], _flat(item))
            yield Prose(headings.place, _flat(item))


def _walk(element: Any, *, flat: bool = False) -> Iterator[Any]:
    """Yield text, None where a paragraph ends, and the elements that are read as a whole."""
    tag = element.tag
    # A table that holds tables or headings only lays the page out.
    is_data = tag == "table" and next(element.iterdescendants("table", "h1", "h2"), None) is None
    if not flat and (is_data or tag == "pre" or tag in _HEADINGS):
        yield element
        return
    edge = None if tag in _APART else "\n" if tag in _OWN_LINE else ""
    yield edge
    yield re.sub(r"\s+", " ", element.text or "")
    for child in element:
        yield from _walk(child, flat=flat)
        yield re.sub(r"\s+", " ", child.tail or "")
    if tag == "a" and element.get("href", "").startswith(("http:", "https:", "mailto:")):
        href = element.get("href")
        yield "" if href.endswith(element.text_content().strip() or href) else f" ({href})"
    yield edge


def _flat(element: Any) -> str:
    return "".join(" " if item is None else item for item in _walk(element, flat=True)).strip()


def _cells(table: Any) -> list[list[str]]:
    """Lay the cells out in a grid, repeating one that spans rows or columns."""
    rows = list(table.iter("tr"))
    grid: list[dict[int, str]] = [{} for _ in rows]
    for at, row in enumerate(rows):
        column = 0
        for cell in row.iterchildren("td", "th"):
            while column in grid[at]:
                column += 1
            columns = range(column, column + _span(cell, "colspan"))
            for covered in grid[at : at + _span(cell, "rowspan")]:
                covered.update(dict.fromkeys(columns, _flat(cell)))
    return [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in grid]


def _span(cell: Any, name: str) -> int:
    given = cell.get(name, "").strip()
    return min(_WIDEST_SPAN, max(1, int(given[:5]))) if given.isdecimal() else 1
