"""CSV and its relatives. chardet finds the encoding and CleverCSV the separator."""

import csv
import io
from collections.abc import Iterator
from itertools import chain

from bnode_stan.errors import InputError
from bnode_stan.reading.cells import Grid, text_cells
from bnode_stan.reading.limits import MAX_LINE, check_size
from bnode_stan.wording import quoted

# A table has too few letters to tell one code page from another: given more to choose from, detectors
# read "Liège" as Czech or Chinese. The other code pages are named with --encoding.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_LETTERS = 20_000
_SAMPLE_LINES = 200
# Only " quotes a cell, so the sniffer need not weigh the apostrophe of Côte d'Or.
_UNSNIFFED = str.maketrans("", "", "\x00'~\\")
_END = "\x03"


def delimited_grid(
    content: bytes, *, encoding: str | None, separator: str | None, may_be_spaced: bool
) -> Grid:
    check_size(rows=max(content.count(b"\n"), content.count(b"\r")))
    encoding = encoding or encoding_of(content)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding=encoding)
        separator = {"\\t": "\t", "tab": "\t"}.get(separator or "", separator) or _separator(
            text, may_be_spaced
        )
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f'--separator {quoted(separator)} must be one character, such as ";", or "tab".')
        if separator != " ":
            check_size(cells=content.count(separator.encode()))
        text.seek(0)
        return Grid(text_cells(_rows(text, separator)), separator=separator)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"it is not text in the encoding {quoted(encoding)}. "
            "Name its encoding, as in --encoding cp1251, or save it as CSV in UTF-8."
        ) from error


def encoding_of(content: bytes) -> str:
    import chardet

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    if found is None:
        raise InputError("it is not text. Save data as CSV, TSV, xlsx or Parquet, and a model as TOML.")
    return found


def _separator(text: io.TextIOWrapper, may_be_spaced: bool) -> str:
    import clevercsv

    # Long lines are cut, so that the sample of a table with dates as columns still has several rows.
    lines = (line[: _SAMPLE_LETTERS // 10].translate(_UNSNIFFED).strip(" \n") for line in _lines(text))
    sample = "\n".join(line for line, _ in zip(filter(None, lines), range(_SAMPLE_LINES), strict=False))
    choices = [",", ";", "\t", "|", *([" "] if may_be_spaced else [])]
    dialect = clevercsv.Detector().detect(sample[:_SAMPLE_LETTERS], delimiters=choices)
    if dialect is None:
        raise InputError('its separator is unclear. Name it, as in --separator ";".')
    return str(dialect.delimiter or "\x1f")


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(f"a line is over the limit of {MAX_LINE:,} characters. Save the data as CSV.")
        yield line


def _rows(text: io.TextIOWrapper, separator: str) -> Iterator[list[str]]:
    # An open quote swallows every line after it, and so also a last line of our own.
    rows = csv.reader(chain(_lines(text), [_END]), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for row in rows:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                break
            yield row
            start = rows.line_num + 1
    except csv.Error:
        pass
    raise InputError(f'a cell on line {start} has no end. Close or remove its quotation mark (").')
