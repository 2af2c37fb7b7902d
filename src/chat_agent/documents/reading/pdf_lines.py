"""Finding a PDF page's lines and their cells, from where its words are placed.

PDFium's order of words is kept, but not its line breaks, which split some rows and merge others.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from pypdfium2.raw import FPDFText_GetCharAngle

# Fonts give these for ligatures and for some Chinese characters, and no query would match them.
_LOOK_ALIKES = re.compile("[\u2f00-\u2fdf\uf900-\ufaff\ufb00-\ufb06]")
# PDFium marks the hyphen of a word that is split between lines with one of these.
_SOFT_HYPHEN = re.compile("[\x02\ufffe]")
_BULLET = re.compile(r"\W|\(?\w{1,2}[.)、]")
_UNSPACED = re.compile("[\u2e80-\u9fff\uff00-\uffef]{2}")
# These distances are multiples of the text's height.
_TOUCHING = 0.05
_SAME_LINE = 0.4
_WRAP_GAP = 0.6
_CELL_GAP = 0.7
# Text that starts further up than this begins a column of the page, not a cell of the row.
_TALLEST_ROW = 10


class Cell(NamedTuple):
    """Text that stands apart from its neighbours, with its box. Heights grow up the page."""

    text: str
    left: float = 0
    bottom: float = 0
    right: float = 0
    top: float = 0
    size: float = 0  # This is the height of one line of the text.


Line = Sequence[Cell]


def lines_of(page: Any) -> Iterator[Line]:
    """Yield the lines of PDFium's text page. A table's row is one line, even if its cells wrap."""
    text = page.get_text_range()
    # The text's offsets are those of the page's characters only if none was added or dropped.
    if len(text) != page.count_chars():
        lines = re.findall(r"\S[^\r\n]*", page.get_text_bounded())
        yield from ([Cell(_cleaned(line))] for line in lines)
        return
    row: list[list[Cell]] = []
    for phrase in _phrases(page, text):
        if row and _is_beside(row, phrase):
            if len(row) > 1 and any(phrase.left < line.right for line in row[-1]):
                # The line that seemed to wrap starts an indented row.
                first = row[-1].pop()
                yield from _finished(row)
                row = [[first]]
            row.append([phrase])
        elif row and _wraps(row, phrase):
            row[-1].append(phrase)
        else:
            yield from _finished(row)
            row = [[phrase]]
    yield from _finished(row)


def space_between(before: str, after: str) -> str:
    """Return what joins the two halves of a wrapped line. Chinese has no spaces."""
    return "" if _UNSPACED.fullmatch(before[-1:] + after[:1]) else " "


def _phrases(page: Any, text: str) -> list[Cell]:
    """Join the words that follow each other closely at one height."""
    words = list(re.finditer(r"(\s*)(\S+)", text.rstrip()))
    if not words:
        return []
    # A page in landscape is often stored on its side.
    angle = FPDFText_GetCharAngle(page, words[len(words) // 2].start(2))
    turns = round(angle / (math.pi / 2)) % 4
    phrases, last, starts_line = list[Cell](), Cell(""), True
    for word in words:
        first, end = (_character(page, at, turns) for at in (word.start(2), word.end() - 1))
        cell = _joined(first, word[2], end)
        size, gap = max(first.size, last.size), first.left - last.right
        shift = abs(first.top + first.bottom - last.top - last.bottom) / 2
        is_broken = "\n" in word[1]
        is_level = phrases and shift <= _SAME_LINE * size and not (is_broken and gap < -size)
        if is_level and (
            gap <= _CELL_GAP * size or (starts_line and _BULLET.fullmatch(phrases[-1].text))
        ):
            is_split_word = is_broken and max(gap, shift) < _TOUCHING * size
            phrases[-1] = _joined(phrases[-1], "" if is_split_word else " ", cell)
        else:
            phrases.append(cell)
            starts_line = not is_level and (first.left < last.left or len(phrases) == 1)
        last = end
    return phrases


def _character(page: Any, at: int, turns: int) -> Cell:
    left, bottom, right, top = page.get_charbox(at, True)
    for _ in range(turns):
        left, bottom, right, top = -top, left, -bottom, right
    return Cell("", left, bottom, right, top, top - bottom)


def _joined(one: Cell, between: str, other: Cell) -> Cell:
    return Cell(
        one.text + between + other.text,
        min(one.left, other.left),
        min(one.bottom, other.bottom),
        max(one.right, other.right),
        max(one.top, other.top),
        max(one.size, other.size),
    )


def _is_beside(row: Sequence[Line], phrase: Cell) -> bool:
    """Whether a phrase starts the row's next cell. Each cell so far is a list of its lines."""
    last, middle = row[-1][-1], (phrase.top + phrase.bottom) / 2
    if phrase.left <= last.right or middle > last.top + _TALLEST_ROW * last.size:
        return False
    return middle > min(cell[-1].bottom for cell in row)


def _wraps(row: Sequence[Line], phrase: Cell) -> bool:
    """Whether a phrase is the next line of the row's last cell."""
    last = row[-1][-1]
    return (
        -_SAME_LINE * last.size < last.bottom - phrase.top < _WRAP_GAP * last.size
        and phrase.left < last.right
        and (len(row) == 1 or phrase.left > row[-2][-1].right)
        and phrase.right > last.left
        # A number does not wrap, so what is under it belongs to the next row.
        and any(map(str.isalpha, last.text))
    )


def _finished(row: Sequence[Line]) -> Iterator[Line]:
    """Yield the row, after any lines of prose that its first cell has gathered."""
    if not row:
        return
    first, *others = row
    reach = -math.inf
    if others:
        # A cell that is centred in its row reaches as far above the others as below them.
        below = min(cell[-1].bottom for cell in others) - first[-1].bottom
        reach = max(first[-1].top, max(cell[0].top for cell in others) + max(0, below))
    prose = sum((line.top + line.bottom) / 2 > reach for line in first)
    yield from ([_whole([line])] for line in first[:prose])
    if others:
        yield [_whole(cell) for cell in (first[prose:], *others)]


def _whole(lines: Iterable[Cell]) -> Cell:
    cell = reduce(lambda a, b: _joined(a, space_between(a.text, b.text), b), lines)
    return cell._replace(text=_cleaned(cell.text))


def _cleaned(text: str) -> str:
    text = _SOFT_HYPHEN.sub("", text)
    return _LOOK_ALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).strip()
