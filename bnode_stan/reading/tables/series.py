"""Long tables: picking rows, naming series, and explaining times that repeat."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np
import pandas as pd

from bnode_stan.data.frame import TIME
from bnode_stan.errors import InputError
from bnode_stan.reading.cells import as_text, joined
from bnode_stan.reading.column_names import find_column, is_replicate, is_stratum, matching, nearest_first
from bnode_stan.reading.numbers import holds_numbers
from bnode_stan.wording import argument, listed, moment, quoted

_BLANK = "(blank)"
_MOST_STRATA = 4


def rows_where(body: pd.DataFrame, where: Mapping[str, str]) -> np.ndarray:
    """Which rows meet every condition."""
    keep = np.ones(len(body), dtype=bool)
    for name, given in where.items():
        wanted = str(given).strip()
        texts = as_text(body[find_column(name, body.columns, "--where")])
        present = texts[keep].unique().tolist()
        found = matching("" if wanted == _BLANK else wanted, present)
        if not found and wanted.isdecimal():
            # A spreadsheet strips the zero from a code such as 01.
            found = [text for text in present if text.isdecimal() and text.lstrip("0") == wanted.lstrip("0")]
        if not found:
            garbled = not wanted.isascii() and not all(text.isascii() for text in present)
            raise InputError(
                f"no row has {quoted(wanted)} in column {quoted(texts.name)}"
                f"{'' if keep.all() else ' and meets the conditions before it'}. "
                f"Give --where one of {listed(nearest_first(wanted, present), 12)}."
                + (" If those look garbled, name the file's --encoding." if garbled else "")
            )
        keep &= texts.isin(found).to_numpy()
    return keep


def rows_in_time_asked(body: pd.DataFrame, times: pd.Series, where: Mapping[str, str]) -> np.ndarray:
    """Which rows meet the conditions that pick times, such as a season, and not those that pick series."""
    columns = {name: body[find_column(name, body.columns, "--where")] for name in where}
    timely = [name for name, column in columns.items() if column.groupby(times.array).nunique().max() <= 1]
    return rows_where(body, {name: where[name] for name in timely})


def series_labels(body: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    labels = joined([as_text(body[name]) for name in names], " / ")
    if len(names) > 1:
        labels = labels.str.replace(r"^( / )+|( / )+$", "", regex=True)
    return labels.mask(labels == "", _BLANK)


def strata_of(keys: pd.DataFrame, others: pd.DataFrame) -> list[str]:
    """Those of `others` that tell apart rows of the same time and series, unless they only number replicates."""
    repeated = keys.duplicated(keep=False).to_numpy()
    groups = keys.groupby(list(keys.columns), sort=False).ngroup().to_numpy()
    return [name for name in _telling_columns(groups[repeated], others[repeated]) if not is_replicate(name)]


def refuse_repeats(keys: pd.DataFrame, others: pd.DataFrame, by: Sequence[str], advice: str) -> NoReturn:
    """Refuse rows that share their time and series, naming those of `others` that tell them apart."""
    repeated = keys.duplicated(keep=False).to_numpy()
    groups = keys.groupby(list(keys.columns), sort=False).ngroup().to_numpy()
    first = np.flatnonzero(groups == groups[repeated][0])
    cause = f"{moment(keys[TIME].iloc[first[0]])} is the time of {len(first):,} rows"
    strata = _telling_columns(groups[repeated], others[repeated])
    if not strata:
        numbers = ", ".join(map(str, keys.index[first[:3]])) + ", ..." * (len(first) > 3)
        raise InputError(
            f"{cause} ({numbers}), and no column tells them apart. "
            + (advice.strip() or "Keep one row for each time, or pass --count-rows if each row is one case.")
        )
    examples = others.iloc[first[:1]]
    picks = " ".join(f"--where {argument(f'{name}={as_text(examples[name]).iloc[0]}')}" for name in strata)
    choices = " and ".join(f"{quoted(name)} ({listed(as_text(others[name]).unique(), 4)})" for name in strata)
    raise InputError(
        f"{cause}, which differ in {choices}. Pick one series, as in {picks}, "
        f"or read them all with --by {argument(','.join([*by, *strata]))}.{advice}"
    )


def _telling_columns(groups: np.ndarray, others: pd.DataFrame) -> list[str]:
    """Few columns that together tell apart the rows of each group. Labels are preferred to numbers."""
    times = len(np.unique(groups))
    codes = {
        name: pd.factorize(column, use_na_sentinel=False)[0] for name, column in others.iloc[:, :100].items()
    }
    labels = [name for name in codes if is_stratum(str(name)) or not holds_numbers(others[name])]
    # A numeric code comes back at every time, which a measurement does not.
    coded = [name for name in codes if times > 1 and (codes[name].max() + 1) * times <= 1.5 * len(groups)]
    for candidates in (labels, labels + coded):
        chosen: list[str] = []
        split = pd.factorize(groups)[0]
        while candidates and len(chosen) < _MOST_STRATA and split.max() + 1 < len(split):
            finer = {
                name: pd.factorize(split * (codes[name].max() + 1) + codes[name])[0] for name in candidates
            }
            best = max(finer, key=lambda name: finer[name].max())
            if finer[best].max() == split.max():
                break
            chosen.append(str(best))
            split = finer[best]
        if split.max() + 1 == len(split):
            return chosen
    # A stray repeat should not hide the column that explains all the rest.
    return chosen if split.max() + 1 > 0.9 * len(split) else []
