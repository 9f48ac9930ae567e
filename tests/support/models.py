"""Models and data that several tests share."""

from pathlib import Path

import numpy as np
import pandas as pd

import bnode_stan as bnode
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.starts import guessed_positions
from bnode_stan.problem.bind import bind
from bnode_stan.program.fit import fit_program

# BMJ, 4 March 1978, as tabulated by De Vries et al.
IN_BED = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
# Thousands of pelts, 1900 to 1920: Hudson's Bay Company, after Hewitt (1921).
HARE = [30, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22, 25.4, 27.1, 40.3, 57, 76.6, 52.3, 19.5, 11.2, 7.6]
HARE += [14.6, 16.2, 24.7]
LYNX = [4, 6.1, 9.8, 35.2, 59.4, 41.7, 19, 13, 8.3, 9.1, 7.4, 8, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7]
LYNX += [10.1, 8.6]
CONSTRAINTS = ["none", "positive", "logit", "zero_sum", "simplex"]


def school(days=9):
    return pd.DataFrame({"time": pd.date_range("1978-01-22", periods=days), "in_bed": IN_BED[:days]})


def weekly_wave(weeks=16):
    week = np.arange(weeks)
    mean = 20 + 400 * np.exp(-(((week - 9) / 4) ** 2))
    cases = np.random.default_rng(0).poisson(mean)
    return pd.DataFrame({"time": pd.date_range("2024-01-06", periods=weeks, freq="7D"), "cases": cases})


def shares(points=10, noise=0.02):
    """Three fractions that sum to one, as a -> b -> c."""
    time = np.linspace(0.4, 4, points)
    a = 0.8 * np.exp(-0.5 * time)
    b = (0.15 + 0.4 * time) * np.exp(-0.5 * time)
    values = np.array([a, b, 1 - a - b]) + noise * np.random.default_rng(0).normal(size=(3, points))
    return pd.DataFrame({"time": time, **dict(zip("abc", values, strict=True))})


def shares_model(constraint, **keys):
    given = {"hidden": [3], "initial": [0.8, 0.15, 0.05], "noise": 0.02, "t0": 0}
    return bnode.neural_ode(list("abc"), constraint=constraint, **(given | keys))


def presets():
    """Every preset, with data for it."""
    return {
        **{constraint: (shares_model(constraint), shares()) for constraint in CONSTRAINTS},
        "prevalence": (bnode.epidemic("in_bed", population=763, prevalence=True), school()),
        "incidence": (bnode.epidemic("cases", population=1e5), weekly_wave()),
        "open": (bnode.epidemic("cases"), weekly_wave()),
    }


def decay(**keys):
    given = {
        "parameters": {"k": "lognormal(-0.7, 0.5)"},
        "initial": {"y": 10},
        "equations": {"y": "-k * y"},
        "observe": {"y": "normal(y, 0.3)"},
    }
    return bnode.Model(**(given | keys))


def decay_data():
    return pd.DataFrame({"time": [0, 1, 2, 3], "y": [10.2, 5.9, 3.8, 2.1]})


def bound(model, frame, seed=0, plain=False, **stepping):
    """The problem, and a point at which its weights and noise are far from zero."""
    _, _, problem, sketch = bind(model, frame)
    problem = (problem.plain() if plain else problem).stepped(**stepping)
    rng = np.random.default_rng(seed)
    position = guessed_positions(problem, sketch, 1, rng, 0.5)[0]
    return problem, position + 0.15 * rng.normal(size=len(position))


def density(problem, position):
    return InProcess(fit_program(problem)).log_density_gradient(position)


def output(problem, position, **switches):
    return InProcess(fit_program(problem, generate=True, **switches)).generate(position, 1)


def error_of_sd(draws):
    """ArviZ 0.8's own uses the ESS of the mean, which for NUTS is several times that of the squares."""
    from arviz_stats.base import array_stats

    return array_stats.mcse(np.square(draws - draws.mean()), method="mean") / (2 * draws.std())


def assert_same_posterior(draws, mean, sd, reference_error=0.0):
    """(chains, draws) agree with a mean and an sd, within four Monte Carlo standard errors."""
    from arviz_stats.base import array_stats

    draws = np.asarray(draws)
    mean_error = np.hypot(array_stats.mcse(draws, method="mean"), reference_error)
    sd_error = np.hypot(error_of_sd(draws), reference_error)
    assert abs(draws.mean() - mean) < 4 * mean_error
    assert abs(draws.std() - sd) < 4 * sd_error


def lynx_hare():
    """posteriordb's hudson_lynx_hare-lotka_volterra."""
    path = Path(__file__).parents[2] / "examples" / "lynx_hare.toml"
    return bnode.Model.from_toml(path), pd.DataFrame({"time": range(1900, 1921), "hare": HARE, "lynx": LYNX})


# The mean and sd of posteriordb's 10,000 reference draws (BSD-3, Stan developers).
LYNX_HARE_REFERENCE = {
    "alpha": (0.54686, 0.06305),
    "beta": (0.027747, 0.004155),
    "gamma": (0.80010, 0.08937),
    "delta": (0.024086, 0.003528),
    "hare0": (34.035, 2.917),
    "lynx0": (5.9359, 0.5306),
    "hare_sd": (0.24806, 0.04326),
    "lynx_sd": (0.25102, 0.04359),
}
