"""An exact neural ODE keeps its posterior when it is sampled beside a noisy copy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from models import assert_same_posterior, bound, density, shares, shares_model

import bnode_stan as bnode
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.methods import nuts
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variants.guided import Guide, noisy_copy


@pytest.mark.parametrize("series", [1, 2])
def test_the_likelihood_is_the_exact_one_wherever_the_knots_are(series):
    frame = pd.concat([shares(20).assign(series=f"s{number}") for number in range(series)])
    problem, position = bound(shares_model("positive", hidden=[16], initial=None, process_noise=False), frame)
    copy = noisy_copy(problem)
    guide = Guide(problem, copy)
    (start,) = guide.guided(position[None])
    assert guide.exact(start) == pytest.approx(position)
    moved = start + 0.01 * np.random.default_rng(0).normal(size=len(start))
    whole, prior = InProcess(guide.program), InProcess(fit_program(replace(copy, power=0)))
    likelihood = (
        density(problem, guide.exact(moved))[0] - density(replace(problem, power=0), guide.exact(moved))[0]
    )
    assert whole.log_density(moved) - prior.log_density(moved) == pytest.approx(likelihood)


def test_guided_and_plain_chains_agree(monkeypatch):
    time = np.arange(1, 17) / 4
    frame = pd.DataFrame({"time": time, "y": np.exp(-time) + np.random.default_rng(0).normal(0, 0.2, 16)})
    model = bnode.neural_ode(["y"], hidden=[3], t0=0, process_noise=False)
    assert noisy_copy(bound(model, frame)[0])
    guided = bnode.fit(model, frame, draws=1000).tree["posterior"]
    monkeypatch.setattr(nuts, "noisy_copy", lambda problem: None)
    plain = bnode.fit(model, frame, draws=1000).tree["posterior"]
    for pick in (
        lambda group: group["y"][..., 3],
        lambda group: group["y"][..., -1],
        lambda group: group["y_noise"],
    ):
        expected = pick(plain).to_numpy()
        assert_same_posterior(
            pick(guided), expected.mean(), expected.std(), array_stats.mcse(expected, method="mean")
        )
