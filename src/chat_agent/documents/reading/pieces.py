"""Cutting a file's blocks into pieces that can be recalled and understood alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise, zip_longest

from chat_agent.documents.reading.types import Prose, Table

# Sizes are in UTF-8 bytes, which follow tokens in any language far better than characters do.
_PIECE = 640
_LONGEST_SENTENCE = 1200
# The full stop of an initial or a title, as in "J. Smith" or "Dr. Li", ends no sentence.
_NOT_SHORTENED = r"(?<!\b[A-Z]\.\s)(?<!\b[A-Z][a-z]\.\s)"
# Text is cut at the first of these that gives short enough parts. A cut keeps every character.
_CUTS = (
    # A line break between two words may only wrap a paragraph, so sentences come before it.
    (re.compile(rf"(?<=[^\w,，、]\n){_NOT_SHORTENED}|(?<=\n)(?=\W|\d+[.)] )"), _PIECE),
    (re.compile(rf"(?<=[。！？])(?![”」）])|(?<=[.!?] ){_NOT_SHORTENED}(?![a-z\d.(])"), _PIECE),
    (re.compile(r"(?<=\n)"), _PIECE),
    (re.compile(r"(?<=[\s，；、,;])"), _LONGEST_SENTENCE),
    (re.compile(r"(?<=.)", re.S), _PIECE),
)
_HEADER_SEARCH = 20
_NUMBER = re.compile(r"[-+]?\d[\d.,]*%?")


def pieces_of(blocks: Iterable[Prose | Table]) -> Iterator[Prose]:
    """Join short paragraphs of one place, split long ones, and give every row its header."""
    for piece, following in pairwise(chain(_cut(blocks), [Prose("", "")])):
        # A heading with nothing of its own is already in the place of the section under it.
        is_heading = piece.text.lstrip("# ") == piece.place.rpartition(" › ")[2]
        if not (is_heading and following.place.startswith(f"{piece.place} › ")):
            yield piece


def _cut(blocks: Iterable[Prose | Table]) -> Iterator[Prose]:
    for (kind, place), group in groupby(blocks, lambda block: (type(block), block.place)):
        if kind is Prose:
            yield from _prose(place, [block.text for block in group if isinstance(block, Prose)])
        else:
            for table in (block for block in group if isinstance(block, Table)):
                yield from _table(table)


def size_of(text: str) -> int:
    """Count the text's bytes."""
    return len(text.encode(errors="replace"))


def _prose(place: str, paragraphs: Iterable[str]) -> Iterator[Prose]:
    parts = (part for text in paragraphs if text.strip() for part in _split(f"{text.rstrip()}\n\n"))
    return (Prose(place, text.strip("\n").rstrip()) for text in _packed(parts) if text.strip())


def _split(text: str, depth: int = 0) -> Iterator[str]:
    if depth == len(_CUTS) or size_of(text) <= _CUTS[depth][1]:
        yield text
    else:
        parts = (part for each in _CUTS[depth][0].split(text) for part in _split(each, depth + 1))
        yield from _packed(parts)


def _packed(parts: Iterable[str]) -> Iterator[str]:
    """Join neighbours while they fit in a piece. A scrap, such as a heading, never stands alone."""
    held, size = list[str](), 0
    for part in parts:
        more = size_of(part)
        if size > _PIECE // 8 and size + more > _PIECE:
            yield "".join(held)
            held, size = [], 0
        held.append(part)
        size += more
    yield "".join(held)


def _table(table: Table) -> Iterator[Prose]:
    cleaned = ([" ".join(cell.split()) for cell in row] for row in table.rows)
    rows = [(number, row) for number, row in enumerate(cleaned, 1) if any(row)]
    if not rows:
        return
    used = sorted({at for _, row in rows for at, cell in enumerate(row) if cell})
    rows = [(number, [row[at] for at in used if at < len(row)]) for number, row in rows]
    start, end = _header_in([row for _, row in rows[:_HEADER_SEARCH]])
    titles = (" ".join(dict.fromkeys(filter(None, row))) for _, row in rows[:start])
    yield from _prose(table.place, titles)
    heads, body = [row for _, row in rows[start:end]], rows[end:]
    header = "\n".join(map(_line, heads))
    names = [" ".join(dict.fromkeys(cells)).strip() for cells in zip_longest(*heads, fillvalue="")]
    if not body:
        yield from _prose(table.place, [header])
    for run in _runs(header, body):
        first, last = run[0][0], run[-1][0]
        numbers = f"row {first}" if first == last else f"rows {first}–{last}"
        place = ", ".join(filter(None, [table.place, numbers if table.is_sheet else ""]))
        text = "\n".join([header, *(_line(row) for _, row in run)])
        if size_of(text) <= 4 * _PIECE:
            yield Prose(place, text)
        else:
            for _, row in run:
                yield from _long_row(place, names, row)


def _header_in(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Return where the header starts and ends. It has two rows if its columns are grouped."""
    at = _header_at(rows)
    if at and _groups(rows[at - 1], rows[at]):
        return at - 1, at + 1
    return at, at + 1 + (at + 1 < len(rows) and _groups(rows[at], rows[at + 1]))


def _groups(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """Whether a cell of the upper row spans several names in the lower, and is not a title."""
    if len(set(filter(None, upper))) < 2 or any(map(_NUMBER.fullmatch, lower)):
        return False
    # A merged cell is repeated in each of its columns or, in a CSV file, followed by empty ones.
    neighbours = zip(pairwise(upper), pairwise(lower), strict=False)
    return any(a and b in (a, "") and c and d and c != d for (a, b), (c, d) in neighbours)


def _header_at(rows: Sequence[Sequence[str]]) -> int:
    """Find the first row that is about as full as the others, since titles have fewer cells."""
    filled = [len(set(filter(None, row))) for row in rows]
    usual = sorted(filled)[len(filled) * 3 // 4]
    # A header may leave its corner empty.
    return next(
        at
        for at, cells in enumerate(filled)
        if cells > usual / 2 or (cells == usual - 1 and not rows[at][0])
    )


def _runs(
    header: str, rows: Sequence[tuple[int, list[str]]]
) -> Iterator[list[tuple[int, list[str]]]]:
    """Group numbered rows, more of them under a long header, which each group repeats."""
    room = max(_PIECE * 3 // 4, min(2 * size_of(header), 2 * _PIECE))
    run, size = list[tuple[int, list[str]]](), 0
    for number, row in rows:
        more = size_of(_line(row))
        if run and size + more > room:
            yield run
            run, size = [], 0
        run.append((number, row))
        size += more
    if run:
        yield run


def _long_row(place: str, header: Sequence[str], row: Sequence[str]) -> Iterator[Prose]:
    """Write a row that needs several pieces as named cells, and lead each piece with the first."""
    cells = [(name[:80], cell) for name, cell in zip_longest(header, row, fillvalue="") if cell]
    lines = (f"{name}: {part.strip()}\n" for name, cell in cells for part in _split(cell))
    lead = f"{cells[0][0]}: {cells[0][1][:80]}\n"
    for at, text in enumerate(_packed(lines)):
        yield Prose(place, f"{lead if at else ''}{text}".strip())


def _line(row: Sequence[str]) -> str:
    return " | ".join(cell.replace("|", "\\|") for cell in row).rstrip(" |") or "|"
