import numpy as np
import pytest
from models import assert_same_posterior

from bnode_stan.draws.diagnostics import r_hat_and_ess
from bnode_stan.engines.blocks import Declaration, StanBlocks
from bnode_stan.engines.preconditioned import Preconditioned
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.samplers.nuts.chains import NutsChains
from bnode_stan.samplers.nuts.metric_adaptation import first_metric
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Nuts
from bnode_stan.samplers.stan_targets import StanTarget


def run(program, starts, settings=None, **keys):
    chains = NutsChains(InProcess(program), StanTarget(program), settings or Nuts(), 1, starts)
    return Run(chains, seed=1, **keys)


def gaussian(covariance):
    code = """data { int n; matrix[n, n] precision; } parameters { vector[n] x; }
    model { target += -0.5 * dot_product(x, precision * x); }"""
    return StanProgram(code, {"n": len(covariance), "precision": np.linalg.inv(covariance)})


def test_curvature_makes_a_narrow_gaussian_as_easy_as_a_round_one():
    sds = np.logspace(-4, 4, 30)
    draws = run(
        gaussian(0.99 ** np.abs(np.subtract.outer(*[np.arange(30)] * 2)) * np.outer(sds, sds)),
        np.zeros((4, 30)),
    ).draws(250)
    assert draws.statistics["n_steps"].mean() < 16
    for index in (0, 15, 29):
        assert_same_posterior(draws.positions[..., index], 0, sds[index])


def test_a_resumed_run_gives_the_draws_of_an_unbroken_one(tmp_path):
    program, starts = gaussian(np.eye(2)), np.ones((2, 2))
    run(program, starts, checkpoint=tmp_path / "run.npz").draws(30)
    resumed = run(program, starts, checkpoint=tmp_path / "run.npz").draws(120)
    np.testing.assert_array_equal(resumed.positions, run(program, starts).draws(120).positions)


@pytest.mark.parametrize("warmup", [0, 1, 59, 400])
def test_any_length_of_warm_up_works(warmup):
    assert_same_posterior(
        run(gaussian(np.eye(1) * 9), np.ones((2, 1)), warmup=warmup).draws(500).positions[..., 0], 0, 3
    )


def test_divergences_are_a_problem():
    wall = StanProgram('parameters { real x; } model { x ~ std_normal(); if (x < 0) reject("wall"); }', {})
    assert "diverged" in run(wall, np.ones((2, 1))).draws(200).problems[0]


def test_a_chain_stuck_in_a_negligible_mode_is_moved_and_counted():
    density = "log_sum_exp(normal_lpdf(x | 0, 1), normal_lpdf(x | 200, 1) - 100)"
    program = StanProgram(f"parameters {{ real x; }} model {{ target += {density}; }}", {})
    draws = run(program, np.array([[0.0], [0.0], [200.0]])).draws(300)
    assert draws.moved_chains == 1
    assert_same_posterior(draws.positions[..., 0], 0, 1)


@pytest.mark.parametrize(("acceptance", "cut"), [(None, 0.75), (0.8, 1)])
def test_divergences_after_warm_up_cut_the_step_unless_the_user_tuned_it(acceptance, cut):
    wall = StanProgram('parameters { real x; } model { x ~ std_normal(); if (x < 0) reject("wall"); }', {})
    steps = run(wall, np.ones((2, 1)), Nuts(acceptance)).draws(400).statistics["step_size"][0, ::50]
    assert steps / steps[0] == pytest.approx(cut ** np.minimum(np.arange(8), 5))


def test_many_series_that_move_together_mix_well():
    """Random walks whose starts are tied to their own mean, so that only their common level is loose."""
    model = [
        "target += normal_lpdf(to_vector(x[2:n] - x[1:n - 1]) | 0, 0.02) + normal_lpdf(to_vector(x) | 0, 5);",
        "target += normal_lpdf(x[1] - mean(x[1]) | 0, 0.1);",
    ]
    n, m = 30, 50
    program = StanProgram.of(
        StanBlocks(
            data=[Declaration("int", "n")], parameters=[Declaration("matrix", "x", (n, m))], model=model
        ),
        {"n": n},
    )
    metric = first_metric(np.zeros(n * m, dtype=bool), np.arange(m).repeat(n))
    chains = NutsChains(Preconditioned(program), StanTarget(program), Nuts(), 1, np.zeros((4, n * m)), metric)
    draws = Run(chains, seed=1).draws(150)
    level = draws.positions.mean(axis=-1)
    assert draws.statistics["n_steps"].mean() < 64
    assert r_hat_and_ess(level[..., None])[1] > 200
    assert_same_posterior(level, 0, 5 / np.sqrt(n * m))
