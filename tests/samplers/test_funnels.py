import numpy as np
import pandas as pd
import pytest
from models import assert_same_posterior, bound, presets
from scipy import stats

import bnode_stan as bnode
from bnode_stan.engines.funnel import Funnel
from bnode_stan.engines.metric import Dense, Metric
from bnode_stan.engines.preconditioned import preconditioned
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.program.fit import fit_program
from bnode_stan.samplers.nuts.funnels import Straightened, find_funnel
from bnode_stan.samplers.stan_targets import StanTarget
from bnode_stan.samplers.threads import Workers


def test_stan_and_python_straighten_alike_and_with_the_right_jacobian():
    problem, position = bound(*presets()["incidence"])
    program, size, rng = fit_program(problem), len(position), np.random.default_rng(0)
    centre, basis = position + rng.normal(0, 0.3, size), np.eye(4) + rng.normal(0, 0.3, (4, 4))
    funnel = Funnel(np.array([5, 1]), np.arange(size - 4, size), centre, basis, rng.normal(0, 0.5, (4, 2)))
    straight = funnel.spread(position, -1)
    assert funnel.spread(straight) == pytest.approx(position)
    jacobian = (funnel.spread(straight + 1e-7 * np.eye(size)) - position) / 1e-7
    assert funnel.log_jacobian(straight) == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-5)

    metric = Metric(np.ones(size), (Dense(np.arange(size)[None], np.eye(size)[None]),), funnel=funnel)
    value, gradient = InProcess(preconditioned(program, metric)).log_density_gradient(straight)
    expected = Straightened(StanTarget(program), funnel).log_density_gradient(straight)
    assert value == pytest.approx(expected[0])
    assert gradient == pytest.approx(expected[1], rel=1e-5, abs=1e-6)


def test_only_the_directions_that_the_prior_fixes_spread_with_the_size():
    code = "parameters { real h; vector[2] x; } model { x ~ normal(0, exp(h)); x[2] ~ normal(0, 0.01); }"
    metric = Metric(np.ones(3), (Dense(np.arange(3)[None], np.diag([1, 1, 0.01])[None]),))
    funnel = find_funnel(
        StanTarget(StanProgram(code, {})), metric, np.array([0]), np.zeros((4, 1, 3)), Workers(1)
    )
    assert funnel.spread(np.ones(3)) == pytest.approx([1, np.exp(0.6), 1], abs=0.01)


def test_an_unknown_size_of_noise_has_its_exact_posterior_and_resumes(tmp_path):
    time, rng = np.arange(1.0, 21), np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.5, 20)) + rng.normal(0, 1, 20)
    model = bnode.Model(
        t0=0,
        initial={"x": 0},
        equations={"x": 0},
        observe={"y": "normal(x, 1)"},
        process_noise="lognormal(-1, 0.5)",
        scales={"rate(x)": 1, "pace()": 1},
    )
    frame = pd.DataFrame({"time": time, "y": y})
    drawn = np.log(
        bnode.fit(model, frame, draws=400, checkpoints=tmp_path).tree["posterior"]["process_noise"]
    )
    grid = np.linspace(-4, 2, 121)
    covariances = np.exp(2 * grid)[:, None, None] * np.minimum.outer(time, time) + np.eye(20)
    weights = stats.norm.pdf(grid, -1, 0.5) * [stats.multivariate_normal.pdf(y, cov=x) for x in covariances]
    mean = np.average(grid, weights=weights)
    assert_same_posterior(drawn, mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights)))

    longer, whole = (bnode.fit(model, frame, draws=450, checkpoints=x) for x in (tmp_path, None))
    assert longer.tree["posterior"]["process_noise"].equals(whole.tree["posterior"]["process_noise"])
