"""A program that applies its own metric has the density of the one that it came from."""

import numpy as np
import pandas as pd
import pytest
from models import bound, decay, decay_data, density, presets

from bnode_stan.engines.in_process import InProcess
from bnode_stan.engines.preconditioned import preconditioned_text
from bnode_stan.engines.seam import StanProgram

BOUNDED = decay(
    constants={"top": 3},
    parameters={
        "k": "uniform(0.1, min(top, 2))",
        "a": "normal(0, 1, upper=top)",
        "b": "normal(0, 1)",
        "y0": "gamma(9, 1)",
    },
    per_series=["a"],
    initial={"y": "y0"},
    equations={"y": "a + b - k * y"},
)
TWO_SERIES = pd.concat([decay_data().assign(series=name) for name in "ab"])


@pytest.mark.parametrize("case", [presets()["positive"], presets()["incidence"], (BOUNDED, TWO_SERIES)])
def test_the_density_and_its_gradient_are_kept(case):
    problem, position = bound(*case)
    program, size, rng = problem.fit_program(), len(position), np.random.default_rng(0)
    factor, order = np.eye(3) + 0.3 * rng.normal(size=(3, 3)), rng.permutation(size)
    whole = np.eye(size)
    whole[:3, :3] = factor
    added = {"n_free": size, "n_dense": 3, "dense_factor": factor, "order": order + 1}
    variant = InProcess(StanProgram(preconditioned_text(program.code), program.data | added))
    value, gradient = variant.log_density_gradient(np.linalg.solve(whole[order], position))
    expected = density(problem, position)
    assert value == pytest.approx(expected[0])
    assert gradient == pytest.approx(expected[1] @ whole[order], rel=1e-5, abs=1e-6)
