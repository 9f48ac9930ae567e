"""Cells as tidy text, and the grid of them that a file holds before its header is known."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
import pandas as pd

from bnode_stan.data.limits import check_size

_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Grid:
    """A file's cells: text indexed by row number, or typed columns that already have their names."""

    cells: pd.DataFrame
    named: bool = False
    separator: str = ""
    notes: tuple[str, ...] = ()
    one_of_several: bool = False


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
    """Text without padding, invisible characters or a spreadsheet's `="01"` wrapping."""
    odd = texts.str.contains(r'[^ -~]|  |^="')
    if odd.any():
        distinct = pd.Series(texts[odd].unique(), dtype="str")
        mended = (
            distinct.str.normalize("NFC")
            .str.replace("\x1b\\[[0-9;]*m|[\x00\u200b\u200e\u200f\ufeff\x1a]", "", regex=True)
            .str.replace("[\\s\u00a0\u2009\u202f\u3000]+", " ", regex=True)
            .str.replace(r'^="(.*)"$', r"\1", regex=True)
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
    """Ragged rows as columns of text, without the empty rows. A cell past its row's end is NaN."""
    pieces: list[pd.Series] = []
    pending: list[Sequence[str]] = []
    lengths: list[int] = []
    waiting = width = 0

    def pack() -> None:
        check_size(rows=len(lengths), columns=width)
        pieces.append(tidy(pd.Series(list(chain.from_iterable(pending)), dtype="str")))
        pending.clear()

    for row in rows:
        pending.append(row)
        lengths.append(len(row))
        width = max(width, len(row))
        waiting += len(row) + 1
        if waiting > _CELLS_AT_ONCE:
            pack()
            waiting = 0
    pack()
    flat = pd.concat(pieces, ignore_index=True)
    pieces.clear()
    sizes = np.array(lengths, dtype=np.int64)
    starts = np.cumsum(sizes) - sizes
    filled = np.concatenate([[0], np.cumsum((flat != "").to_numpy(), dtype=np.int32)])
    kept = np.flatnonzero(filled[starts + sizes] > filled[starts])
    starts, sizes = starts[kept], sizes[kept]
    # Arrow joins an array's chunks at every `take`, so join them once.
    packed = flat.array.take(np.arange(len(flat)))
    del flat
    columns = {j: packed.take(np.where(j < sizes, starts + j, -1), allow_fill=True) for j in range(width)}
    return pd.DataFrame(columns, index=kept + 1, copy=False)


def joined(columns: Sequence[pd.Series], joint: str) -> pd.Series:
    """Columns of text, side by side."""
    return reduce(lambda left, right: left + joint + right, columns)
