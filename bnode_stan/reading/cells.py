"""Cells as tidy text, and the grid of them that a file holds before its header is known."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
import pandas as pd

from bnode_stan.reading.limits import check_size

FOOTNOTE_MARK = (
    r" ?(?:[*†‡§#]+|[(\[](?:[a-z]|note ?\d+|(?:prov|prelim|est|revis|incompl|partial)[a-z.]*)[)\]])"
)
_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Grid:
    """A file's cells: text indexed by row number, or typed columns that already have their names."""

    cells: pd.DataFrame
    named: bool = False
    separator: str = ""
    notes: tuple[str, ...] = ()
    one_of_several: bool = False
    from_1904: bool = False  # where serial dates count from


def cell_text(cell: object) -> str:
    """A typed cell as text that reads back as the same value."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell is pd.NaT or cell is pd.NA:
        return ""
    if isinstance(cell, float | np.floating):
        text = "" if np.isnan(cell) else repr(float(cell)).removesuffix(".0")
        # A fourth decimal keeps 1.234 from being taken for a thousand and more.
        return f"{text}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    if isinstance(cell, datetime.datetime):
        return cell.replace(tzinfo=None).isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(cell)


def tidy(texts: pd.Series) -> pd.Series:
    """Text without padding, invisible characters, or what keeps it text in a spreadsheet: `="01"`, `'-5 to 0`."""
    odd = texts.str.contains(r"""[^ -~]|  |^="|^'[-+=@]""")
    if odd.any():
        distinct = pd.Series(texts[odd].unique(), dtype="str")
        mended = (
            distinct.str.normalize("NFC")
            .str.replace("\x1b\\[[0-9;]*m|[\x00\u200b\u200e\u200f\ufeff\x1a]", "", regex=True)
            .str.replace("[\\s\u00a0\u2009\u202f\u3000]+", " ", regex=True)
            .str.replace(r'^="(.*)"$', r"\1", regex=True)
            .str.replace(r"^'([-+=@])", r"\1", regex=True)
        )
        texts = texts.mask(odd, texts[odd].map(pd.Series(mended.array, index=distinct)))
    return texts.str.strip()


def as_text(column: pd.Series) -> pd.Series:
    """Any column as text, with missing cells empty."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("")
    if column.dtype == object:
        return column.map(cell_text).astype("str")
    codes, distinct = pd.factorize(column)
    texts = pd.array([*map(cell_text, distinct), ""], dtype="str")
    return pd.Series(texts.take(codes), index=column.index, name=column.name)


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def text_cells(rows: Iterable[Sequence[str]]) -> pd.DataFrame:
    """Ragged rows as columns of text, indexed by row number. A cell past its row's end is NaN.

    Empty rows are left out. Rows are packed a batch at a time, as Python's strings take 60 bytes a cell.
    """
    import pyarrow  # type: ignore[import-untyped,unused-ignore]

    blocks, numbers = [], []
    count = width = 0
    for batch in _batches(rows):
        sizes = np.array([len(row) for row in batch])
        width = max(width, int(sizes.max()))
        check_size(rows=count + len(batch), columns=width)
        flat = tidy(pd.Series(list(chain.from_iterable(batch)), dtype="str"))
        starts = np.cumsum(sizes) - sizes
        filled = np.concatenate([[0], np.cumsum((flat != "").to_numpy())])
        kept = np.flatnonzero(filled[starts + sizes] > filled[starts])
        across = np.arange(width)[:, None]
        places = np.where(across < sizes[kept], starts[kept] + across, -1).ravel()
        blocks.append((pyarrow.array(flat.array.take(places, allow_fill=True)), len(kept), width))
        numbers += (count + kept + 1).tolist()
        count += len(batch)
    columns = {}
    for j in range(width):
        pieces = [
            block[j * height : (j + 1) * height] if j < wide else pyarrow.nulls(height, block.type)
            for block, height, wide in blocks
        ]
        columns[j] = pd.array(pyarrow.chunked_array(pieces), dtype="str")
    return pd.DataFrame(columns, index=np.array(numbers, dtype=int), copy=False)


def _batches(rows: Iterable[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    batch: list[Sequence[str]] = []
    cells = 0
    for row in rows:
        batch.append(row)
        cells += len(row) + 1
        if cells > _CELLS_AT_ONCE:
            yield batch
            batch, cells = [], 0
    if batch:
        yield batch


def joined(columns: Sequence[pd.Series], joint: str) -> pd.Series:
    """Columns of text, side by side."""
    return reduce(lambda left, right: left + joint + right, columns)
