"""The two engines against each other, and the traps of the in-process one."""

import itertools
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from models import (
    LYNX_HARE_REFERENCE,
    assert_same_posterior,
    bound,
    density,
    lynx_hare,
    presets,
    shares_model,
)

import bnode_stan as bnode
from bnode_stan.engines import install
from bnode_stan.engines.cmdstan import Compiled
from bnode_stan.engines.metric import Metric
from bnode_stan.engines.protocol import Block, StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.program.fit import fit_program

# Each pair takes half a minute to compile, so only `make test-all` takes them all.
USUAL = {("positive", "rk4"), ("simplex", "bdf"), ("incidence", "rk4"), ("zero_sum", "rk45")}
PAIRS = [
    pytest.param(*pair, marks=[] if pair in USUAL else pytest.mark.long)
    for pair in itertools.product(presets(), ["rk4", "rk45", "bdf"])
]


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    """CmdStan's level of optimisation, whose default of 3 takes twice as long."""
    monkeypatch.setenv("O", "1")


@pytest.mark.parametrize(("preset", "solver"), PAIRS)
def test_the_engines_agree_on_density_and_gradient(preset, solver, monkeypatch):
    monkeypatch.setenv("O", "0")
    problem, position = bound(*presets()[preset], method=solver, tolerance=1e-10)
    value, gradient = density(problem, position)
    other_value, other_gradient = Compiled(fit_program(problem)).log_density_gradient(position)
    assert np.isfinite(value)
    assert other_value == pytest.approx(value, rel=1e-7)
    np.testing.assert_allclose(other_gradient, gradient, rtol=1e-6, atol=1e-7 * np.abs(gradient).max())


@pytest.mark.parametrize("engine", ["stanli", "cmdstan"])
def test_lynx_hare_matches_posteriordb(engine):
    fit = bnode.fit(*lynx_hare(), engine=engine, target_acceptance=0.95)
    assert fit.diagnostics.converged
    assert fit.tree["sample_stats"]["acceptance_rate"].mean() > 0.9
    for name, (mean, sd) in LYNX_HARE_REFERENCE.items():
        assert_same_posterior(fit.tree["posterior"][name], mean, sd, reference_error=sd / 100)


@pytest.mark.parametrize("constraint", [pytest.param("logit", marks=pytest.mark.long), "zero_sum"])
def test_ode_rk45_on_cmdstan_gives_the_posterior_of_the_tuned_path(constraint):
    from arviz_stats.base import array_stats

    time = np.arange(1, 7) / 2
    a, b = np.array([0.6 + 0 * time, 0.25 + 0.18 * time]) * np.exp(-0.3 * time)
    noisy = np.array([a, b, 1 - a - b]) + 0.05 * np.random.default_rng(0).normal(size=(3, 6))
    frame = pd.DataFrame({"time": time, **dict(zip("abc", noisy, strict=True))})
    model = shares_model(constraint, initial=[0.6, 0.25, 0.15], noise=0.05, process_noise=False)
    plain, tuned = bnode.fit(model, frame, solver="rk45", engine="cmdstan"), bnode.fit(model, frame, seed=2)
    assert (plain.stepping.method, tuned.stepping.method) == ("rk45", "rk4")
    ahead = [fit.forecast(4) for fit in (plain, tuned)]
    assert all(forecast.diagnostics.converged for forecast in ahead)
    for name in "abc":
        pairs = [[fit.tree["posterior"][name][..., 4] for fit in (plain, tuned)]]
        pairs.append([forecast.draws[f"{name}_trend"][..., -1] for forecast in ahead])
        for first, second in pairs:
            error = array_stats.mcse(second.to_numpy(), method="mean")
            assert_same_posterior(first, float(second.mean()), float(second.std()), error)


SMALL = "parameters {{ real y; }} model {{ target += -{} * y; }}"
ASK = """
import sys, numpy as np
from bnode_stan.engines.cmdstan import Compiled
from bnode_stan.engines.protocol import StanProgram
print(Compiled(StanProgram(sys.argv[1], {})).log_density_gradient(np.ones(1))[0])
"""


def test_builds_neither_collide_nor_go_stale(tmp_path):
    environment = os.environ | {"BNODE_CACHE": str(tmp_path), "CMDSTAN": str(bnode.install_cmdstan())}

    def ask(rate):
        command = [sys.executable, "-c", ASK, SMALL.format(rate)]
        return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ask, [1, 1])) == [-1, -1]
    assert ask(2) == -2


BLOCK = Block(np.zeros((1, 13)), Metric(np.ones(13)), 0.5, warmup=50, draws=400, seed=1)
# Bounds and a negative binomial need the autodiff stack that other threads lack.
ARRAYS = StanProgram(
    """parameters { real<lower=0> a; vector[0] none; array[2] matrix[2, 3] m; }
    model {
      target += neg_binomial_2_lpmf({3, 4} | [a, 2 * a], [5, a]) - a;
      for (i in 1:2) for (j in 1:2) for (k in 1:3) m[i, j, k] ~ normal(100 * i + 10 * j + k, 1);
    }
    generated quantities { int count = poisson_rng(m[1, 1, 1]); }""",
    {},
)


def test_cmdstan_from_conda_is_found_where_windows_keeps_it(tmp_path, monkeypatch):
    def absent():
        raise ValueError

    programs = tmp_path / "cmdstan" / "Library" / "bin"
    (programs / "cmdstan").mkdir(parents=True)
    (tmp_path / "cmdstan" / "installed").touch()
    monkeypatch.setenv("BNODE_CACHE", str(tmp_path))
    monkeypatch.setattr("cmdstanpy.cmdstan_path", absent)
    assert install.install_cmdstan() == programs / "cmdstan"
    assert str(programs) in install.build_environment(programs / "cmdstan")["PATH"]


def test_arrays_of_matrices_keep_their_order():
    engine = InProcess(ARRAYS)
    means = engine.constrain(engine.nuts(BLOCK).positions)["m"].mean(axis=(0, 1))
    np.testing.assert_allclose(means, np.tensordot([100, 10, 1], np.indices((2, 2, 3)) + 1, 1), atol=0.4)


def test_another_thread_gives_the_same_draws_and_no_crash():
    def work():
        engine = InProcess(ARRAYS)
        return engine.nuts(BLOCK).positions, engine.log_density_gradient(np.ones(13))[1]

    with ThreadPoolExecutor(1) as pool:
        for there, here in zip(pool.submit(work).result(), work(), strict=True):
            np.testing.assert_array_equal(there, here)


def test_a_copy_builds_its_own_model():
    engine = InProcess(ARRAYS)
    value = engine.log_density(np.ones(13))
    copy = pickle.loads(pickle.dumps(engine))
    del engine
    assert copy.log_density(np.ones(13)) == value


def test_only_the_draw_that_fails_is_lost():
    counts = InProcess(ARRAYS).generate(np.array([np.ones(13), -np.ones(13), np.ones(13)]), 1)["count"]
    assert np.isnan(counts).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "change",
    [
        {"starts": np.zeros((0, 13))},
        {"draws": 0},
        {"max_depth": 0},
        {"target_acceptance": 1.5},
        {"warmup": 150},
    ],
)
def test_settings_that_stanli_does_not_check_are_refused(change):
    with pytest.raises(ValueError, match=r"block|acceptance"):
        replace(BLOCK, **change)
