"""The sheets of xlsx, xlsb, xls and ods workbooks."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bnode_stan.errors import InputError
from bnode_stan.reading.cells import Grid, cell_text, text_cells
from bnode_stan.reading.column_names import matching
from bnode_stan.reading.formats.workbook_survey import Place, Span, survey
from bnode_stan.wording import listed, quoted

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def workbook_grids(content: bytes, sheet: str | None) -> Iterator[Grid]:
    """The sheet asked for, or else each visible sheet in turn."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    try:
        surveyed = survey(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        for name in names if sheet is None else [_find_sheet(sheet, book.sheet_names)]:
            percentages = surveyed.percentages(name)
            loaded = book.get_sheet_by_name(name, load_merged_cells=surveyed.merged is None)
            merged = loaded.merged_cell_ranges if surveyed.merged is None else surveyed.merged[name]
            cells = text_cells(_rows(loaded, percentages, merged))
            chosen = sheet is None and len(names) > 1
            notes = [f"sheet {quoted(name)} of {len(names)} (--sheet picks another)"] * chosen
            notes += ["percentages read as they are shown, so 12.5% is 12.5"] * bool(percentages)
            yield Grid(cells, notes=tuple(notes), one_of_several=chosen, from_1904=surveyed.from_1904)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook fails in many ways, in any of four libraries.
        raise InputError(f"the workbook cannot be read ({error}). Save it again as xlsx or CSV.") from error


def _find_sheet(wanted: str, names: list[str]) -> str:
    if found := matching(wanted, names):
        return found[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"there is no sheet {quoted(wanted)}. Give --sheet one of {listed(names, 30)}.")


def _rows(sheet: "CalamineSheet", percentages: list[Place], merged: list[Span]) -> Iterator[list[str]]:
    """Rows of text, in which a cell merged down several rows stands in each of them."""
    if sheet.start is None:
        return
    rows = sheet.to_python(skip_empty_area=False)
    for down, across in percentages:
        if (
            down < len(rows)
            and across < len(rows[down])
            and isinstance(share := rows[down][across], int | float)
        ):
            rows[down][across] = float(f"{100 * share:.15g}")
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            # A count merged over several rows is their sum, so only labels, dates and years repeat.
            if left < len(row) and (left == sheet.start[1] or not isinstance(rows[top][left], float)):
                row[left] = rows[top][left]
    for row in rows:
        yield [cell_text(cell) for cell in row]
