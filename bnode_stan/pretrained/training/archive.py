"""The series to train on: real ones, the same at other spacings and scales, and simulated ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from bnode_stan.arrays import Floats, Integers
from bnode_stan.pretrained.library import marked, stan
from bnode_stan.pretrained.panel import DAY, MONTH, WEEK, Panel, steps_in_block
from bnode_stan.pretrained.training.reporting import counted, log_uniform, wandering
from bnode_stan.pretrained.training.simulated import endemic, epidemics

SPACINGS = (DAY, WEEK, MONTH)
_OUTBREAK_SHARE, _CYCLE_SHARE = 0.1, 0.14  # of the windows, for the two simulators
_OUTBREAK_DAYS = (250, 700, 2400)
_DISEASES_AT_ONCE = 30


@dataclass(frozen=True, eq=False)
class Source:
    """A panel, and how often windows are drawn from it beside another of its size."""

    panel: Panel
    emphasis: float = 1.0
    real: bool = True

    @property
    def _usable(self) -> np.ndarray:
        """The cells that can be an origin."""
        seen = ~np.isnan(self.panel.values)
        return np.asarray(seen & (seen.cumsum(axis=0) >= 3) & np.pad(seen[1:], ((0, 1), (0, 0))))

    @cached_property
    def _interest(self) -> Floats:
        """Running total, over all cells, of how much each is worth as an origin. Busy times are worth more.

        It looks only at the past, since choosing windows by their future would bias the forecasts.
        """
        table, block = pd.DataFrame(self.panel.values), steps_in_block(self.panel.period)
        recent = table.rolling(8 * block, min_periods=1).mean().fillna(0).to_numpy()
        busy = np.minimum(np.log1p(block * recent) / 3, 1.3) if self.panel.counts else recent > 0
        return np.cumsum(self._usable * (0.04 + busy))

    @property
    def size(self) -> float:
        """It grows slower than the data, since neighbouring times and places say much the same."""
        blocks = self._interest[-1] / steps_in_block(self.panel.period)
        return float(self.emphasis * (blocks / self.panel.values.shape[1] ** 0.4) ** 0.65)

    def origins(self, rng: Generator, count: int) -> tuple[Integers, Integers]:
        """The times and the series of random windows."""
        cells = np.searchsorted(self._interest, rng.random(count) * self._interest[-1])
        return np.divmod(cells, self.panel.values.shape[1])

    def _groups(self) -> list[np.ndarray]:
        """All of the series, and a few of them, as a smaller file would have."""
        n_series = self.panel.values.shape[1]
        rng = np.random.default_rng(n_series)
        return [np.ones(n_series), *(rng.permutation(n_series) < few for few in (1, 4) if n_series > 6)]

    @cached_property
    def others(self) -> list[tuple[Floats, int]]:
        """For each of those groups, the other series' average and their number."""
        values, counts = marked(self.panel.values), int(self.panel.counts)
        return [
            (
                stan("others_average", y=values, counts=counts, included=group.astype(float)).astype(
                    np.float32
                ),
                group.sum(),
            )
            for group in self._groups()
        ]


