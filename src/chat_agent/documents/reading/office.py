"""Reading Word, Excel and PowerPoint files."""

import datetime
import io
from collections.abc import Iterator
from typing import Any

from chat_agent.documents.reading.types import Block, Limits, Omission, Prose, Table


def read_word(data: bytes) -> Iterator[Block]:
    """Yield a document's text, tables and footnotes, with its tracked changes accepted."""
    import mammoth

    from chat_agent.documents.reading.web import blocks_in

    no_pictures = mammoth.images.img_element(lambda picture: {})
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=no_pictures).value
    return blocks_in(f"<body>{html}</body>")


def read_workbook(data: bytes) -> Iterator[Block]:
    """Yield each visible sheet, with the values that its formulas last had."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for about in workbook.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            yield Omission("its hidden sheets are left out")
        elif about.typ == SheetTypeEnum.WorkSheet:
            sheet = workbook.get_sheet_by_name(about.name)
            rows = [[_shown(cell) for cell in row] for row in sheet.to_python(False)]
            for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
                for row in rows[top : bottom + 1]:
                    covered = len(row[left : right + 1])
                    row[left : right + 1] = rows[top][left : left + 1] * covered
            yield Table(about.name, rows, is_sheet=True)


def _shown(value: object) -> str:
    if isinstance(value, float):
        # Excel keeps fifteen digits, and any beyond them are rounding noise.
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def read_slides(data: bytes, limits: Limits) -> Iterator[Block]:
    """Yield each slide's text, tables, charts and notes."""
    from pptx import Presentation

    slides = Presentation(io.BytesIO(data)).slides
    limits.check_pages(len(slides))
    for number, slide in enumerate(slides, 1):
        place = f"slide {number}"
        yield from _shapes(place, slide.shapes)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            yield Prose(place, notes.text)


def _shapes(place: str, shapes: Any) -> Iterator[Block]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(place, shape.shapes)
        elif shape.has_text_frame:
            yield Prose(place, shape.text_frame.text.replace("\v", "\n"))
        elif getattr(shape, "has_table", False):
            yield Table(place, [[cell.text for cell in row.cells] for row in shape.table.rows])
        elif getattr(shape, "has_chart", False):
            try:
                yield from [_plotted(place, plot) for plot in shape.chart.plots]
            except ValueError:
                yield Omission(f"a chart on {place} is of a kind that is left out")


def _plotted(place: str, plot: Any) -> Table:
    rows = [[s.name, *("" if v is None else _shown(v) for v in s.values)] for s in plot.series]
    return Table(place, [["", *map(str, plot.categories)], *rows])
