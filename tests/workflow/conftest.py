import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from models import weekly_wave

import bnode_stan as bnode

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def cycle():
    """The default neural ODE on a Lotka-Volterra cycle."""
    equations = {"x": "1.5 * x - x * y", "y": "x * y - 3 * y"}
    truth = bnode.Model(t0=0, initial={"x": 1, "y": 1}, equations=equations).simulate(np.arange(1, 71) / 10)
    truth[["x", "y"]] += np.random.default_rng(1).normal(0, 0.1, (70, 2))
    return bnode.fit(bnode.neural_ode(["x", "y"], constraint="positive"), truth, draws=100)


@pytest.fixture(scope="session")
def rising():
    """The built-in model, on a wave that has not peaked."""
    return bnode.fit(bnode.epidemic("cases", population=1e5), weekly_wave(8))
