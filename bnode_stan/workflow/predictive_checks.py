"""Whether data simulated from the prior, or from the posterior, look like those that were seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.checks import check_whole
from bnode_stan.data.frame import SERIES
from bnode_stan.draws.replicates import Replicated, replicated_in, verdict_on
from bnode_stan.model.model import Model
from bnode_stan.problem.bind import bind
from bnode_stan.results import datasets
from bnode_stan.results.fit import Fit
from bnode_stan.results.simulate import from_prior
from bnode_stan.workflow.derive import Axes
from bnode_stan.workflow.evaluate import check_single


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
    posterior: xr.Dataset | None = None

    @cached_property
    def _replicated(self) -> list[Replicated]:
        return replicated_in(self.columns, self.seen, self.draws, self.posterior)

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            ({SERIES: one.series} if one.series else {}) | {"variable": one.variable} | one.figures
            for one in self._replicated
        )

    def findings(self) -> list[str]:
        """What is surprising, in words."""
        if self.posterior:
            return list(map(str, verdict_on(self._replicated).findings))
        return [str(finding) for one in self._replicated for finding in one.patterns(self.source)]

    def plot(self, ax: Axes = None) -> Any:
        from bnode_stan.plots.checks import plot_predictive

        return plot_predictive(self.seen, self.draws, self.columns, self.source, ax)


def prior_check(model: Model, frame: pd.DataFrame, *, draws: int = 1000, seed: int = 1) -> PredictiveCheck:
    """Simulate data from the priors, to compare with those that were seen.

    Parameters
    ----------
    model, frame
        The model, and a table that gives the times and sets the scales, as it does in a fit.
    draws, seed
        How many data sets to simulate, and the seed that decides them.

    Returns
    -------
    A `PredictiveCheck`, with a `table`, `findings()` and `plot()`.
    """
    check_whole("draws", draws, 1)
    check_whole("seed", seed, 0)
    model, frame, problem, _ = bind(model, frame)
    output = from_prior(model, problem, draws, np.random.default_rng(seed))
    simulated = datasets.predictions(problem, output, problem.data.points.times, 1)
    return PredictiveCheck("prior", tuple(problem.system.observations), datasets.observed(problem), simulated)


def posterior_check(fit: Fit) -> PredictiveCheck:
    """Compare the data with the replicates of them in one `fit`, and return that `PredictiveCheck`."""
    check_single(fit)
    groups = (fit.tree[name].to_dataset() for name in ("observed_data", "posterior_predictive", "posterior"))
    return PredictiveCheck("posterior", tuple(fit.model.system.observations), *groups)
