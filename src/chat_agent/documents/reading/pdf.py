"""Reading PDF, which stores placed characters, so that paragraphs and tables must be inferred."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_PAGEOBJ_IMAGE

from chat_agent.documents.reading.pieces import size_of
from chat_agent.documents.reading.types import Block, Limits, Omission, Prose, Table, Unreadable

# Fonts give these for ligatures and for some Chinese characters, and no query would match them.
_LOOK_ALIKES = re.compile("[\u2f00-\u2fdf\uf900-\ufaff\ufb00-\ufb06]")
# PDFium marks the hyphen of a word that is split between lines with one of these.
_SOFT_HYPHEN = re.compile("[\x02\ufffe]")
_BULLET = re.compile(r"\W|\(?\w{1,2}[.)、]")
_UNSPACED = re.compile("[\u2e80-\u9fff\uff00-\uffef]{2}")
# A gap of this many times the height of the text lies between cells, not between words.
_CELL_GAP = 0.7
_FULL_LINE = 0.75
# A table goes on after this many lines without cells, such as a wrapped cell or a page's footer.
_LONGEST_BREAK = 6


class _Cell(NamedTuple):
    text: str
    left: float
    right: float


_Line = Sequence[_Cell]


def read_pdf(data: bytes, limits: Limits) -> Iterator[Block]:
    """Yield each page's paragraphs and tables."""
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == FPDF_ERR_PASSWORD:
            raise Unreadable("it needs a password; save a copy without one") from None
        raise
    limits.check_pages(len(document))
    layout, scans, has_text = _Layout(), 0, False
    for number, page in enumerate(document, 1):
        if lines := list(_lines(page.get_textpage())):
            has_text = True
            yield from layout.blocks(f"page {number}", lines)
        else:
            scans += any(page.get_objects([FPDF_PAGEOBJ_IMAGE]))
        page.close()
    if scans and not has_text:
        raise Unreadable("it is a scan with no text; run text recognition (OCR) on it first")
    if scans:
        yield Omission(f"there is only a picture on {scans:,} of its {len(document):,} pages")


def _lines(page: Any) -> Iterator[_Line]:
    text = page.get_text_range()
    # The text's offsets are those of the page's characters only if none was added or dropped.
    is_placed = len(text) == page.count_chars()
    for line in re.finditer(r"\S[^\r\n]*", text if is_placed else page.get_text_bounded()):
        if not is_placed:
            yield [_Cell(_cleaned(line[0]), 0, 0)]
            continue
        words = [word.span() for word in re.compile(r"\S+").finditer(text, *line.span())]
        edges = [(page.get_charbox(a, True), page.get_charbox(b - 1, True)) for a, b in words]
        cuts = [
            at
            for at, ((_, last), (first, _)) in enumerate(pairwise(edges), 1)
            if first[0] - last[2] > _CELL_GAP * (last[3] - last[1])
        ]
        if cuts[:1] == [1] and _BULLET.fullmatch(text, *words[0]):
            del cuts[0]
        yield [
            _Cell(_cleaned(text[words[a][0] : words[b - 1][1]]), edges[a][0][0], edges[b - 1][1][2])
            for a, b in pairwise([0, *cuts, len(words)])
        ]


def _cleaned(text: str) -> str:
    text = _SOFT_HYPHEN.sub("", text)
    return _LOOK_ALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).strip()


class _Layout:
    """Sorts lines into prose and tables, and carries a table's header over a break."""

    def __init__(self) -> None:
        self._header: _Line = ()
        self._lines_since_table = 0

    def blocks(self, place: str, lines: Sequence[_Line]) -> Iterator[Block]:
        longest = max(size_of(line[0].text) for line in lines)
        for has_cells, group in groupby(lines, lambda line: len(line) > 1):
            run = list(group)
            goes_on = has_cells and self._goes_on(run[0])
            if goes_on or (has_cells and len(run) > 1):
                self._header, self._lines_since_table = self._header if goes_on else run[0], 0
                header = [cell.text for cell in self._header]
                rows = (row for row in map(self._in_columns, run) if row != header)
                yield Table(place, [header, *rows])
            else:
                self._lines_since_table += len(run)
                yield Prose(place, _unwrapped([" ".join(c.text for c in r) for r in run], longest))

    def _goes_on(self, line: _Line) -> bool:
        """Whether a line looks like a further row of the last table."""
        if self._lines_since_table > _LONGEST_BREAK or len(line) > len(self._header):
            return False
        return all(min(_distance(cell, head) for head in self._header) < 0 for cell in line)

    def _in_columns(self, line: _Line) -> list[str]:
        """Put a line's cells under the header's, which shows where the empty ones are."""
        if len(line) >= len(self._header):
            return [cell.text for cell in line]
        row = [""] * len(self._header)
        for cell in line:
            distances = [_distance(cell, head) for head in self._header]
            row[distances.index(min(distances))] += f" {cell.text}"
        return [text.strip() for text in row]


def _distance(one: _Cell, other: _Cell) -> float:
    """Measure the horizontal gap between cells, which is negative if they overlap."""
    return max(one.left, other.left) - min(one.right, other.right)


def _unwrapped(lines: Sequence[str], longest: int) -> str:
    """Join a line that fills the page's width to the next, since its paragraph goes on there."""
    parts = [lines[0]]
    for before, line in pairwise(lines):
        is_full = size_of(before) > max(40, _FULL_LINE * longest)
        space = "" if _UNSPACED.fullmatch(before[-1:] + line[:1]) else " "
        parts += [space if is_full else "\n", line]
    return "".join(parts)
