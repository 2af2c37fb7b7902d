"""Reading Excel files."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from chat_agent.documents.reading.types import Block, Omission, Table, Unreadable

# The library holds every cell between a sheet's corners, and ends the process if it cannot.
_MOST_CELLS = 50_000_000
_EXTENT = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def read_workbook(data: bytes) -> Iterator[Block]:
    """Yield each visible sheet, with the values that its formulas last had."""
    _check_extent(zipfile.ZipFile(io.BytesIO(data)))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for about in workbook.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            yield Omission("its hidden sheets are left out")
        elif about.typ == SheetTypeEnum.WorkSheet:
            sheet = workbook.get_sheet_by_name(about.name)
            rows = [[shown(cell) for cell in row] for row in sheet.to_python(False)]
            for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
                for row in rows[top : bottom + 1]:
                    covered = len(row[left : right + 1])
                    row[left : right + 1] = rows[top][left : left + 1] * covered
            yield Table(about.name, rows, is_sheet=True)


def _check_extent(archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        # The extent that a sheet states is quick to read, but counts cells that are only formatted.
        if (
            name.startswith("xl/worksheets/")
            and _area(_EXTENT, archive.open(name).read(2048)) > _MOST_CELLS
            and _area(_FILLED_CELL, archive.read(name)) > _MOST_CELLS
        ):
            raise Unreadable("it has a sheet that spans too many cells; delete any far-off ones")


def _area(addresses: re.Pattern[bytes], xml: bytes) -> int:
    """Count the cells from A1 to the last row and column that are named."""
    width = height = 0
    for found in addresses.finditer(xml):
        column = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(found[1])))
        width, height = max(width, column), max(height, int(found[2]))
    return width * height


def shown(value: object) -> str:
    """Write a cell's value."""
    if isinstance(value, float):
        # Excel keeps fifteen digits, and any beyond them are rounding noise.
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
