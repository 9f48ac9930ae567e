"""How much recent counts will yet be revised, learned from how earlier vintages were."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.data.vintages import WEEK, Reports

LAGS = 6
_ROUNDS = 40
_HALF_LIFE = 6.0  # in rounds
_BETWEEN_SEASONS = 12  # a longer break in the vintages counts as this many rounds
_LARGEST_REVISION = 0.4  # in logs; a greater one is a mishap, and says little of the next
_POOLED_ROUNDS = 3.0  # the weight of all locations in each one's estimate
_UNREVISED_ROUNDS = 10.0  # the weight of no revision at all in the estimate for all locations


@dataclass(frozen=True)
class Backfill:
    """The mean and sd of the log of final over reported. Row 0 is the latest week; columns are locations."""

    mean: pd.DataFrame
    sd: pd.DataFrame

    @classmethod
    def none(cls) -> "Backfill":
        return cls(pd.DataFrame(index=range(LAGS)), pd.DataFrame(index=range(LAGS)))

    def at(self, lags: pd.Index, locations: pd.Index) -> tuple[Floats, Floats]:
        """Both, as (lags, locations), with zeros where nothing is known."""
        mean, sd = (
            part.reindex(lags, columns=locations).fillna(0).to_numpy(float) for part in (self.mean, self.sd)
        )
        return mean, sd


def learn_backfill(reports: Reports, day: pd.Timestamp) -> Backfill | None:
    """A chain ladder on the vintages up to `day`, or None if no two are from successive weeks.

    The revision from each lag to the next is a weighted mean, in which recent rounds and large counts weigh
    most, shrunk towards that of all locations. A week's remaining revisions add up.
    """
    revisions: list[Floats] = []
    weights: list[Floats] = []
    age = idle = 0
    while len(revisions) < _ROUNDS and day - WEEK >= min(reports.vintages) and idle < 2 * 52:
        if reports.issued_in_week_to(day) and reports.issued_in_week_to(day - WEEK):
            weeks = pd.date_range(end=day - 2 * WEEK, periods=LAGS, freq=WEEK)[::-1]
            before, after = (reports.known(when).reindex(weeks).to_numpy() for when in (day - WEEK, day))
            revisions.append(np.log((after + 1) / (before + 1)).clip(-_LARGEST_REVISION, _LARGEST_REVISION))
            weights.append(0.5 ** (age / _HALF_LIFE) * (before + after) / (before + after + 100))
            idle = 0
        else:
            idle += 1
        age += idle <= _BETWEEN_SEASONS
        day -= WEEK
    if not revisions:
        return None
    revision, weight = np.nan_to_num(revisions), np.nan_to_num(weights)
    mean = _shrunk_mean(revision, weight)
    variance = _shrunk_mean((revision - mean) ** 2, weight)
    remaining_mean, remaining_variance = (np.cumsum(step[::-1], axis=0)[::-1] for step in (mean, variance))
    locations = next(iter(reports.vintages.values())).columns
    return Backfill(
        pd.DataFrame(remaining_mean, columns=locations),
        pd.DataFrame(remaining_variance**0.5, columns=locations),
    )


def _shrunk_mean(values: Floats, weight: Floats) -> Floats:
    """(rounds, lags, locations) -> (lags, locations)."""
    total, rounds = (weight * values).sum(axis=0), weight.sum(axis=0)
    pooled = total.sum(axis=1, keepdims=True) / (rounds.sum(axis=1, keepdims=True) + _UNREVISED_ROUNDS)
    shrunk: Floats = (total + _POOLED_ROUNDS * pooled) / (rounds + _POOLED_ROUNDS)
    return shrunk
