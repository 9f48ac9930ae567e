"""What calamine does not tell of a workbook: how far its sheets reach, its percentages, and its date system.

Calamine loads a sheet as a full rectangle, so one stray cell far from the table can fill the memory. The survey
goes through the filled cells beforehand, and stops at the first that is past the limits.
"""

import io
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath
from xml.parsers import expat

from bnode_stan.reading.limits import check_bytes, check_size

Place = tuple[int, int]  # a row and a column, from 0
Span = tuple[Place, Place]  # the corners of merged cells
Cell = tuple[int, int, bool]  # a place that is filled, and whether it is shown as a percentage
Element = tuple[str, dict[str, str]]

_BUILT_IN_FORMATS = {9: "0%", 10: "0.00%"}
# Kinds of record in an xlsb part, from [MS-XLSB] 2.3.2.
_ROW, _FILLED, _FORMAT, _STYLE, _PROPERTIES, _SHEET, _CELL_STYLES = 0, range(2, 12), 44, 47, 153, 156, 617


@dataclass(frozen=True)
class Survey:
    from_1904: bool
    """Whether serial dates count from 1904, as on early Macs, and not from 1900."""
    percentages: Callable[[str], list[Place]]
    """For a sheet's name. It refuses a sheet that is too large, so call it before loading that sheet."""
    merged: dict[str, list[Span]] | None = None
    """Each sheet's merged cells, for the one format in which calamine cannot find them."""


def survey(content: bytes) -> Survey:
    if not content.startswith(b"PK"):
        return _xls(content)
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_bytes(sum(part.file_size for part in archive.infolist()))
    if "content.xml" in archive.namelist():
        return _ods(archive)
    return _xlsb(archive) if "xl/workbook.bin" in archive.namelist() else _xlsx(archive)


def _measured(cells: Iterable[Cell], loaded: int = 0) -> tuple[list[Place], int]:
    """A sheet's percentages, and the cells in its rectangle together with those `loaded` already."""
    places, rows, columns = [], 0, 0
    for row, column, percentage in cells:
        if row >= rows or column >= columns:
            rows, columns = max(rows, row + 1), max(columns, column + 1)
            check_size(rows=rows, columns=columns, cells=loaded + rows * columns)
        if percentage:
            places.append((row, column))
    return places, loaded + rows * columns


def _is_percentage(number_format: str) -> bool:
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _elements(archive: zipfile.ZipFile, part: str) -> Iterator[Element]:
    """An XML part's opening tags and their attributes, without their prefixes. An absent part has none."""
    found: list[Element] = []
    local = cache(lambda name: name.rpartition(":")[2])
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: found.append(
        (local(tag), {local(name): value for name, value in attributes.items()})
    )
    for name in (name for name in archive.namelist() if name.replace("\\", "/").lower() == part.lower()):
        with archive.open(name) as file:
            while chunk := file.read(100_000):
                parser.Parse(chunk)
                yield from found
                found.clear()


def _parts(archive: zipfile.ZipFile, book: str) -> dict[str, str]:
    """The workbook's parts, by the ids under which it refers to them."""
    links = (link for tag, link in _elements(archive, f"xl/_rels/{book}.rels") if tag == "Relationship")
    return {link["Id"]: str(PurePosixPath("/xl", link["Target"].removeprefix("xl/")))[1:] for link in links}


def _xlsx(archive: zipfile.ZipFile) -> Survey:
    book, parts = list(_elements(archive, "xl/workbook.xml")), _parts(archive, "workbook.xml")
    sheets = {sheet["name"]: parts.get(sheet["id"], "") for tag, sheet in book if tag == "sheet"}
    formats, styles, section = dict(_BUILT_IN_FORMATS), [], ""
    for tag, attributes in _elements(archive, "xl/styles.xml"):
        section = tag if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs") else section
        if (section, tag) == ("numFmts", "numFmt"):
            formats[int(attributes["numFmtId"])] = attributes.get("formatCode", "")
        elif (section, tag) == ("cellXfs", "xf"):
            styles.append(_is_percentage(formats.get(int(attributes.get("numFmtId", 0)), "")))
    percent_styles = {str(number) for number, percentage in enumerate(styles) if percentage}

    def cells(part: str) -> Iterator[Cell]:
        row, column, style = -1, -1, ""
        for tag, attributes in _elements(archive, part):
            if tag == "row":
                row, column = int(attributes.get("r", row + 2)) - 1, -1
            elif tag == "c":
                letters = (address := attributes.get("r", "")).rstrip("0123456789")
                row, column = (
                    (int(address[len(letters) :]) - 1, _column(letters)) if address else (row, column + 1)
                )
                style = attributes.get("s", "0")
            elif tag in ("v", "is"):
                yield row, column, style in percent_styles

    from_1904 = any(tag == "workbookPr" and about.get("date1904") in ("1", "true") for tag, about in book)
    return Survey(from_1904, lambda name: _measured(cells(sheets[name]))[0])


