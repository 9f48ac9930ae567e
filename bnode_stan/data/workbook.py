"""The sheets of xlsx, xls and ods workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bnode_stan.data.cells import Grid, cell_text, text_cells
from bnode_stan.data.limits import check_bytes, check_size
from bnode_stan.data.names import matching
from bnode_stan.data.wording import listed, quoted
from bnode_stan.errors import InputError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


def workbook_grids(content: bytes, sheet: str | None) -> Iterator[Grid]:
    """The sheet asked for, or else each visible sheet in turn."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if content.startswith(b"PK"):
            _check_extent(zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        for name in names if sheet is None else [_find_sheet(sheet, book.sheet_names)]:
            cells = text_cells(_rows(book.get_sheet_by_name(name, load_merged_cells=True)))
            chosen = sheet is None and len(names) > 1
            note = f"sheet {quoted(name)} of {len(names)} (--sheet picks another)"
            yield Grid(cells, notes=(note,) if chosen else (), one_of_several=chosen)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the workbook cannot be read ({error}). Save it again as xlsx or CSV.") from error


def _find_sheet(wanted: str, names: list[str]) -> str:
    if found := matching(wanted, names):
        return found[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"there is no sheet {quoted(wanted)}. Give --sheet one of {listed(names, 30)}.")


def _check_extent(archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far from the table can fill the memory."""
    check_bytes(sum(part.file_size for part in archive.infolist()))
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            last_row, letters = 0, set()
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                letters.add(cell[1])
                last_row = max(last_row, int(cell[2]))
            widths = (sum((c - 64) * 26**i for i, c in enumerate(reversed(column))) for column in letters)
            check_size(rows=last_row, columns=max(widths, default=0))


def _rows(sheet: "CalamineSheet") -> Iterator[list[str]]:
    """Rows of text, in which a cell merged down several rows stands in each of them."""
    if sheet.start is None:
        return
    check_size(rows=sheet.height, columns=sheet.width)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            # A count merged over several rows is their sum, so only labels, dates and years repeat.
            if left < len(row) and (left == sheet.start[1] or not isinstance(rows[top][left], float)):
                row[left] = rows[top][left]
    for row in rows:
        yield [cell_text(cell) for cell in row]
