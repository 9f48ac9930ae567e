"""How far the data moved each parameter from its prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.draws.replicates import prior_conflicts
from bnode_stan.errors import InputError
from bnode_stan.results.fit import Fit
from bnode_stan.results.judging import prior_and_posterior
from bnode_stan.workflow.derive import Axes
from bnode_stan.workflow.evaluate import check_single


@dataclass(frozen=True)
class Updating:
    """Values from each parameter's prior, none if that is flat, and from its posterior.

    In `table`, `narrowing` is one less the ratio of their interquartile ranges: near 0, the data said little.
    `prior_level` is the share of the prior that lies below the posterior's median: near 0 or 1, they conflict.
    """

    prior: dict[str, Floats]
    posterior: dict[str, Floats]

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = {}
        for name, after in self.posterior.items():
            before = self.prior.get(name, np.array([np.nan]))
            old, new = (np.quantile(x, [0.05, 0.25, 0.5, 0.75, 0.95]) for x in (before, after))
            level = np.mean(before < new[2]) if name in self.prior else np.nan
            rows[name] = [*old[::2], *new[::2], 1 - (new[3] - new[1]) / (old[3] - old[1]), level]
        columns = [f"{side}_q{level}" for side in ("prior", "posterior") for level in (5, 50, 95)]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=[*columns, "narrowing", "prior_level"])
        return table.rename_axis("name")

    def findings(self) -> list[str]:
        return list(map(str, prior_conflicts(self.prior, self.posterior)))

    def plot(self, ax: Axes = None) -> Any:
        from bnode_stan.plots.checks import plot_updating

        if not self.posterior:
            raise InputError("The model has no named parameters to plot. For its networks, use learned(fit).")
        return plot_updating(self.prior, self.posterior, ax)


def prior_vs_posterior(fit: Fit) -> Updating:
    """Compare each named parameter of one `fit` with its prior, and return an `Updating`, with a table and a plot."""
    check_single(fit)
    drawn = fit.tree["posterior"].to_dataset()
    return Updating(*prior_and_posterior(fit.model.system, fit.problem.known, drawn))
