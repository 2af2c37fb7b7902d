"""Reading PDF, which stores placed characters, so that paragraphs and tables must be inferred."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_PAGEOBJ_IMAGE

from chat_agent.documents.reading.pdf_lines import Cell, Line, lines_of, space_between
from chat_agent.documents.reading.pieces import size_of
from chat_agent.documents.reading.types import Block, Limits, Omission, Prose, Table, Unreadable

_FULL_LINE = 0.75
# A table may go on after this many lines without cells, such as a page's footer and header.
_LONGEST_BREAK = 6
# A heading is at least this many times as tall as a table's text.
_HEADING_SIZE = 1.1
_NUMBER = re.compile(r"\W*\d[\d\W]*")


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
        if lines := list(lines_of(page.get_textpage())):
            has_text = True
            yield from layout.blocks(f"page {number}", lines)
        else:
            scans += any(page.get_objects([FPDF_PAGEOBJ_IMAGE]))
        page.close()
    if scans and not has_text:
        raise Unreadable("it is a scan with no text; run text recognition (OCR) on it first")
    if scans:
        yield Omission(f"there is only a picture on {scans:,} of its {len(document):,} pages")


class _Layout:
    """Sorts lines into prose and tables, and carries a table's header over a break."""

    def __init__(self) -> None:
        self._header: Line = ()
        self._last_row: Line = ()
        self._lines_since_table = 0

    def blocks(self, place: str, lines: Sequence[Line]) -> Iterator[Block]:
        longest = max((size_of(line[0].text) for line in lines if len(line) == 1), default=0)
        above: list[Line] = []
        for has_cells, group in groupby(lines, lambda line: len(line) > 1):
            run = list(group)
            goes_on = has_cells and self._fits(run[0]) and not self._starts_anew(run, above)
            if goes_on or (has_cells and len(run) > 1):
                self._header, self._lines_since_table = self._header if goes_on else run[0], 0
                self._last_row = run[-1]
                header = [cell.text for cell in self._header]
                rows = (row for row in map(self._in_columns, run) if row != header)
                yield Table(place, [header, *rows])
            else:
                self._lines_since_table += len(run)
                yield Prose(place, _unwrapped([" ".join(c.text for c in r) for r in run], longest))
            above += run

    def _fits(self, line: Line) -> bool:
        """Whether a line is near the last table, and has its cells in that table's columns."""
        if self._lines_since_table > _LONGEST_BREAK or len(line) > len(self._header):
            return False
        return all(min(_distance(cell, head) for head in self._header) < 0 for cell in line)

    def _starts_anew(self, run: Sequence[Line], above: Sequence[Line]) -> bool:
        """Whether rows are a table of their own, given the lines above them on their page."""
        between = above[max(0, len(above) - self._lines_since_table) :]
        size = max(cell.size for cell in (*self._header, *run[0]))
        if any(line[0].size > _HEADING_SIZE * size for line in between):
            return True
        if not between or len(run) == 1:
            return False
        if _has_number(self._last_row):
            return not _has_number(run[0])
        # Text at the top of a page may be its running header, but further down it is a caption.
        return len(between) < len(above)

    def _in_columns(self, line: Line) -> list[str]:
        """Put a line's cells under the header's, which shows where the empty ones are."""
        if len(line) >= len(self._header):
            return [cell.text for cell in line]
        row = [""] * len(self._header)
        for cell in line:
            distances = [_distance(cell, head) for head in self._header]
            row[distances.index(min(distances))] += f" {cell.text}"
        return [text.strip() for text in row]


def _has_number(line: Line) -> bool:
    return any(_NUMBER.fullmatch(cell.text) for cell in line)


def _distance(one: Cell, other: Cell) -> float:
    """Measure the horizontal gap between cells, which is negative if they overlap."""
    return max(one.left, other.left) - min(one.right, other.right)


def _unwrapped(lines: Sequence[str], longest: int) -> str:
    """Join a line that fills the page's width to the next, since its paragraph goes on there."""
    parts = [lines[0]]
    for before, line in pairwise(lines):
        is_full = size_of(before) > max(40, _FULL_LINE * longest)
        parts += [space_between(before, line) if is_full else "\n", line]
    return "".join(parts)
