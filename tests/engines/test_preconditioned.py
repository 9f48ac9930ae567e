"""A program that applies its own metric has the density of the one that it came from."""

import numpy as np
import pandas as pd
import pytest
from models import bound, decay, decay_data, density, presets

from bnode_stan.engines.metric import Dense, Metric
from bnode_stan.engines.preconditioned import preconditioned
from bnode_stan.engines.stanli import InProcess
from bnode_stan.program.fit import fit_program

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
    program, size, rng = fit_program(problem), len(position), np.random.default_rng(0)
    order = rng.permutation(size)
    places = [order[:4].reshape(2, 2), order[None, 4:5]]
    dense = tuple(
        Dense(x, np.eye(x.shape[1]) + 0.3 * rng.normal(size=(*x.shape, x.shape[1]))) for x in places
    )
    direction = np.isin(np.arange(size), order[1:5]) / 2
    whole = np.eye(size)
    for group in dense:
        for where, factor in zip(group.places, group.factors, strict=True):
            whole[np.ix_(where, where)] = factor
    whole = whole @ (np.eye(size) + 2 * np.outer(direction, direction))
    metric = Metric(np.ones(size), dense, direction[None], np.array([3.0]))
    assert metric.inverse == pytest.approx(whole @ whole.T)
    assert metric.standard(whole) == pytest.approx(np.eye(size))

    whole = whole[:, np.append(order[:5], np.sort(order[5:]))]
    variant = InProcess(preconditioned(program, metric))
    value, gradient = variant.log_density_gradient(np.linalg.solve(whole, position))
    expected = density(problem, position)
    assert value == pytest.approx(expected[0])
    assert gradient == pytest.approx(expected[1] @ whole, rel=1e-5, abs=1e-6)
