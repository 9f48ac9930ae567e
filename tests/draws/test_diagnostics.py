import numpy as np
import pytest
import xarray as xr

from bnode_stan.draws.diagnostics import judge
from bnode_stan.draws.summary import quantiles, summary

GOOD = np.random.default_rng(0).normal(size=(4, 500))


def test_independent_draws_pass_and_constants_are_ignored():
    assert judge({"a": GOOD, "fixed": np.ones((4, 500))}).converged
    assert judge({"a": GOOD.reshape(1, -1)}).converged


@pytest.mark.parametrize(
    ("draws", "advice"),
    [
        (GOOD + np.array([[0], [0], [0], [3]]), "disagree about b"),
        (np.arange(4)[:, None] + 0 * GOOD, "disagree about b"),
        (np.repeat(GOOD[:, :50], 10, axis=1), "--draws"),
    ],
)
def test_one_bad_quantity_fails_the_fit(draws, advice):
    verdict = judge({"a": GOOD, "b": draws})
    assert not verdict.converged
    assert advice in str(verdict)


@pytest.mark.parametrize("draws", [GOOD[:, :3], np.zeros((4, 500)), np.cumsum(GOOD).reshape(1, -1)])
def test_too_few_or_unmoved_or_drifting_draws_fail(draws):
    assert not judge({"a": draws}).converged


def test_a_draw_that_blew_up_widens_both_tails():
    draws = xr.DataArray([[1.0, 2, 3, np.nan]])
    assert quantiles(draws, [0.2, 0.5, 0.9]).tolist() == [-np.inf, 2, np.inf]


def test_tails_that_mix_slowly_fail_though_the_bulk_is_sound():
    # The spread drifts slowly, which leaves the ranks of the draws all but independent.
    spread = np.exp(np.sin(np.arange(500) * 2 * np.pi / 250) * 2)
    found = judge({"a": GOOD, "b": GOOD * spread})
    assert found.tail_ess < 400 < found.ess
    assert found.r_hat < 1.02
    assert (found.converged, found.tail_ess_of) == (False, "b")


def test_the_error_of_a_mean_is_that_of_the_values_and_not_of_their_ranks():
    """The ranks are independent, but rare and huge values come in runs."""
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 2000)) + 1e3 * np.repeat(rng.random((4, 200)) < 0.02, 10, axis=1)
    table = summary({"x": draws, "constant": np.ones((4, 2000))})
    assert table.loc["x", "mcse_mean"] == pytest.approx(draws.std() / np.sqrt(800), rel=0.25)
    assert np.isnan(table.loc["constant", "mcse_mean"])