@cache
def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters.upper()))) - 1


def _xlsb(archive: zipfile.ZipFile) -> Survey:
    parts, sheets, from_1904 = _parts(archive, "workbook.bin"), {}, False
    for kind, record in _records(archive, "xl/workbook.bin"):
        if kind == _PROPERTIES:
            from_1904 = bool(record[0] & 1)
        elif kind == _SHEET:
            link = _wide_text(record[8:])
            sheets[_wide_text(record[12 + 2 * len(link) :])] = parts.get(link, "")
    formats, styles = dict(_BUILT_IN_FORMATS), list[bool]()
    for kind, record in _records(archive, "xl/styles.bin"):
        if kind == _FORMAT:
            formats[int.from_bytes(record[:2], "little")] = _wide_text(record[2:])
        elif kind == _CELL_STYLES:
            styles = []  # Those before it are named styles, which cells do not refer to.
        elif kind == _STYLE:
            styles.append(_is_percentage(formats.get(int.from_bytes(record[2:4], "little"), "")))

    def cells(part: str) -> Iterator[Cell]:
        row = 0
        for kind, record in _records(archive, part):
            if kind == _ROW:
                row = struct.unpack_from("<I", record)[0]
            elif kind in _FILLED:
                column, style = struct.unpack_from("<IH", record)
                yield row, column, style < len(styles) and styles[style]

    return Survey(from_1904, lambda name: _measured(cells(sheets[name]))[0])


def _records(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[int, bytes]]:
    """Each record begins with its kind and its length, written seven bits to the byte."""
    stream = io.BytesIO(archive.read(part) if part in archive.namelist() else b"")

    def number() -> int | None:
        value = 0
        for shift in range(0, 28, 7):
            if not (byte := stream.read(1)):
                return None
            value |= (byte[0] & 127) << shift
            if byte[0] < 128:
                break
        return value

    while (kind := number()) is not None:
        yield kind, stream.read(number() or 0)


def _wide_text(record: bytes) -> str:
    return record[4 : 4 + 2 * int.from_bytes(record[:4], "little")].decode("utf-16-le", "replace")


def _ods(archive: zipfile.ZipFile) -> Survey:
    """All sheets are loaded at once, so they share the limit. Rows and cells may stand for many equal ones."""
    found, loaded, from_1904 = {}, 0, False
    elements = _elements(archive, "content.xml")
    names: list[str] = []
    merged: dict[str, list[Span]] = defaultdict(list)

    def cells_until_next_sheet() -> Iterator[Cell]:
        nonlocal from_1904
        rows, columns = range(0), range(0)
        for tag, about in elements:
            if tag == "table":
                names.append(about.get("name", ""))
                return
            if tag == "null-date":
                from_1904 = about.get("date-value", "").startswith("1904")
            elif tag == "table-row":
                rows, columns = (
                    range(rows.stop, rows.stop + int(about.get("number-rows-repeated", 1))),
                    range(0),
                )
            elif tag in ("table-cell", "covered-table-cell"):
                columns = range(columns.stop, columns.stop + int(about.get("number-columns-repeated", 1)))
                if any(name.endswith(("value", "value-type", "formula")) for name in about):
                    yield rows.stop - 1, columns.stop - 1, False
                if (height := int(about.get("number-rows-spanned", 1))) > 1:
                    merged[names[-1]].append(
                        ((rows.start, columns.start), (rows.start + height - 1, columns.start))
                    )
                if about.get("value-type") == "percentage":
                    yield from ((row, column, True) for row in rows for column in columns)

    _measured(cells_until_next_sheet())
    for name in names:  # which grows as the sheets are found
        found[name], loaded = _measured(cells_until_next_sheet(), loaded)
    return Survey(from_1904, lambda name: found.get(name, []), merged)


def _xls(content: bytes) -> Survey:
    """All sheets are loaded at once, so they share the limit."""
    import xlrd

    options = {
        "formatting_info": True,
        "ragged_rows": True,
        "on_demand": True,
        "ignore_workbook_corruption": True,
    }
    found, loaded = {}, 0
    with xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), **options) as book:
        formats = {key: known.format_str or "" for key, known in book.format_map.items()}
        styles = [_is_percentage(formats.get(style.format_key, "")) for style in book.xf_list]
        for name in book.sheet_names():
            sheet = book.sheet_by_name(name)
            cells = (
                (row, column, styles[sheet.cell_xf_index(row, column)])
                for row in range(sheet.nrows)
                for column, kind in enumerate(sheet.row_types(row))
                if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK)
            )
            found[name], loaded = _measured(cells, loaded)
            book.unload_sheet(name)
        return Survey(book.datemode == 1, lambda name: found.get(name, []))
