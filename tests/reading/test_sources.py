import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import openpyxl
import pandas as pd
import pytest

from bnode_stan.data.describe import describe
from bnode_stan.errors import InputError
from bnode_stan.reading import limits
from bnode_stan.reading.read_table import read_table

TEXT = "date,region,cases\n2024-01-06,Liège,40\n2024-01-13,Liège,55\n"
READ = "time,series,cases 2024-01-06,Liège,40 2024-01-13,Liège,55"
ROWS = [["date", "cases"], ["2024-01-06", 40], ["2024-01-13", 55], ["2024-01-20", 60]]


def workbook(sheets: dict[str, list[list]], merged: str = "") -> bytes:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if merged:
        sheet.merge_cells(merged)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def zipped(content: bytes) -> bytes:
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cases.csv", content)
    return saved.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_option(shown, encoding):
    assert shown(TEXT.encode(encoding), by="region") == READ


def test_another_code_page_is_named(read):
    content = TEXT.replace("Liège", "Москва").encode("cp1251")
    with pytest.raises(InputError, match="--encoding"):
        read(content, where={"region": "Москва"})
    assert len(read(content, where={"region": "Москва"}, encoding="cp1251")) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [(",", ";"), (",", "\t"), (",", "|"), (",", " , "), ("\n", "\r\n"), ("\n", "\r"), ("ge,", "ge\0,")],
)
def test_separators_and_line_ends(shown, old, new):
    assert shown(TEXT.replace(old, new), by="region") == READ


def test_columns_aligned_with_spaces(shown):
    assert shown("  t     y\n  0   1.5\n 10  22.5 \n", name="run.dat") == "time,y 0,1.5 10,22.5"


def test_an_unusual_separator_is_named(shown):
    assert shown(TEXT.replace(",", "~"), by="region", separator="~") == READ


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed_files_are_known_by_their_content(shown, pack):
    assert shown(pack(TEXT.encode()), by="region") == READ


def test_parquet_keeps_its_index_and_codes(shown):
    days = pd.date_range("2024-01-06", periods=2, tz="Pacific/Auckland", name="day")
    frame = pd.DataFrame({"location": "01", "cases": pd.array([40, None])}, index=days)
    assert shown(frame.to_parquet(), by="location") == "time,series,cases 2024-01-06,01,40 2024-01-07,01,"


@pytest.mark.parametrize(
    "times",
    [
        [datetime.date(2024, 1, 7), datetime.date(2024, 1, 14)],
        pd.period_range("2024-01-01", periods=2, freq="W"),
        pd.Categorical(["2024-01-07", "2024-01-14"]),
        pd.array([datetime.date(2024, 1, 7), datetime.date(2024, 1, 14)], dtype="date32[pyarrow]"),
        [20240107, 20240114],
    ],
)
def test_frames_with_any_type_of_date(times):
    frame = read_table(pd.DataFrame({"Date": times, "cases": [1.234, "<5"], "notes": [[1], {}]}))
    assert frame["time"].tolist() == [pd.Timestamp("2024-01-07"), pd.Timestamp("2024-01-14")]
    assert (frame["cases"][0], frame["cases_below"][1]) == (1.234, 5)


def test_a_cover_sheet_is_passed_over_and_the_choice_reported(read):
    content = workbook({"Notes": [["Published", "2024-02-01"]], "North": ROWS, "South": ROWS[:3]})
    assert 'sheet "North" of 3' in describe(read(content))
    assert len(read(content, sheet="south")) == 2
    with pytest.raises(InputError, match='--sheet one of "Notes", "North", "South"'):
        read(content, sheet="East")


def test_workbook_numbers_are_never_thousands_and_merged_dates_fill_their_rows(shown):
    rows = [["date", "sex", "rate"], [datetime.date(2024, 1, 6), "F", 15], [None, "M", 1.234]]
    content = workbook({"Data": rows}, merged="A2:A3")
    assert shown(content, by="sex") == "time,series,rate 2024-01-06,F,15 2024-01-06,M,1.234"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"date,cases\n", "header but no rows"),
        (b"<!DOCTYPE html><title>404</title>", "not a table"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], "cannot be unpacked"),
        (b"PAR1 cut short", "damaged Parquet"),
        (b"\xd0\xcf\x11\xe0 cut short", "workbook cannot be read"),
        (b'date,note,cases\n2024-01-06,"oops,1\n2024-01-07,,2\n', "line 2 has no end"),
    ],
)
def test_broken_files_are_refused_by_name(read, content, message):
    with pytest.raises(InputError, match=f"^cases.csv: .*{message}"):
        read(content)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: it cannot be opened"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
def test_the_limit_on_size_holds_after_unpacking(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match=r"limit of 0\.01 MB"):
        read(pack(TEXT.encode() * 1000))


def test_the_limits_on_rows_and_columns(read):
    with pytest.raises(InputError, match="limit of 2,000,000 rows"):
        read("t,y\n" + "1,1\n" * (limits.MAX_ROWS + 1))
    with pytest.raises(InputError, match="limit of 50,000 columns"):
        read("t,y\n1,1\n" + "1," * limits.MAX_COLUMNS + "1\n", separator=",")


def test_the_one_table_in_an_archive_is_read_and_named(read):
    def archive(*names):
        with zipfile.ZipFile(saved := io.BytesIO(), "w") as packed:
            for name in names:
                packed.writestr(name, TEXT)
        return saved.getvalue()

    frame = read(archive("Query.pdf", "export/Cases.csv", "about.txt", "Metadata_Cases.csv", ".DS_Store"))
    assert '"export/Cases.csv" in the archive' in describe(frame)
    with pytest.raises(InputError, match=r'holds "a\.csv", "b\.xlsx"'):
        read(archive("a.csv", "b.xlsx", "c.pdf"))
