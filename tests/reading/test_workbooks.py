"""Each kind of workbook: its date system, its percentages, and its size before it is loaded."""

import io
import struct
import zipfile

import openpyxl
import pytest
import python_calamine
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from bnode_stan.errors import InputError
from bnode_stan.reading import limits

HEADER = ["date", "positive", "tests"]
SERIAL_1900, SERIAL_1904 = 45297, 43835  # 6 January 2024


def cells(from_1904, stray):
    """By row and column. Those of column 1 are shown as percentages."""
    first = SERIAL_1904 if from_1904 else SERIAL_1900
    rows = [HEADER, [first, 0.125, 0.5], [first + 7, 0.07, 40]]
    return {(i, j): x for i, row in enumerate(rows) for j, x in enumerate(row)} | (
        {stray: 1} if stray else {}
    )


def zipped(parts):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return saved.getvalue()


def xlsx(from_1904=False, stray=None):
    book = openpyxl.Workbook()
    if from_1904:
        book.epoch = CALENDAR_MAC_1904
    for (i, j), value in cells(from_1904, stray).items():
        book.active.cell(i + 1, j + 1, value).number_format = ["General", "0.0%", '0"%"'][min(j, 2)]
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def xls(from_1904=False, stray=None):
    book = xlwt.Workbook()
    book.dates_1904 = from_1904
    sheet = book.add_sheet("Data")
    for (i, j), value in cells(from_1904, stray).items():
        sheet.write(i, j, value, xlwt.easyxf(num_format_str="0.0%" if j == 1 else "General"))
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def ods(from_1904=False, stray=None):
    def cell(j, value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="{"percentage" if j == 1 else "float"}" office:value="{value}"/>'

    def blank(rows, columns):
        blanks = f'<table:table-cell table:number-columns-repeated="{columns}"/>'
        return f'<table:table-row table:number-rows-repeated="{rows}">{blanks}</table:table-row>'

    table = cells(from_1904, None)
    rows = "".join(
        f"<table:table-row>{''.join(cell(j, table[i, j]) for j in range(3))}</table:table-row>"
        for i in range(3)
    )
    if stray:
        before = f'<table:table-cell table:number-columns-repeated="{stray[1]}"/>'
        rows += f"{blank(stray[0] - 3, 1)}<table:table-row>{before}{cell(0, 1)}</table:table-row>"
    origin = '<table:null-date table:date-value="1904-01-01"/>'
    settings = f"<table:calculation-settings>{origin}</table:calculation-settings>"
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    # LibreOffice pads a formatted sheet with a million empty rows.
    sheet = (
        f'{settings * from_1904}<table:table table:name="Data">{rows}{blank(1_000_000, 1024)}</table:table>'
    )
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}>{body}</office:document-content>",
        }
    )


def xlsb(from_1904=False, stray=None):
    def record(kind, content=b""):
        return (
            bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(content)]) + content
        )

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    rows = b""
    for (i, j), value in cells(from_1904, stray).items():
        head = struct.pack("<II", j, j == 1)
        rows += record(0, struct.pack("<I", i) + bytes(21))
        rows += (
            record(6, head + text(value))
            if isinstance(value, str)
            else record(5, head + struct.pack("<d", value))
        )
    styles = b"".join(
        record(47, struct.pack("<HH", 0, number_format) + bytes(12)) for number_format in (0, 10)
    )
    book = record(153, struct.pack("<I", from_1904) + bytes(8)) + record(
        156, bytes(8) + text("rId1") + text("Data")
    )
    link = '<Relationship Id="rId1" Type="worksheet" Target="worksheets/sheet1.bin"/>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "xl/workbook.bin": book + record(144) + record(132),
            "xl/_rels/workbook.bin.rels": f"<Relationships>{link}</Relationships>",
            "xl/styles.bin": record(617, struct.pack("<I", 2)) + styles + record(618),
            "xl/worksheets/sheet1.bin": record(148, bytes(16))
            + record(145)
            + rows
            + record(146)
            + record(130),
        }
    )


KINDS = pytest.mark.parametrize("workbook", [xlsx, xls, ods, xlsb])


@KINDS
@pytest.mark.parametrize("from_1904", [False, True])
def test_a_workbook_reads_as_its_csv_does(shown, workbook, from_1904):
    assert shown(workbook(from_1904)) == shown(
        "date,positive,tests\n2024-01-06,12.5%,0.5\n2024-01-13,7%,40\n"
    )


@KINDS
def test_a_stray_cell_far_from_the_table_is_refused_before_the_sheet_is_loaded(read, workbook, monkeypatch):
    opened = python_calamine.CalamineWorkbook.from_filelike

    class Unloadable:
        """Only xlsx and xlsb can be opened without loading their sheets."""

        def __init__(self, file):
            assert workbook in (xlsx, xlsb)
            self.sheets_metadata = opened(file).sheets_metadata

        from_filelike = classmethod(lambda cls, file: cls(file))

    monkeypatch.setattr(python_calamine, "CalamineWorkbook", Unloadable)
    monkeypatch.setattr(limits, "MAX_CELLS", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 cells"):
        read(workbook(stray=(100, 100)))


@KINDS
def test_a_cut_workbook_is_refused(read, workbook):
    with pytest.raises(InputError, match=r"(?i)save it again"):
        read(workbook()[:700])
