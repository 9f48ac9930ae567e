"""Files and data frames as grids of cells. A file's first bytes tell its kind, not its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bnode_stan.errors import InputError
from bnode_stan.reading import limits
from bnode_stan.reading.cells import Grid, as_text, cell_text, tidy
from bnode_stan.reading.formats.delimited import delimited_grid
from bnode_stan.reading.formats.workbook import workbook_grids
from bnode_stan.wording import listed, quoted

_ZIP = b"PK\x03\x04"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_TABLE_NAME = re.compile(r"(?i)\.([ct]sv|tab|txt|dat|xls[xmb]?|ods|parquet)$")
_NOTES_NAME = re.compile(r"(?i)(read.?me|licen[cs]e|metadata|codebook|dictionary)[^/]*$")
_NOT_A_TABLE = re.compile(rb'%PDF|\x89PNG|\x89HDF|\s*(<!doctype|<html|<\?xml|\{\s*"|\[\s*\{)', re.IGNORECASE)


def file_grids(
    path: Path, *, sheet: str | None, encoding: str | None, separator: str | None
) -> Iterator[Grid]:
    """The grids in a file: one, or one for each sheet of a workbook."""
    content, packed_name = _unpacked(_content(path.expanduser()))
    note = (f"{quoted(packed_name)} in the archive",) if packed_name else ()
    grids = _grids(content, Path(packed_name) if packed_name else path, sheet, encoding, separator)
    del content
    return (replace(grid, notes=(*note, *grid.notes)) for grid in grids)


def _grids(
    content: bytes, path: Path, sheet: str | None, encoding: str | None, separator: str | None
) -> Iterator[Grid]:
    if content.startswith((_ZIP, _OLD_WORKBOOK)):
        yield from workbook_grids(content, sheet)
        return
    if sheet is not None:
        raise InputError("it is not a workbook, so it has no sheets. Leave out --sheet.")
    if _NOT_A_TABLE.match(content):
        raise InputError("it is not a table. Save the data as CSV, TSV, xlsx or Parquet.")
    if content.startswith(b"PAR1"):
        grid = frame_grid(_parquet(content))
    else:
        spaced = not {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
        grid = delimited_grid(content, encoding=encoding, separator=separator, may_be_spaced=spaced)
    del content
    yield grid


def frame_grid(frame: pd.DataFrame) -> Grid:
    """A data frame's columns as numbers, dates or text. An index that says something becomes a column."""
    limits.check_size(rows=len(frame), columns=frame.shape[1])
    index = frame.index
    if any(name is not None and name not in frame.columns for name in index.names) or (
        index.name is None and not pd.api.types.is_integer_dtype(index)
    ):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    cells = pd.DataFrame({j: _typed(column) for j, (_, column) in enumerate(frame.items())}, copy=False)
    parts = [name if isinstance(name, tuple) else (name,) for name in frame.columns]
    names = tidy(pd.Series([" ".join(map(cell_text, name)) for name in parts], dtype="str"))
    return Grid(cells.set_axis(names.tolist(), axis=1), named=True, notes=tuple(frame.attrs.get("notes", ())))


def _typed(column: pd.Series) -> pd.Series:
    if column.dtype == object:
        column = column.infer_objects()
    kind = column.dtype.kind
    if kind in "biuf":
        return column.astype(float)
    if kind == "m":
        return pd.Series(pd.TimedeltaIndex(column).total_seconds() / 86_400, index=column.index)
    if kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        return pd.Series(pd.DatetimeIndex(column).tz_localize(None).as_unit("us"), index=column.index)
    return tidy(as_text(column).astype("str"))


def _content(path: Path) -> bytes:
    try:
        limits.check_bytes(path.stat().st_size)
        with path.open("rb") as file:
            return _bounded(file)
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror}). Check the path to the file.") from error


def _bounded(stream: io.BufferedIOBase) -> bytes:
    content = stream.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(content))
    return content


def _unpacked(content: bytes) -> tuple[bytes, str]:
    """The file's bytes, and its name if it was in an archive."""
    packed = io.BytesIO(content)
    try:
        if content.startswith(b"\x1f\x8b"):
            return _bounded(gzip.GzipFile(fileobj=packed)), ""
        if re.match(rb"BZh\d", content):
            return _bounded(bz2.BZ2File(packed)), ""
        if content.startswith(b"\xfd7zXZ"):
            return _bounded(lzma.LZMAFile(packed)), ""
        if content.startswith(_ZIP):
            return _unzipped(zipfile.ZipFile(packed)) or (content, "")
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"it cannot be unpacked ({error}). Download or save it again.") from error
    return content, ""


def _unzipped(archive: zipfile.ZipFile) -> tuple[bytes, str] | None:
    """The one table in an archive, or None where the archive is a workbook."""
    if _WORKBOOK_PARTS & set(archive.namelist()):
        return None
    files = [name for name in archive.namelist() if not re.search(r"/$|__MACOSX|(^|/)\.", name)]
    # Notes come as PDF, as text, or as a table that is named for what it is.
    files = [name for name in files if _TABLE_NAME.search(name)] or files
    files = [name for name in files if not _NOTES_NAME.search(name)] or files
    files = [name for name in files if not name.lower().endswith(".txt")] or files
    if len(files) != 1:
        raise InputError(f"the archive holds {listed(files)}. Unpack it and name one file.")
    limits.check_bytes(archive.getinfo(files[0]).file_size)
    with archive.open(files[0]) as file:
        return file.read(limits.MAX_BYTES), files[0]


def _parquet(content: bytes) -> pd.DataFrame:
    import pyarrow  # type: ignore[import-untyped,unused-ignore]
    import pyarrow.parquet  # type: ignore[import-untyped,unused-ignore]

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        about = file.metadata
        limits.check_size(rows=about.num_rows, columns=about.num_columns)
        limits.check_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        # Text is stored once however often it repeats, so its true size shows only as it is read.
        batches, size = [], 0
        for batch in file.iter_batches(batch_size=4096):
            size += batch.nbytes
            limits.check_bytes(size)
            batches.append(batch)
        frame: pd.DataFrame = pyarrow.Table.from_batches(batches, file.schema_arrow).to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"it is damaged Parquet ({error}). Download or save it again.") from error
    return frame
