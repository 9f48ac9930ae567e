"""Small programs whose posteriors are known, and a comparison within Monte Carlo error."""

import numpy as np

from bnode_stan.engines.protocol import StanProgram
from bnode_stan.fitting.methods import density
from bnode_stan.fitting.plan import Plan
from bnode_stan.samplers.optimise import best_starts, random_starts
from bnode_stan.samplers.stan_targets import SplitStanTarget, StanTarget

CHAINS = 32  # independent chains give the Monte Carlo error, and cost little more than their evaluations
LOG_EVIDENCE = -2.2655
CORRELATED_MEAN = np.array([1.0, -20.0, 0.3])
CORRELATED_SDS = np.array([1.0, 10.0, 0.05])
CORRELATION = np.array([[1, 0.95, -0.3], [0.95, 1, -0.2], [-0.3, -0.2, 1]])


def start(target, settings, *, seed, starts=None, inverse_metric=None, progress=None, cores=1, **options):
    """The run that a fit would begin with these settings, by default from the best of some random points."""
    kinds = (density.Optimising, density.WalkSampling, density.LangevinSampling, density.TemperedSampling)
    (kind,) = (kind for kind in kinds if kind.settings_type is type(settings))
    plan = Plan(seed=seed, cores=cores, **options)
    sampling = kind(settings, plan, progress)
    if kind.one_point:
        return sampling.on_target(target, np.empty((0, target.size)) if starts is None else starts, None)
    if starts is None:
        starts = random_starts(target, 4 * plan.chains, np.random.default_rng([seed, 1]))
    if len(starts) > plan.chains:
        starts = best_starts(target, starts, plan.chains, sampling.workers)
    return sampling.on_target(
        target, np.resize(starts, (plan.chains, target.size)).astype(float), inverse_metric
    )


def split_program(parameters, prior, likelihood, functions="", temperature=1.0, reports=False):
    """`likelihood` is Stan statements that add to `log_likelihood`."""
    code = f"""
    functions {{ {functions} }}
    data {{ real power; int<lower=0, upper=1> free_power; {"int report_likelihood;" * reports} }}
    parameters {{ {parameters}; vector[free_power] tempering_power; }}
    model {{
      real log_likelihood = 0;
      target += {prior};
      if (free_power || power != 0) {{ {likelihood} }}
      target += (free_power ? tempering_power[1] : power) * log_likelihood;
    }}"""
    data = {"power": 1 / temperature, "free_power": 0}
    if reports:
        code += (
            f"generated quantities {{ real log_likelihood = 0; if (report_likelihood) {{ {likelihood} }} }}"
        )
        data["report_likelihood"] = 0
    return StanProgram(code, data)


def one_datum(temperature=1.0):
    """A N(0, 1) prior and the datum 2 with sd 1. At a power β it is N(2β/(1 + β), variance 1/(1 + β))."""
    likelihood = "log_likelihood += normal_lpdf(2 | x, 1);"
    return SplitStanTarget(split_program("real x", "std_normal_lpdf(x)", likelihood, temperature=temperature))


def gaussian(mean, covariance):
    code = """
    data { int D; vector[D] mu; matrix[D, D] precision; }
    parameters { vector[D] x; }
    model { target += -0.5 * dot_product(x - mu, precision * (x - mu)); }"""
    data = {"D": len(mean), "mu": np.array(mean, dtype=float), "precision": np.linalg.inv(covariance)}
    return StanTarget(StanProgram(code, data))


def correlated():
    return gaussian(CORRELATED_MEAN, CORRELATION * np.outer(CORRELATED_SDS, CORRELATED_SDS))


def blow_up(reports=False):
    """y' = a y² from y(0) = 1 has no solution at t = 2 from a = 0.5 up, and the datum pulls that way."""
    field = "vector field(real t, vector y, real a) { return a * square(y); }"
    likelihood = """
      array[1] vector[1] y = ode_rk45_tol(field, [1]', 0, {2.0}, 1e-6, 1e-6, 100, a);
      log_likelihood += normal_lpdf(0 | 1 / y[1, 1], 0.5);"""
    return SplitStanTarget(split_program("real a", "std_normal_lpdf(a)", likelihood, field, reports=reports))


def assert_expectation(values, expected, at_most, bias=0.0):
    """The mean of (chains, draws, ...) values is within 4.5 standard errors, and any stated bias.

    The standard error must be `at_most`, so that a run too noisy to show anything does not pass.
    """
    means = values.mean(axis=1)
    error = means.std(axis=0, ddof=1) / np.sqrt(len(means))
    np.testing.assert_array_less(error, at_most)
    np.testing.assert_array_less(abs(means.mean(axis=0) - expected), 4.5 * error + bias)


def assert_normal(positions, mean, sds, correlation=None, variance_bias=0.0):
    standard = (positions - mean) / sds
    assert_expectation(standard, 0, at_most=0.04)
    assert_expectation(standard**2, 1, at_most=0.05, bias=variance_bias)
    if correlation is not None:  # whitened, or a wrong narrow direction would hide behind the wide ones
        white = standard @ np.linalg.inv(np.linalg.cholesky(correlation)).T
        products = white[..., :, None] * white[..., None, :]
        assert_expectation(products, np.eye(len(correlation)), at_most=0.05, bias=variance_bias)


def assert_correlated(positions, variance_bias=0.0):
    assert_normal(positions, CORRELATED_MEAN, CORRELATED_SDS, CORRELATION, variance_bias)
