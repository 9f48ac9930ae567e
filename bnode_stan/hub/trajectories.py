"""Simulated weekly counts of every location, from the reports as they stood on a reference date."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.revisions import Backfill, learn_backfill
from bnode_stan.data.vintages import WEEK, Reports
from bnode_stan.errors import InputError
from bnode_stan.hub.calibration import recent_spread
from bnode_stan.hub.fit import HubFit
from bnode_stan.hub.program import forecast_program, simulate
from bnode_stan.hub.windows import (
    RECENT_WEEKS,
    STRETCH_WEEKS,
    cut_windows,
    from_level,
    levels_of,
    scale_of,
    shared_growth,
    to_level,
)
from bnode_stan.wording import counted, listed

_MOST_WEEKS_LATE = 4
_MOST_WEEKS_GUESSED = 2
_GUESS_SD = 0.25  # of a week's level, when it is not reported


@dataclass(frozen=True)
class Trajectories:
    """Whole counts as (paths, weeks, locations). The first five weeks are past, with revisions to come."""

    counts: Floats
    weeks: pd.DatetimeIndex
    locations: pd.DataFrame
    reported: pd.DataFrame
    notes: tuple[str, ...]

    def at(self, weeks: pd.DatetimeIndex) -> Floats:
        """The counts in these weeks. Before the paths begin they are as reported, or else 0."""
        counts = np.tile(self.reported.reindex(weeks).fillna(0).to_numpy(), (len(self.counts), 1, 1))
        drawn = weeks >= self.weeks[0]
        counts[:, drawn] = self.counts[:, self.weeks.searchsorted(weeks[drawn])]
        return counts


def simulate_paths(
    fit: HubFit,
    reports: Reports,
    locations: pd.DataFrame,
    reference_date: pd.Timestamp,
    until: pd.Timestamp,
    *,
    count: int,
    seed: int,
    backfill: bool = True,
    recalibrate: bool = True,
) -> Trajectories:
    """Draw `count` joint paths to the week `until`. A location that cannot be forecast is left out."""
    reported = _reported(reports, reference_date)
    notes = list(reports.notes)
    if fit.trained_through >= reference_date:
        notes.append(f"The fit saw data up to {fit.trained_through:%Y-%m-%d}, so this is no true forecast.")
    if (late := (reference_date - reported.index[-1]) // WEEK - 1) > 0:
        notes.append(f"The data end {counted(late, 'week')} early, on {reported.index[-1]:%Y-%m-%d}.")

    doubted = _implausible(reported)
    if (odd := doubted.iloc[-RECENT_WEEKS:].any()).any():
        notes.append(f"Took an implausible recent count as missing in {listed(odd.index[odd])}.")
    revisions = (learn_backfill(reports, reference_date) or fit.backfill) if backfill else Backfill.none()
    lags = pd.Index(late + np.arange(len(reported))[::-1])
    revision, revision_sd = revisions.at(lags, reported.columns)
    scale = scale_of(fit.busy_rates, locations["population"])
    levels = levels_of(reported.mask(doubted) * np.exp(revision) / scale)
    revision_sd = np.hypot(revision_sd, _GUESS_SD * levels.isna().to_numpy())
    gaps = levels.iloc[-RECENT_WEEKS:].isna().any()
    levels = _filled(levels)

    usable = levels.iloc[-RECENT_WEEKS:].count() == RECENT_WEEKS
    if not usable.any():
        raise InputError(f"No location has counts for the {RECENT_WEEKS} weeks that a forecast starts from.")
    if (gaps & usable).any():
        notes.append(f"Filled in missing recent weeks of {listed(levels.columns[gaps & usable])}.")
    if not usable.all():
        notes.append(
            f"No forecast for {listed(levels.columns[~usable], 60)}: no recent counts, or no population."
        )
    levels, scale, locations = levels.loc[:, usable], scale[usable], locations[usable]

    last = levels.index[-1]
    stretches = max(1, math.ceil((until - last) / WEEK / STRETCH_WEEKS))
    windows = cut_windows(levels, scale)
    spread = recent_spread(fit, windows, len(scale), seed) if recalibrate else 1.0
    most = np.ceil(locations["population"].to_numpy()) - 1
    unsettled = revision_sd[-RECENT_WEEKS:, usable.to_numpy()].T
    program = forecast_program(
        fit.field,
        windows.take(np.arange(-len(scale), 0)),
        stretches,
        unsettled,
        to_level(most / scale.to_numpy()),
        spread,
    )
    drawn = simulate(program, fit.posterior, count, seed)
    level = np.concatenate([drawn["revised"], drawn["level"]], axis=-1).transpose(0, 2, 1)
    counts = np.minimum(np.round(from_level(level) * scale.to_numpy()), most)
    weeks = pd.date_range(levels.index[-RECENT_WEEKS], periods=counts.shape[1], freq=WEEK)
    return Trajectories(counts, weeks, locations, reported.loc[:, usable], tuple(notes))


def _reported(reports: Reports, reference_date: pd.Timestamp) -> pd.DataFrame:
    """The counts up to the last week that at least half of the active locations have reported."""
    counts = reports.as_of(reference_date)
    if counts.index[-1].day_of_week != reference_date.day_of_week:
        raise InputError(
            f"The weeks of the data end on {counts.index[-1]:%A}s, and {reference_date:%Y-%m-%d} is a "
            f"{reference_date:%A}. Give a reference date that ends a week."
        )
    reporting = counts.count(axis=1)
    counts = counts.loc[: reporting.index[2 * reporting >= reporting.iloc[-RECENT_WEEKS:].max()][-1]]
    if reference_date - counts.index[-1] > (_MOST_WEEKS_LATE + 1) * WEEK:
        raise InputError(
            f"The data end on {counts.index[-1]:%Y-%m-%d}, too long before {reference_date:%Y-%m-%d}. "
            "Download the latest data, or check the reference date."
        )
    return counts


def _implausible(counts: pd.DataFrame) -> pd.DataFrame:
    """Counts so far from the three before them that they are a failure of reporting."""
    usual = counts.shift().rolling(3, min_periods=1).median()
    return ((usual >= 30) & (counts < usual / 10)) | (counts > 30 * usual + 100)


def _filled(levels: pd.DataFrame) -> pd.DataFrame:
    """Gaps are bridged, and a series that is a little late follows the others."""
    together = shared_growth(levels).fillna(0).cumsum()
    apart = levels.sub(together, axis=0).interpolate(limit_area="inside")
    return apart.ffill(limit=_MOST_WEEKS_GUESSED).add(together, axis=0)
