"""Training the forecaster onwards for a hub: on weekly respiratory seasons, their busy weeks and the near horizons."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from bnode_stan.arrays import Floats
from bnode_stan.pretrained.network import Prior, Shape
from bnode_stan.pretrained.panel import WEEK, Panel
from bnode_stan.pretrained.training.archive import Source
from bnode_stan.pretrained.training.member import Recipe, fitted_weights
from bnode_stan.pretrained.training.reporting import log_uniform
from bnode_stan.pretrained.training.windows import Examples, examples
from bnode_stan.samplers.adam import Adam
from bnode_stan.samplers.runner import Progress

Group = tuple[float, Sequence[Panel]]
"""A share of the windows, and the panels that they are drawn from."""

_SETS, _WINDOWS_TO_A_STEP = 12, 60
_IMPORTANCE = np.array([2.1, 2.1, 2.3, 0.65, 0.3, 0.16, 0.08, 0.04])  # of each range of horizons
# The places, in `window_inputs` of inputs.stan, of what tells when earlier seasons came: the stretches from 20 weeks
# to 3 years back, and the earlier years' course. The same course comes first in the calendar.
_TIMING_INPUTS, _TIMING_CALENDAR = np.r_[74:83, 92:101, 233:272], np.arange(8)


class _Busy(Source):
    """Hubs score on counts, so the busy weeks of large places weigh most. Each place sees all the others."""

    @cached_property
    def _interest(self) -> Floats:
        table = pd.DataFrame(self.panel.values)
        busy = table.quantile(0.95).fillna(0).to_numpy()
        level = (table.rolling(2, min_periods=1).mean().fillna(0).to_numpy() / (busy + 1e-12)).clip(0, 1.5)
        size = np.minimum(np.log1p(busy) / 6, 1) ** 2 if self.panel.counts else 1
        return np.cumsum(self._usable * (0.05 + level**0.6) * size)

    def _groups(self) -> list[np.ndarray]:
        return super()._groups()[:1]


def as_counts(panel: Panel, rng: Generator, *, excess: bool = False) -> Panel:
    """Made-up admissions that follow another signal, or only its `excess` over its background."""
    table = pd.DataFrame(panel.values)
    if excess:
        table = (table - table.rolling(52, min_periods=10).quantile(0.3)).clip(lower=0)
        table += 0.01 * table.quantile(0.95)
    busy = table.quantile(0.95)
    means = (table / busy.where(busy > 0)).to_numpy() * log_uniform(rng, 60, 3000, len(busy))
    counts = np.where(np.isnan(means), np.nan, rng.poisson(np.nan_to_num(means)))
    return replace(panel, values=counts, counts=True, companion=None, ceiling=0.0)


def _timing_weights(shape: Shape) -> np.ndarray:
    layers = [np.zeros(size, dtype=bool) for size in shape.layers]
    layers[0][:, _TIMING_INPUTS] = layers[5][:, shape.states + _TIMING_CALENDAR] = layers[7][
        _TIMING_CALENDAR
    ] = True
    return np.concatenate([layer.ravel(order="F") for layer in layers])


def with_blind_twins(prior: Prior) -> Prior:
    """Each member again, without the course of earlier seasons. It still sees their height and their average.

    After an unusually early or late season, the members that expect the same again are misled more than these.
    """
    return replace(
        prior, weights=np.concatenate([prior.weights, prior.weights * ~_timing_weights(prior.shape)])
    )


def _blinded(seen: Examples) -> Examples:
    rows, count = seen.rows.copy(), len(seen.times)
    rows[:, 2 + _TIMING_INPUTS] = rows[:, 2 + Shape.inputs :][:, : count * len(_TIMING_CALENDAR)] = 0
    return replace(seen, rows=rows)


def tuned(
    prior: Prior,
    groups: Sequence[Group],
    windows: int,
    rng: Generator,
    progress: Callable[[Progress], None] = lambda _: None,
) -> Prior:
    """One draw from each member after further training. A blind member stays blind."""
    shares: dict[Source, float] = {}
    for share, panels in groups:
        sizes = {source: source.size for source in map(_Busy, panels)}
        shares |= {source: share * size / sum(sizes.values()) for source, size in sizes.items() if size > 0}
    steps = max(windows // _WINDOWS_TO_A_STEP, 2)
    recipe = Recipe(
        prior.shape, prior.bend, adam=Adam(steps, 7e-4, 5), draws=1, langevin_steps=1 + steps // 50
    )
    timing, members = _timing_weights(prior.shape), []
    with threadpool_limits(1):
        sets = [examples(shares, WEEK, max(windows // _SETS, 20), rng, _IMPORTANCE) for _ in range(_SETS)]
        for done, start in enumerate(prior.weights.mean(axis=1)):
            progress(Progress("fitting", done, len(prior.weights)))
            if start[timing].any():
                members.append(fitted_weights(sets, recipe, rng, start))
            else:
                members.append(fitted_weights(list(map(_blinded, sets)), recipe, rng, start) * ~timing)
    return replace(prior, weights=np.array(members))
