"""Whether data simulated from the prior, or from the posterior, look like those that were seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.fitting import trees
from bnode_stan.fitting.binding import bind, settled, tidy
from bnode_stan.fitting.model import Model
from bnode_stan.fitting.result import Fit
from bnode_stan.fitting.simulating import from_prior
from bnode_stan.results.summary import by_series, quantiles
from bnode_stan.samplers.settings import check_whole
from bnode_stan.workflow.curves import Axes
from bnode_stan.workflow.paths import check_single

_SURPRISING = 0.005  # in either tail
_LEAST_DRAWS = 200
_LEAST_TIMES = 5


def _persistence(residuals: Floats) -> Floats:
    return np.asarray(
        (residuals[..., 1:] * residuals[..., :-1]).sum(axis=-1) / np.square(residuals).sum(axis=-1)
    )


# Each takes the values and their standardised residuals, and has words for data that are above and below the draws.
_STATISTICS: dict[str, tuple[Callable[[Floats, Floats], Floats], str, str]] = {
    "peak": (lambda y, _: y.max(axis=-1), "peak higher", "peak lower"),
    "mean": (lambda y, _: y.mean(axis=-1), "are higher", "are lower"),
    "roughness": (lambda _, z: np.abs(np.diff(z)).mean(axis=-1), "are rougher", "are smoother"),
    "persistence": (lambda _, z: _persistence(z), "stay on one side for longer", "zigzag more"),
}


@dataclass(frozen=True)
class PredictiveCheck:
    """Draws of each column beside its data.

    In `table`, `cov50` and `cov95` are the shares of the data within the draws' bands, and `failed` is the share
    of draws that blew up. Each `p_` is the share of the draws whose statistic is above the data's: near 0 or 1, the
    model seldom gives such data.
    """

    source: str
    columns: tuple[str, ...]
    seen: xr.Dataset
    draws: xr.Dataset
    # A fit bends towards its data, so there each draw's residuals are taken from its own mean.
    means: xr.Dataset | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = []
        for column in self.columns:
            seen = by_series(self.seen, column)
            means = by_series(self.means, f"{column}_mean") if self.means else {}
            for series, drawn in by_series(self.draws, column).items():
                figures = _compared(seen[series], drawn, means.get(series))
                rows.append(({SERIES: series} if series else {}) | {"variable": column} | figures)
        return pd.DataFrame(rows)

    def findings(self) -> list[str]:
        """What is surprising, in words."""
        found = []
        for row in self.table.to_dict("records"):
            where = f'"{row["variable"]}"' + (f' in "{row[SERIES]}"' if SERIES in row else "")
            for name, (_, above, below) in _STATISTICS.items():
                if min(share := row[f"p_{name}"], 1 - share) < _SURPRISING:
                    how = above if share < 0.5 else below
                    found.append(f"The data of {where} {how} than nearly all draws from the {self.source}.")
        return found

    def plot(self, ax: Axes = None) -> Any:
        from bnode_stan.plots.checks import plot_predictive

        return plot_predictive(self.seen, self.draws, self.columns, self.source, ax)


def _compared(seen: xr.DataArray, drawn: xr.DataArray, means: xr.DataArray | None) -> dict[str, float]:
    known = np.isfinite(seen.to_numpy())
    y, flat = seen.to_numpy()[known], drawn.to_numpy().reshape(-1, len(known))[:, known]
    finite = np.isfinite(flat).all(axis=1)
    sound, drawn = flat[finite], drawn.isel({TIME: known})
    figures = dict.fromkeys(["cov50", "cov95", *(f"p_{name}" for name in _STATISTICS)], np.nan)
    if len(sound) >= _LEAST_DRAWS and len(y) >= _LEAST_TIMES:
        lowest, low, high, highest = quantiles(drawn, (0.025, 0.25, 0.75, 0.975))
        figures["cov50"], figures["cov95"] = (
            np.mean((low <= y) & (y <= high)),
            np.mean((lowest <= y) & (y <= highest)),
        )
        centre = (
            np.median(sound, axis=0)
            if means is None
            else means.to_numpy().reshape(-1, len(known))[finite][:, known]
        )
        spread = np.subtract(*np.quantile(sound - centre, [0.84, 0.16], axis=0))
        for name, (statistic, *_) in _STATISTICS.items():
            with np.errstate(all="ignore"):
                own, others = (
                    statistic(x, (x - centre) / np.where(spread > 0, spread, 1)) for x in (y, sound)
                )
            figures[f"p_{name}"] = 0.5 + 0.5 * (np.mean(others > own) - np.mean(others < own))
    return figures | {"failed": 1 - len(sound) / len(flat)}


def prior_check(model: Model, frame: pd.DataFrame, *, draws: int = 1000, seed: int = 1) -> PredictiveCheck:
    """Data from the priors at the frame's times. The frame sets the scales, as it does in a fit."""
    check_whole("draws", draws, 1)
    check_whole("seed", seed, 0)
    frame = tidy(model, frame)
    model = settled(model, frame)
    problem = bind(model, frame)[0]
    output = from_prior(model, problem, draws, np.random.default_rng(seed))
    simulated = trees.predictions(problem, output, problem.data.points.times, 1)
    return PredictiveCheck("prior", tuple(problem.system.observations), trees.observed(problem), simulated)


def posterior_check(fit: Fit) -> PredictiveCheck:
    """The fit's replicates of its data."""
    check_single(fit)
    groups = (fit.tree[name].to_dataset() for name in ("observed_data", "posterior_predictive", "posterior"))
    return PredictiveCheck("posterior", tuple(fit.model.system.observations), *groups)