def archive(given: Sequence[Source], rng: Generator, simulations: int) -> dict[float, dict[Source, float]]:
    """For each spacing, its sources and their shares of the windows. `simulations` are of each kind."""
    real = [*given, *(variant for source in given for variant in _variants(source, rng))]
    outbreaks = [
        panel
        for batch in range(-(-simulations // _DISEASES_AT_ONCE))
        for panel in epidemics(rng, _DISEASES_AT_ONCE, _OUTBREAK_DAYS[batch % len(_OUTBREAK_DAYS)])
    ]
    outbreaks += [summed(panel, WEEK) for panel in outbreaks]
    cycles = [endemic(rng, period) for period in SPACINGS for _ in range(simulations)]
    kinds = [
        (1 - _OUTBREAK_SHARE - _CYCLE_SHARE, real),
        (_OUTBREAK_SHARE, [Source(panel, real=False) for panel in outbreaks]),
        (_CYCLE_SHARE, [Source(panel, real=False) for panel in cycles]),
    ]
    shares: dict[float, dict[Source, float]] = {period: {} for period in SPACINGS}
    for period in SPACINGS:
        for share, sources in kinds:
            sizes = {source: source.size for source in sources if source.panel.period == period}
            whole = sum(sizes.values())
            shares[period] |= {source: share * size / whole for source, size in sizes.items() if size > 0}
    return shares


def _variants(source: Source, rng: Generator) -> Iterator[Source]:
    """Totals over places, which are as smooth as national data, and the same data at other spacings."""
    panel, sources = source.panel, [source]
    if panel.period == DAY and len(panel.ends) >= 28:
        sources.append(replace(source, panel=summed(panel, WEEK)))
    if panel.counts and panel.values.shape[1] > 5:
        sources += [Source(_totals(one.panel, rng), one.emphasis / 2) for one in sources]
    yield from sources[1:]
    for one in sources:
        if one.panel.period == WEEK and len(one.panel.ends) > 150:
            yield Source(summed(one.panel, MONTH), one.emphasis / 2)
        if panel.period == WEEK and panel.counts and np.mean(one.panel.values > 10) > 0.4:
            yield Source(_as_days(one.panel, rng), one.emphasis / 8, real=False)


def summed(panel: Panel, period: float) -> Panel:
    """At a longer spacing. A week that straddles two months is shared between them."""
    edges = np.append(panel.ends[0] - panel.period, panel.ends)
    wanted = np.arange(edges[0], edges[-1] + 1e-6, period)

    def totals(values: Floats) -> Floats:
        running = np.pad(np.cumsum(values, axis=0), ((1, 0), (0, 0)))
        return np.diff([np.interp(wanted, edges, column) for column in running.T]).T

    def added(values: Floats) -> Floats:
        return np.where(totals(1.0 * np.isnan(values)) > 1e-6, np.nan, totals(np.nan_to_num(values)))

    values = added(panel.values).round() if panel.counts else added(panel.values)
    companion = None if panel.companion is None else added(panel.companion)
    return replace(panel, values=values, ends=wanted[1:], period=period, companion=companion)


def _totals(panel: Panel, rng: Generator) -> Panel:
    """Of all the places and of random groups. A total is scaled up for a few missing places."""
    n_series = panel.values.shape[1]
    groups = np.array(
        [
            rng.permutation(n_series) < size
            for size in (n_series, *log_uniform(rng, 3, n_series, min(n_series // 3, 7)))
        ]
    ).T
    seen, values = ~np.isnan(panel.values), np.nan_to_num(panel.values)
    usual = groups * (values.sum(axis=0) / np.maximum(seen.sum(axis=0), 1) + 0.01)[:, None]
    covered = seen @ usual / usual.sum(axis=0)
    totals = np.where(covered > 0.7, np.round(values @ groups / np.maximum(covered, 0.1)), np.nan)
    return replace(panel, values=totals, companion=None)


def _as_days(panel: Panel, rng: Generator) -> Panel:
    """Made-up daily counts along the last ten years of the largest weekly series. Few real ones are not COVID-19."""
    weekly, ends = panel.values[-520:], panel.ends[-520:]
    weekly = weekly[:, np.argsort(-np.nansum(weekly, axis=0))[:20]]
    logs = pd.DataFrame(np.log(weekly + 0.5)).interpolate(limit_direction="both").fillna(0).to_numpy()
    days = np.arange(ends[0], ends[-1] + 1)
    smooth = gaussian_filter1d(
        np.transpose([np.interp(days, ends - 3, column) for column in logs.T]), 3, axis=0
    )
    counts = counted(rng, np.exp(smooth + 0.06 * wandering(rng, smooth.shape, 2)) / 7, daily=True)
    return Panel(
        np.where(np.isnan(weekly)[np.searchsorted(ends, days)], np.nan, counts), days, DAY, dated=panel.dated
    )
