"""The pretrained forecaster as users hold it: which column it reads, and what that column's values are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd

from bnode_stan.checks import check, check_mean_and_sd
from bnode_stan.data.frame import (
    SERIES,
    SETTLED,
    TIME,
    below,
    has_vintages,
    latest,
    reported,
    since,
    value_columns,
)
from bnode_stan.data.periods import cut
from bnode_stan.data.spacing import elapsed
from bnode_stan.errors import InputError
from bnode_stan.pretrained.network import Prior, load_prior
from bnode_stan.pretrained.panel import MOST_STEPS
from bnode_stan.reading.meaning.cumulative import looks_cumulative
from bnode_stan.reading.read_table import read_table
from bnode_stan.wording import moment, quoted

Kind = Literal["counts", "rates", "percent", "proportion"]

CEILINGS = {"percent": 100.0, "proportion": 1.0}
_IN_WORDS = {
    "counts": "counts",
    "rates": "rates or measurements, with no upper limit",
    "percent": "percentages",
    "proportion": "proportions",
}
_LARGEST_COUNT = 1e11  # Larger whole numbers are read as measurements, which may have any size.
# Words in a column's name that say what it holds.
_PERCENT = re.compile(
    r"%|\b(pct|perc|per cent|percent\w*|prozent|po?u?rcent\w*|positivity|(un)?weighted ili|wili)\b"
)
_SHARE = re.compile(r"\b(prop|proportion|share|frac|fraction|anteil)\b")
_MEASURED = re.compile(r"\b(rate|conc|concentration|copies|gc|per (100\w*|capita|million))\b")


def are_counts(kind: Kind | None) -> bool | None:
    """What to tell `read_table` about values of this kind. None leaves it to the values."""
    return None if kind is None else kind == "counts"


@dataclass(frozen=True)
class Forecaster:
    """The pretrained forecaster of one column. `forecaster` makes one, and explains the fields."""

    value: str = "cases"
    kind: Kind | None = None
    total: str | None = None
    window: float = 0.0
    prior: str | None = None
    reporting_delay: tuple[float, float] | None = None
    incomplete: int | None = None
    more: Sequence[str] = ()
    """The other columns, if there are several."""

    def __post_init__(self) -> None:
        for name in self.columns:
            check(
                "value",
                name or 0,
                lambda given: isinstance(given, str),
                "the name of a column, or a list of them",
            )
        check("kind", self.kind, get_args(Kind).__contains__, f"one of {', '.join(get_args(Kind))}")
        check("total", self.total, lambda name: isinstance(name, str) and bool(name.strip()), "a name")
        check("window", self.window, lambda days: days >= 0, "a length of time")
        check_mean_and_sd("reporting_delay", self.reporting_delay, 0.01, 365)
        check(
            "incomplete",
            self.incomplete,
            range(MOST_STEPS + 1).__contains__,
            f"a whole number up to {MOST_STEPS}",
        )
        if self.reporting_delay and self.incomplete:
            raise InputError(
                "--reporting-delay already says which periods are incomplete. Leave out --incomplete."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return self.value, *self.more

    def _changed(self, **fields: Any) -> Self:
        changed = replace(self, **fields)
        changed.__dict__.update({key: x for key, x in self.__dict__.items() if key == "weights"})
        return changed

    def signals(self, frame: pd.DataFrame) -> list[tuple[Self, pd.DataFrame]]:
        """For each column, a settled forecaster of it alone, and its table."""
        return [self._changed(value=name, more=()).settled(frame) for name in self.columns]

    @cached_property
    def weights(self) -> Prior:
        """Once they are read, they travel with the forecaster to workers that cannot see the file."""
        return load_prior(self.prior)

    def with_weights(self, weights: Prior) -> Self:
        changed = replace(self)
        changed.__dict__["weights"] = weights
        return changed

    def description(self) -> str:
        """What ran, in a sentence."""
        source = f", with the prior in {Path(self.prior).name}" if self.prior else ""
        taken = f" It takes {quoted(self.value)} as {_IN_WORDS[self.kind]}." if self.kind else ""
        return f"The model is the pretrained forecaster{source}.{taken}"

    def to_dict(self) -> dict[str, Any]:
        """The fields, as plain values."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def settled(self, frame: pd.DataFrame) -> tuple[Self, pd.DataFrame]:
        """The forecaster with its `kind` decided, and the tidy frame of its column, with any vintages."""
        if self.more:
            frame = read_table(frame, value=self.columns, as_of=True, counts=are_counts(self.kind))
            self.signals(frame)  # which refuses what is wrong
            return self, frame
        name = self.value
        said, known = (
            self.kind or _kind_by_name(name, 0),
            name in getattr(frame, "attrs", {}).get(SETTLED, ()),
        )
        if not (known and has_vintages(frame) and value_columns(frame) == [name]):
            frame = read_table(frame, value=[name], counts=are_counts(said), as_of=True)
        self.refuse_beside_vintages(frame)
        kind = self.kind or _kind_of(name, frame[name].dropna().to_numpy())
        if not (known or kind in CEILINGS):
            _refuse_running_totals(latest(frame), name, kind)
        _check_values(latest(frame), name, kind)
        if self.total is not None:
            _check_total(frame, self.total, kind)
        if kind != "counts" and since(name) not in frame:
            # Measurements are often taken less often than the table has rows.
            # A series with none keeps its rows, so that it can be named.
            seen = pd.Series(reported(frame, name), frame.index)
            blank = ~seen.groupby(frame.get(SERIES, np.zeros(len(frame)))).transform("any")
            frame = frame[seen | blank].reset_index(drop=True)
        return self._changed(kind=kind), frame

    def refuse_beside_vintages(self, frame: pd.DataFrame) -> None:
        """Stop if the user says how late the reports are, and the table does too."""
        if has_vintages(frame) and (self.reporting_delay or self.incomplete):
            raise InputError(
                "The table's vintages already show the delay. Leave out --reporting-delay and --incomplete."
            )

    def apart(self) -> Self:
        """Itself, if it can forecast each series alone."""
        if self.total is not None:
            raise InputError("--total needs the series' joint draws. Leave out --apart.")
        return self

    def recent(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows within the window."""
        if not self.window:
            return frame
        last = frame[TIME][reported(frame, self.value)].to_numpy().max()
        return cut(frame, elapsed(frame[TIME], last) < self.window * (1 - 1e-9))


def forecaster(
    value: str | Sequence[str] = "cases",
    *,
    kind: Kind | None = None,
    total: str | None = None,
    window: float = 0,
    prior: str | Path | None = None,
    reporting_delay: tuple[float, float] | None = None,
    incomplete: int | None = None,
) -> Forecaster:
    """The neural ODE that was trained on thousands of epidemics. It is the default of `bnode forecast`.

    Parameters
    ----------
    value
        The column to forecast, or several, such as cases and deaths. The first then reads the second beside it, and
        each of the others reads the first.
    kind
        "counts", whose forecasts are whole; "rates", for any measurement that is never negative; "percent", which
        stays below 100; or "proportion", which stays below 1. By default the column's name and values decide.
    total
        The name of a series to add, which is the sum of the others' joint draws.
    window
        Read only this last stretch of time, in days for dates. 0 reads all.
    prior
        A file of weights from `train`. By default, those that ship with the package.
    reporting_delay
        The mean and the standard deviation of the days from an event to its report, for a nowcast without vintages.
    incomplete
        How many of the last periods are still filling up, if nothing more is known. By default, daily counts
        that end as incomplete ones do are given the benefit of the doubt; 0 says that they are complete.

    Returns
    -------
    A model for `fit`, `fit_apart`, `backtest` and `compare`.
    """
    names: list[Any] = list(dict.fromkeys(value)) if isinstance(value, list | tuple) and value else [value]
    first, *more = names
    model = Forecaster(
        first,
        kind,
        total,
        window,
        None if prior is None else str(prior),
        reporting_delay,
        incomplete,
        tuple(more),
    )
    if prior is not None:
        _ = model.weights
    return model


def _kind_by_name(name: str, highest: float) -> Kind | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", name).lower()
    if _SHARE.search(words) and not _PERCENT.search(words) and highest <= 1:
        return "proportion"
    if _SHARE.search(words) or _PERCENT.search(words):
        return "percent" if highest <= 100 else "rates"
    return "rates" if _MEASURED.search(words) else None


def _kind_of(name: str, values: np.ndarray) -> Kind:
    highest = values.max(initial=0)
    whole = not (values % 1).any() and highest <= _LARGEST_COUNT
    return _kind_by_name(name, highest) or ("counts" if whole else "rates")


def _refuse_running_totals(frame: pd.DataFrame, name: str, kind: Kind) -> None:
    """Reading looks for totals only among counts, so rates that never fall go to it in units of their least rise."""
    rises = frame[name].groupby(frame.get(SERIES, np.zeros(len(frame)))).diff()
    unit = 1 if kind == "counts" else rises[rises > 0].min()
    whole = pd.DataFrame(dict(frame.items()) | {name: (frame[name] / unit).round()})
    if (kind == "counts" or not (rises < 0).any()) and looks_cumulative(whole, name):
        read_table(whole, counts=True)


def _check_values(frame: pd.DataFrame, name: str, kind: Kind) -> None:
    values = frame[name].fillna(frame.get(below(name), np.nan))
    ceiling = CEILINGS.get(kind, _LARGEST_COUNT if kind == "counts" else 1e100)
    faults = [
        (
            values < 0,
            "is negative. Correct it or leave the cell empty, or write a model file for such values",
        ),
        (values > ceiling, f"is above {ceiling:g}, the limit for {_IN_WORDS[kind]}. Choose another --kind"),
        ((frame[name] % 1 > 0) & (kind == "counts"), "is not a whole number. Pass --kind rates"),
    ]
    for wrong, fault in faults:
        if wrong.any():
            row = int(wrong.argmax())
            where = f" in {quoted(frame[SERIES].iloc[row])}" if SERIES in frame else ""
            when = moment(frame[TIME].iloc[row])
            raise InputError(f"The value {values.iloc[row]:.10g} of {quoted(name)}{where} at {when} {fault}.")


def _check_total(frame: pd.DataFrame, total: str, kind: Kind) -> None:
    if SERIES not in frame:
        raise InputError("--total adds up several series, and the data hold one. Name a column with --by.")
    if (frame[SERIES] == total).any():
        raise InputError(
            f"The data already hold a series {quoted(total)}. Remove its rows, or give --total another name."
        )
    if kind in CEILINGS:
        raise InputError(f"A sum of {_IN_WORDS[kind]} has no meaning. Leave out --total, or forecast counts.")
