"""ArviZ itself reads the groups of a fit's tree."""

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from models import decay
from scipy import stats

import bnode_stan as bnode

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")

MODEL = decay(
    parameters={"k": "normal(0.1, 0.5, lower=0)"},
    t0=0,
    observe={"y": "normal(y, 0.3)", "z": "normal(2 * y, 1)"},
)
TIMES = np.arange(1.0, 7)
FRAME = pd.DataFrame({"time": TIMES, "y": 10 * np.exp(-0.5 * TIMES), "z": 20 * np.exp(-0.5 * TIMES) + 0.5})
GAPPED = FRAME.assign(y=FRAME["y"].mask(TIMES == 2))
TWO = pd.concat([GAPPED.assign(series="a"), FRAME[:4].assign(series="b")])


@pytest.fixture(scope="module")
def fit():
    return bnode.fit(MODEL, GAPPED, draws=100)


@pytest.mark.parametrize(
    ("fitting", "frame", "cells"),
    [(bnode.fit, GAPPED, (5, 6)), (bnode.fit, TWO, (9, 10)), (bnode.fit_apart, TWO, (9, 10))],
    ids=["one", "pooled", "apart"],
)
def test_loo_sees_the_observed_cells_alone_and_jointly(fitting, frame, cells, tmp_path):
    fitting(MODEL, frame, draws=100, cores=1).save(tmp_path / "fit.nc")
    tree = bnode.load(tmp_path / "fit.nc").tree
    y, z, joint = (arviz_stats.loo(tree, var_name=name, reff=1) for name in ("y", "z", "joint"))
    assert (y.n_data_points, z.n_data_points, joint.n_data_points) == (*cells, sum(cells))
    assert joint.elpd == pytest.approx(y.elpd + z.elpd)
    terms = tree["log_likelihood"]["y"]
    seen, mean = tree["observed_data"]["y"].to_numpy(), tree["posterior"]["y"][0, 0].to_numpy()
    np.testing.assert_allclose(terms[0, 0], stats.norm.logpdf(seen, mean, 0.3).ravel()[terms["y_cell"]])


def test_psense_has_the_prior_and_counts_the_likelihood_once(fit):
    k = fit.tree["posterior"]["k"]
    np.testing.assert_allclose(fit.tree["log_prior"]["k"], stats.truncnorm.logpdf(k, -0.2, np.inf, 0.1, 0.5))
    by_default, by_column = (
        arviz_stats.psense_summary(fit.tree, var_names=["k"], likelihood_var_names=names)
        for names in (None, ["y", "z"])
    )
    pd.testing.assert_frame_equal(by_default, by_column)
    assert by_default["prior"]["k"] < 0.02 < by_default["likelihood"]["k"]


def test_the_prior_groups_hold_draws_from_the_prior_and_their_data(fit):
    prior, simulated = fit.tree["prior"], fit.tree["prior_predictive"]
    assert set(prior.data_vars) == set(fit.tree["posterior"].data_vars)
    assert stats.kstest(prior["k"][0], stats.truncnorm(-0.2, np.inf, 0.1, 0.5).cdf).pvalue > 0.001
    np.testing.assert_allclose(prior["y"], 10 * np.exp(-prior["k"] * prior["time"]), atol=1e-4)
    assert float((simulated["y"] - prior["y"]).std()) == pytest.approx(0.3, rel=0.1)
