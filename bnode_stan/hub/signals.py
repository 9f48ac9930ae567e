"""One target of a hub, as it stood on a day, made ready for the forecaster."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnode_stan.data.frame import AS_OF, SERIES, TIME
from bnode_stan.data.vintages import WEEK, Reports
from bnode_stan.errors import InputError
from bnode_stan.fitting.nowcast import vintages_in
from bnode_stan.fitting.update import Signal
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.pretrained.network import Prior
from bnode_stan.pretrained.tables import laid_out
from bnode_stan.wording import counted, listed

VALUE = "value"
_MOST_WEEKS_LATE = 4
_RECENT_WEEKS = 5
_LEAST_PLACES = 10  # for their median change to be the national trend
_LEAP = 1.2  # from that trend, in logs


@dataclass(frozen=True)
class Known:
    """`reported` is weeks by the locations that can be forecast, before anything was taken as missing."""

    signal: Signal
    reported: pd.DataFrame
    notes: tuple[str, ...]


def known_on(day: pd.Timestamp, reports: Reports, places: pd.DataFrame, prior: Prior) -> Known:
    reported, notes = _reported(reports, day), list(reports.notes)
    if (late := (day - reported.index[-1]) // WEEK - 1) > 0:
        notes.append(f"The data end {counted(late, 'week')} early, on {reported.index[-1]:%Y-%m-%d}.")
    doubted = _implausible(reported) if reports.counts else reported < 0
    values = reported.mask(doubted)
    usable = values.iloc[-_RECENT_WEEKS:].notna().any() & places["population"].notna()
    if not usable.any():
        raise InputError(f"No location has a population, and a value in the last {_RECENT_WEEKS} weeks.")
    troubles = {
        "Took an implausible recent count as missing in {}.": doubted.iloc[-_RECENT_WEEKS:].any(),
        "Filled in missing recent weeks of {}.": usable & values.iloc[-_RECENT_WEEKS:].isna().any(),
        "No forecast for {}: no recent values, or no population.": ~usable,
    }
    notes += [text.format(listed(where.index[where], 60)) for text, where in troubles.items() if where.any()]

    kept = sorted(values.columns[usable])
    model = Forecaster(VALUE, "counts" if reports.counts else "proportion", incomplete=0).with_weights(prior)
    table = tidy(values[kept].round() if reports.counts else values[kept])
    laid = laid_out(model, table, last=values.index[-1:], least=1)
    issued = reports.issued_by(day).vintages
    vintages = vintages_in(_changes(issued), VALUE, laid) if len(issued) > 1 else None
    return Known(Signal(model, table, laid, vintages), reported.loc[:, usable], tuple(notes))


def tidy(values: pd.DataFrame) -> pd.DataFrame:
    """From weeks by locations."""
    return values.rename_axis(index=TIME, columns=SERIES).stack().rename(VALUE).reset_index()  # type: ignore[call-overload]


def _changes(issued: dict[pd.Timestamp, pd.DataFrame]) -> pd.DataFrame:
    """A frame of vintages, with a row for each value that was new or had changed."""
    stood, like = np.array([table.to_numpy() for table in issued.values()]), next(iter(issued.values()))
    changed = np.diff(stood, axis=0, prepend=np.nan) != 0
    vintage, week, place = cells = np.nonzero(changed & ~np.isnan(stood))
    days = pd.DatetimeIndex(list(issued))[vintage]
    return pd.DataFrame(
        {TIME: like.index[week], SERIES: like.columns[place], VALUE: stood[cells], AS_OF: days}
    )


def _reported(reports: Reports, day: pd.Timestamp) -> pd.DataFrame:
    """The values up to the last week that at least half of the active locations have reported."""
    values = reports.as_of(day)
    if values.index[-1].day_of_week != day.day_of_week:
        raise InputError(
            f"The weeks of the data end on {values.index[-1]:%A}s, and {day:%Y-%m-%d} is a {day:%A}. "
            "Give a reference date that ends a week."
        )
    reporting = values.count(axis=1)
    values = values.loc[: reporting.index[2 * reporting >= reporting.iloc[-_RECENT_WEEKS:].max()][-1]]
    if day - values.index[-1] > (_MOST_WEEKS_LATE + 1) * WEEK:
        raise InputError(
            f"The data end on {values.index[-1]:%Y-%m-%d}, too long before {day:%Y-%m-%d}. "
            "Download the latest data, or check the reference date."
        )
    return values


def _implausible(counts: pd.DataFrame) -> pd.DataFrame:
    """Counts so far from those before them, or latest counts so far from the national trend, that reporting failed."""
    usual = counts.shift().rolling(3, min_periods=1).median()
    doubted = ((usual >= 30) & (counts < usual / 10)) | (counts > 30 * usual + 100)
    if counts.iloc[-1].count() >= _LEAST_PLACES:
        changes = np.log([(counts.iloc[-1] + 20) / (x.iloc[-1] + 20) for x in (usual, counts.shift())])
        apart = changes - pd.DataFrame(changes).median(axis=1).to_numpy()[:, None]
        doubted.iloc[-1] |= (np.abs(apart) > _LEAP).all(axis=0)
    return doubted
