"""Rows with no time. Totals and footnotes are left out and reported; a mistyped date is refused."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text, is_text
from bnode_stan.reading.column_names import calendar_part, is_unnamed, words
from bnode_stan.reading.tables.find_header import cell_kind
from bnode_stan.reading.times.cell import MONTHS, read_stamp
from bnode_stan.wording import cell_in_words, counted, listed, quoted

_TOTAL = r"(?i)(grand )?(totals?|sum|summe|gesamt|insgesamt|totaa?l|totale|i alt):?"
_ROWS_EXAMINED = 1000


def dated_rows(body: pd.DataFrame, times: pd.Series, names: Sequence[str]) -> tuple[pd.Series, list[str]]:
    """Which rows to keep, and a note on the others."""
    dated = times.notna()
    if not dated.any():
        example = as_text(body[names[0]]).iloc[0]
        raise InputError(
            f"column {quoted(names[0])} holds no times that can be read: it begins with {quoted(example)}. "
            'Name another with --time, or give its format, as in --date-format "%d/%m/%Y".'
        )
    if times.dtype.kind == "f" and _ends_in_total(body, times):
        dated.iloc[-1] = False
    if dated.all():
        return dated, []
    places = np.flatnonzero(~dated)
    last_dated = np.flatnonzero(dated)[-1]
    left_out = body.iloc[places]
    # Rows that differ in their time cell come first, so that no mistyped date escapes.
    order = np.argsort(left_out.duplicated(list(names)).to_numpy(), kind="stable")[:_ROWS_EXAMINED]
    texts = pd.DataFrame({name: as_text(column) for name, column in left_out.iloc[order].items()})
    labels = []
    for place, row in zip(places[order], texts.to_dict("records"), strict=True):
        cells = [cell for cell in row.values() if cell]
        time = row[names[0]]
        in_table = len(cells) > 1 or len(row) == 1 or place < last_dated
        if len(names) == 1 and in_table and pd.isna(times.iloc[place]) and _is_mistyped(time):
            raise InputError(
                f"{cell_in_words(as_text(body[names[0]]), time)} is not a time like the others. "
                "Correct it, or pass --date-format."
            )
        if calendar_part(time) and place < last_dated and _is_another_header(cells, body.columns):
            raise InputError(
                f"a second table begins on row {body.index[place]}. Save each in a file of its own."
            )
        labels.append(time or next(iter(cells), ""))
    return dated, [
        f"left out {counted(len(places), 'row')} with no time ({listed(dict.fromkeys(labels), 3)})"
    ]


def _ends_in_total(body: pd.DataFrame, times: pd.Series) -> bool:
    """Whether the last row is a total in which even the times have been added up."""
    if len(times) < 3 or not np.isclose(times.iloc[-1], times.iloc[:-1].sum()):
        return False
    return any(re.fullmatch(_TOTAL, cells.iloc[-1]) for _, cells in body.items() if is_text(cells))


def _is_mistyped(text: str) -> bool:
    """Whether a cell is meant as a time: it has digits, and no words but a month's name."""
    prose = [word for word in words(text) if word.isalpha() and len(word) > 2 and word not in MONTHS]
    year = re.fullmatch(r"(19|20)\d\d([-/](19|20)\d\d)?", text)
    return bool(re.search(r"\d", text)) and not prose and not year and not read_stamp(text)


def _is_another_header(cells: list[str], names: pd.Index) -> bool:
    named = [name for name in names if not is_unnamed(name)]
    return len(cells) > 1 and all(cell_kind(cell) == "text" for cell in cells) and cells != named
