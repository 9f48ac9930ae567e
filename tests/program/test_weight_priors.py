"""A prior on weights is data: any means and spreads, in the same program."""

from dataclasses import replace

import numpy as np
import pytest
from models import bound, density, shares, shares_model
from scipy import stats

from bnode_stan.model.networks import WeightPrior
from bnode_stan.program.fit import fit_program
from bnode_stan.results.simulate import prior_draws

FAMILIES = {
    "normal": stats.norm,
    "laplace": stats.laplace,
    "p_norm": lambda *given: stats.gennorm(1.5, *given),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_given_means_and_spreads_are_scored_and_drawn_from(family):
    usual, position = bound(shares_model("none", prior=family, p=1.5, process_noise=False), shares())
    (network,), rng = usual.system.networks, np.random.default_rng(0)
    priors = tuple(
        WeightPrior(family, rng.normal(size=x), rng.uniform(0.2, 3, x), 1.5) for x in network.shapes
    )
    system = replace(usual.system, networks=(replace(network, given_priors=priors),))
    problem = replace(usual, system=system, power=0)
    assert fit_program(problem).code == fit_program(usual).code

    mean, spread = (
        np.concatenate([getattr(x, part).ravel("F") for x in priors]) for part in ("mean", "spread")
    )
    assert density(problem, position)[0] == pytest.approx(
        FAMILIES[family](mean, spread).logpdf(position).sum()
    )
    drawn = (prior_draws(problem, 500, rng)["w_field_layer1"] - priors[0].mean) / priors[0].spread
    assert stats.kstest(drawn.ravel(), FAMILIES[family]().cdf).pvalue > 0.001
