"""Reading plain text, code, Markdown and CSV."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice

from chat_agent.documents.reading.headings import Headings
from chat_agent.documents.reading.pieces import pieces_of
from chat_agent.documents.reading.types import Block, Prose, Table, Unreadable

_BINARY = re.compile(rb"[\x00-\x06]")
_FRONT_MATTER = re.compile(r"\A---\n(.{0,4000}?)\n---\n", re.S)
_DELIMITERS = ",;\t|，"
_SAMPLE_ROWS = 50
_NOT_TEXT = "it is not text, PDF, DOCX, XLSX or PPTX"


def decoded(data: bytes) -> str:
    """Decode UTF-8, or the UTF-16 of Notepad. A guess at any other encoding could be wrong."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        if _BINARY.search(data):
            raise Unreadable(_NOT_TEXT) from None
        raise Unreadable(
            "it is in another encoding than UTF-8, such as GBK; save it again as UTF-8 "
            "(in Excel, “CSV UTF-8”)"
        ) from None
    if "\0" in text:
        raise Unreadable(_NOT_TEXT)
    return re.sub("\r\n?", "\n", text)


def read_plain(data: bytes) -> Iterator[Block]:
    """Yield text or code in pieces, each placed by its first line."""
    text, line, at = decoded(data), 1, 0
    for piece in pieces_of(Prose("", each) for each in re.split(r"\n\s*\n", text)):
        start = max(at, text.find(piece.text.partition("\n")[0].rstrip(), at))
        line += text.count("\n", at, start)
        yield Prose(f"line {line}", piece.text)
        line += text.count("\n", start, start + len(piece.text))
        at = start + len(piece.text)


def read_markdown(data: bytes) -> Iterator[Block]:
    """Yield Markdown's blocks as they are written, under their headings."""
    from markdown_it import MarkdownIt

    text, headings = decoded(data), Headings()
    if front := _FRONT_MATTER.match(text):
        yield Prose("", front[1])
        text = text[front.end() :]
    lines, done = text.split("\n"), 0
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    for at, token in enumerate(tokens):
        if token.level or not token.map:
            continue
        start, end = token.map
        # The parser makes no token for a link's definition.
        yield Prose(headings.place, "\n".join(lines[done:start]))
        done = end
        if token.type == "heading_open":
            headings.enter(int(token.tag[1]), tokens[at + 1].content)
        if token.type == "table_open":
            rows = (
                line.strip().removeprefix("|") for line in [lines[start], *lines[start + 2 : end]]
            )
            cells = [[c.replace("\\|", "|") for c in re.split(r"(?<!\\)\|", row)] for row in rows]
            yield Table(headings.place, cells)
        else:
            yield Prose(headings.place, "\n".join(lines[start:end]))
    yield Prose(headings.place, "\n".join(lines[done:]))


def read_csv(data: bytes) -> Iterator[Block]:
    """Yield a table of values that are separated by commas, semicolons or tabs."""
    csv.field_size_limit(2**31 - 1)
    text = decoded(data)
    # Excel takes the delimiter from such a first line.
    if named := re.match(r'"?sep=(.)"?\n', text):
        text = text[named.end() :]
    delimiter = named[1] if named else max(_DELIMITERS, key=lambda each: _fit(text, each))
    rows: list[list[str]] = []
    try:
        rows.extend(_rows(text, delimiter, strict=True))
    except csv.Error as error:
        if "end of data" in str(error):
            raise Unreadable(f"it has a quote in row {len(rows) + 1} that is not closed") from None
        rows = list(_rows(text, delimiter))
    yield Table("", rows, is_sheet=True)


def _rows(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _fit(text: str, delimiter: str) -> tuple[int, int]:
    """Count the first rows that a delimiter cuts into equally many cells, and those cells."""
    # The standard library's Sniffer fails on a title above the header.
    widths = [len(row) for row in islice(_rows(text[:200_000], delimiter), _SAMPLE_ROWS)]
    return max(((widths.count(width), width) for width in widths if width > 1), default=(0, 0))
