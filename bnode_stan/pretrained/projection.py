"""Running the network over a panel: from its last time, to forecast, and from earlier times, to learn its errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bnode_stan.arrays import Floats, Integers
from bnode_stan.pretrained.library import MISSING, marked, stan
from bnode_stan.pretrained.network import Prior
from bnode_stan.pretrained.panel import MOST_STEPS, Panel, steps_in_block

RECENT_ORIGINS = 24
"""The latest origins follow one another, so each of that many values has a forecast from the step before it."""
_SERIES_AT_ONCE = 12


@dataclass(frozen=True)
class Projection:
    """The network's observation model at some times, for each draw of the weights. It is all that paths need."""

    rows: Floats
    """(draws, 11, times, series), as `observed` in `network.stan` gives them."""
    sizes: Floats
    """(times, series): the size of one count."""
    level: Floats
    """(times, series): the log level at the origin, which the quantiles are relative to."""

    @classmethod
    def side_by_side(cls, parts: list[Self]) -> Self:
        return cls(
            *(
                np.concatenate([getattr(x, name) for x in parts], axis=-1)
                for name in ("rows", "sizes", "level")
            )
        )

    @classmethod
    def mixture(cls, parts: list[Self]) -> Self:
        """Of projections from several versions of one panel. Their quantiles become relative to the middle one."""
        middle, rows = parts[len(parts) // 2], [part.rows.copy() for part in parts]
        for own, part in zip(rows, parts, strict=True):
            own[:, :9] += part.level - middle.level + np.log(part.sizes / middle.sizes)
        return cls(np.concatenate(rows), middle.sizes, middle.level)

    def first(self, count: int) -> Self:
        return type(self)(self.rows[:, :, :count], self.sizes[:count], self.level[:count])


@dataclass(frozen=True)
class Hindsight:
    """The network's errors from earlier origins, as `hindsight.stan` sums them up."""

    sums: Floats
    totals: Floats
    next_steps: Projection
    """For the latest values, oldest first, the forecast that the network made one step before each."""


class Reader:
    """Reads a panel's series with the network. Each sees the average of the others, if there are any."""

    def __init__(self, panel: Panel, prior: Prior) -> None:
        self._panel, self._prior = panel, prior
        self._n_series = panel.values.shape[1]
        everyone = np.ones(self._n_series)
        self._others = stan("others_average", y=panel.unbounded, counts=int(panel.counts), included=everyone)
        self._companion = (
            np.full(panel.values.shape, MISSING) if panel.companion is None else marked(panel.companion)
        )
        self._groups = np.array_split(np.arange(self._n_series), -(-self._n_series // _SERIES_AT_ONCE))

    def _at(self, series: Integers, origins: Integers, ahead: Integers) -> tuple[Floats, Floats, Floats]:
        """The observation model, (draws, 11, horizons × origins × series), and each window's size and level."""
        panel = self._panel
        inputs = stan(
            "panel_inputs",
            y=panel.unbounded[:, series],
            others=self._others[:, series],
            companion=self._companion[:, series],
            ends=panel.ends,
            origins=origins,
            period=panel.period,
            dated=int(panel.dated),
            counts=int(panel.counts),
            n_others=self._n_series - 1,
            ahead=ahead,
        )
        return self._prior.predicted(inputs, ahead / steps_in_block(panel.period)), inputs[:, 0], inputs[:, 1]

    def ahead(self) -> Projection:
        """From the last time, at every horizon that the network knows."""
        parts = []
        for series in self._groups:
            rows, sizes, level = self._at(
                series, np.array([len(self._panel.ends)]), np.arange(1, MOST_STEPS + 1)
            )
            by_time = (np.tile(x, (MOST_STEPS, 1)) for x in (sizes, level))
            parts.append(Projection(rows.reshape(*rows.shape[:2], MOST_STEPS, -1), *by_time))
        return Projection.side_by_side(parts)

    def hindsight(self) -> Hindsight:
        panel = self._panel
        origins = stan("earlier_origins", T=len(panel.ends), period=panel.period)
        ahead = stan("scored_horizons", period=panel.period)
        recent = np.arange(min(len(origins), RECENT_ORIGINS))[::-1]
        errors, parts = [], []
        for series in self._groups:
            rows, sizes, level = self._at(series, origins, ahead)
            found = stan(
                "past_errors",
                y=panel.unbounded[:, series],
                origins=origins,
                period=panel.period,
                counts=int(panel.counts),
                quantiles=rows.mean(axis=0),
                sizes=sizes,
                level=level,
            )
            errors.append(found.reshape(len(found), -1, len(series)))
            first_step = rows.reshape(*rows.shape[:2], len(ahead), len(origins), -1)[:, :, 0, recent]
            parts.append(
                Projection(first_step, *(x.reshape(len(origins), -1)[recent] for x in (sizes, level)))
            )
        joined = np.concatenate(errors, axis=-1).reshape(len(errors[0]), -1)
        return Hindsight(
            stan("error_sums", errors=joined, N=self._n_series),
            stan("total_errors", errors=joined, N=self._n_series, period=panel.period),
            Projection.side_by_side(parts),
        )
