import numpy as np
import pandas as pd
import pytest

import bnode_stan as bnode
from bnode_stan.fitting.noise_size import with_noise_measured
from bnode_stan.problem.bind import bind

# The usual noise is then a random walk with an sd of 0.025 a step.
UNITS = {"rate(x)": 1, "pace()": 1}


def walk(sd, **keys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"time": np.arange(1, 81), "y": np.cumsum(rng.normal(0, sd, 80)) + rng.normal(0, 0.02, 80)}
    )
    given = {"initial": {"x": 0}, "equations": {"x": 0}, "observe": {"y": "normal(x, 0.02)"}, "t0": 0}
    return bnode.Model(**(given | {"process_noise": True, "scales": UNITS} | keys)), frame


def factor(model, frame):
    return with_noise_measured(bind(model, frame)).problem.scales["noise_factor()"]


def test_a_saved_fit_forecasts_with_the_noise_that_its_data_show(tmp_path):
    bnode.fit(*walk(0.2), draws=100).save(tmp_path / "fit.nc")
    fit = bnode.load(tmp_path / "fit.nc")
    assert fit.scales["noise_factor()"] == pytest.approx(8, rel=0.25)
    assert float(fit.forecast(4).draws["y"][..., -1].std()) == pytest.approx(0.4, rel=0.3)


def test_an_exact_system_gets_the_least_noise():
    assert factor(*walk(0)) == 0.33


def test_a_size_or_a_factor_that_is_given_stands():
    assert factor(*walk(0.2, scales=UNITS | {"noise_factor()": 2})) == 2
    assert factor(*walk(0.2, process_noise=0.1)) == 1
