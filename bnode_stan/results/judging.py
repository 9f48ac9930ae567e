"""The verdict on a fit, from the groups of its tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.replicates import prior_conflicts, replicated_in, verdict_on
from bnode_stan.draws.summary import scalars
from bnode_stan.draws.verdict import Verdict
from bnode_stan.model.system import System

_LEVELS = (np.arange(4000) + 0.5) / 4000


def judged(
    system: System,
    known: Mapping[str, Any],
    tree: xr.DataTree,
    diagnostics: Diagnostics,
    replicates: xr.Dataset | None = None,
) -> Verdict:
    """`replicates` stand in for the tree's own, of which an optimum has only one."""
    seen, own, posterior = (
        tree[group].to_dataset() for group in ("observed_data", "posterior_predictive", "posterior")
    )
    replicated = replicated_in(system.observations, seen, replicates or own, posterior)
    # A mode may lie at the edge of a prior that holds nothing back, so only draws are compared with priors.
    conflicts = (
        prior_conflicts(*prior_and_posterior(system, known, posterior)) if diagnostics.draws > 1 else []
    )
    return verdict_on(replicated, diagnostics, conflicts)


def prior_and_posterior(
    system: System, known: Mapping[str, Any], drawn: xr.Dataset
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Under each named parameter's label: even quantiles of its prior, unless that is flat, and its draws."""
    prior: dict[str, Floats] = {}
    posterior: dict[str, Floats] = {}
    # The parameters that a prior mentions take their levels in another order, so that it is averaged over them.
    rng = np.random.default_rng(0)
    quantiles = system.prior_quantiles(lambda _: rng.permutation(_LEVELS)[:, None], known)
    for name, its_prior in system.parameters.items():
        labelled = scalars(drawn, [name])
        posterior |= {label: values.ravel() for label, values in labelled.items()}
        if its_prior.name != "flat":
            values = np.broadcast_to(np.sort(quantiles[name], axis=0), (len(_LEVELS), len(labelled)))
            prior |= dict(zip(labelled, values.T, strict=True))
    return prior, posterior
