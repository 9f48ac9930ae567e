"""The pretrained forecaster as users hold it: which column it reads, and what that column's values are."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd

from bnode_stan.checks import check
from bnode_stan.data.frame import SERIES, SETTLED, TIME, below, reported, since
from bnode_stan.data.periods import cut
from bnode_stan.data.spacing import elapsed
from bnode_stan.errors import InputError
from bnode_stan.pretrained.network import Prior, load_prior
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


@dataclass(frozen=True)
class Forecaster:
    """The pretrained forecaster of one column. `forecaster` makes one, and explains the fields."""

    value: str = "cases"
    kind: Kind | None = None
    total: str | None = None
    window: float = 0.0
    prior: str | None = None

    def __post_init__(self) -> None:
        check("value", self.value or 0, lambda name: isinstance(name, str), "the name of one column")
        check("kind", self.kind, get_args(Kind).__contains__, f"one of {', '.join(get_args(Kind))}")
        check("total", self.total, lambda name: isinstance(name, str) and bool(name.strip()), "a name")
        check("window", self.window, lambda days: days >= 0, "a length of time")

    @cached_property
    def weights(self) -> Prior:
        """Once they are read, they travel with the forecaster to workers that cannot see the file."""
        return load_prior(self.prior)

    def description(self) -> str:
        """What ran, in a sentence."""
        source = f", with the prior in {Path(self.prior).name}" if self.prior else ""
        taken = f" It takes {quoted(self.value)} as {_IN_WORDS[self.kind]}." if self.kind else ""
        return f"The model is the pretrained forecaster{source}.{taken}"

    def to_dict(self) -> dict[str, Any]:
        """The fields, as plain values."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def settled(self, frame: pd.DataFrame) -> tuple[Self, pd.DataFrame]:
        """The forecaster with its `kind` decided, and the tidy frame of its column."""
        name = self.value
        said, known = (
            self.kind or _kind_by_name(name, 0),
            name in getattr(frame, "attrs", {}).get(SETTLED, ()),
        )
        frame = read_table(frame, value=[name], counts=None if said is None else said == "counts")
        kind = self.kind or _kind_of(name, frame[name].dropna().to_numpy())
        if not (known or kind in CEILINGS):
            _refuse_running_totals(frame, name, kind)
        _check_values(frame, name, kind)
        if self.total is not None:
            _check_total(frame, self.total, kind)
        if kind != "counts" and since(name) not in frame:
            # Measurements are often taken less often than the table has rows.
            frame = frame[reported(frame, name)].reset_index(drop=True)
        decided = replace(self, kind=kind)
        decided.__dict__.update({key: x for key, x in self.__dict__.items() if key == "weights"})
        return decided, frame

    def apart(self) -> Self:
        """Itself, if it can forecast each series alone."""
        if self.total is not None:
            raise InputError("--total needs the series' joint draws. Leave out --apart.")
        return self

    def recent(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows within the window."""
        last = frame[TIME][reported(frame, self.value)].to_numpy().max()
        return cut(frame, elapsed(frame[TIME], last) < self.window * (1 - 1e-9)) if self.window else frame


def forecaster(
    value: str = "cases",
    *,
    kind: Kind | None = None,
    total: str | None = None,
    window: float = 0,
    prior: str | Path | None = None,
) -> Forecaster:
    """The neural ODE that was trained on thousands of epidemics. It is the default of `bnode forecast`.

    Parameters
    ----------
    value
        The column to forecast.
    kind
        "counts", whose forecasts are whole; "rates", for any measurement that is never negative; "percent", which
        stays below 100; or "proportion", which stays below 1. By default the column's name and values decide.
    total
        The name of a series to add, which is the sum of the others' joint draws.
    window
        Read only this last stretch of time, in days for dates. 0 reads all.
    prior
        A file of weights from `train`. By default, those that ship with the package.

    Returns
    -------
    A model for `fit`, `fit_apart`, `backtest` and `compare`.
    """
    model = Forecaster(value, kind, total, window, None if prior is None else str(prior))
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
