"""Reading PowerPoint files."""

import datetime
import io
from collections.abc import Iterator
from typing import Any

from pptx import Presentation

from chat_agent.documents.reading.marks import lowered, raised, struck
from chat_agent.documents.reading.types import HIDDEN_TEXT, Block, Limits, Omission, Prose, Table
from chat_agent.documents.reading.workbook import shown


def read_slides(data: bytes, limits: Limits) -> Iterator[Block]:
    """Yield each visible slide's text, tables, charts and notes."""
    slides = Presentation(io.BytesIO(data)).slides
    limits.check_pages(len(slides))
    for number, slide in enumerate(slides, 1):
        if slide.element.get("show") in ("0", "false"):
            yield Omission("its hidden slides are left out")
            continue
        place = f"slide {number}"
        yield from _shapes(place, slide.shapes)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            yield Prose(place, _text(notes))


def _shapes(place: str, shapes: Any) -> Iterator[Block]:
    for shape in shapes:
        if shape.element.xpath("./*/p:cNvPr[@hidden='1' or @hidden='true']"):
            yield from [HIDDEN_TEXT] if shape.element.xpath(".//a:t") else []
        elif hasattr(shape, "shapes"):
            yield from _shapes(place, shape.shapes)
        elif shape.has_text_frame:
            yield Prose(place, _text(shape.text_frame))
        elif getattr(shape, "has_table", False):
            rows = shape.table.rows
            yield Table(place, [[_text(cell.text_frame) for cell in row.cells] for row in rows])
        elif getattr(shape, "has_chart", False):
            try:
                yield from list(_chart(place, shape.chart))
            except ValueError:
                yield Omission(f"a chart on {place} is of a kind that is left out")


def _text(frame: Any) -> str:
    for run in (run for paragraph in frame.paragraphs for run in paragraph.runs):
        style = run.font._element
        if shift := float(style.get("baseline", "0").rstrip("%")):
            run.text = raised(run.text) if shift > 0 else lowered(run.text)
        if style.get("strike", "noStrike") != "noStrike":
            run.text = struck(run.text)
    return str(frame.text).replace("\v", "\n")


def _chart(place: str, chart: Any) -> Iterator[Block]:
    """Yield the titles of a chart and of its axes, which often hold the units, and its data."""
    for title in chart._element.xpath(".//c:title"):
        yield Prose(place, "".join(part.text or "" for part in title.iter("{*}t", "{*}v")))
    for plot in chart.plots:
        if chart_points := [row for series in plot.series for row in _points(series)]:
            yield Table(place, [["", "x", "y"], *chart_points])
        else:
            rows = [
                [s.name, *("" if v is None else shown(v) for v in s.values)] for s in plot.series
            ]
            yield Table(place, [["", *(_category(chart, c) for c in plot.categories)], *rows])


def _points(series: Any) -> list[list[str]]:
    """List the points of a scatter chart's series. The library gives only their heights."""
    xs, ys = (
        {point.get("idx"): point.findtext("{*}v") for point in series._element.xpath(path)}
        for path in ("c:xVal//c:pt", "c:yVal//c:pt")
    )
    return [[series.name, xs.get(at, ""), y] for at, y in ys.items()]


def _category(chart: Any, label: str) -> str:
    """Write a category. A date is stored as a count of days."""
    formats = "".join(chart._element.xpath(".//c:cat//c:formatCode/text()")).lower()
    days = label.partition(".")[0]
    if not (days.isdecimal() and any(part in formats for part in ("yy", "mmm", "/d", "/m"))):
        return str(label)
    is_from_1904 = chart._element.xpath("c:date1904[not(@val='0' or @val='false')]")
    start = datetime.date(1904, 1, 1) if is_from_1904 else datetime.date(1899, 12, 30)
    return str(start + datetime.timedelta(int(days)))
