"""The same model by hand for NumPyro and Diffrax, sampled until it converges: peer.py FOLDER SEED SOLVE."""

import json
import sys
import tomllib
from pathlib import Path
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro import distributions
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy
from scipy.optimize import minimize
from scipy.special import expit

jax.config.update("jax_enable_x64", True)
numpyro.enable_validation(False)
CHAINS, WARMUP, BLOCK, MOST_DRAWS = 4, 100, 50, 3000
NAMES = "beta", "seed", "rho", "ve", "phi"
FOLDER, SEED, SOLVE = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
CONSTANTS = tomllib.loads((FOLDER / "model.toml").read_text())["constants"]
N, CONTACTS = CONSTANTS["N"], jnp.array(CONSTANTS["C[age, age]"])
TABLE = np.loadtxt(FOLDER / "data.csv", delimiter=",", skiprows=1)
TIMES, CASES, CAMPAIGN = TABLE[:, 0], TABLE[:, 2:].astype(int), 56.0


def field(y: Any, beta: Any, vaccination: Any) -> Any:
    """S, E, I and the infections so far. Nothing reads R or V, so they are left out."""
    infections = beta / N * y[0] * (CONTACTS @ y[2])
    return jnp.stack(
        [-infections - vaccination * y[0], infections - y[1] / 3, y[1] / 3 - y[2] / 4, infections]
    )


def fixed(start: Any, beta: Any, ve: Any) -> Any:
    """Two steps of Tsit5 a week, in a plain loop, which leaves out the cost of diffeqsolve."""
    solver = diffrax.Tsit5()
    term = diffrax.ODETerm(lambda _, y, vaccination: field(y, beta, vaccination))

    def step(y: Any, t: Any) -> tuple[Any, Any]:
        rate = 0.01 * ve * (t >= CAMPAIGN)
        y = solver.step(term, t, t + 3.5, y, rate, solver.init(term, t, t + 3.5, y, rate), False)[0]
        return y, y[3]

    return jax.lax.scan(step, start, np.arange(0, TIMES[-1], 3.5))[1][1::2]


def by_hand(start: Any, beta: Any, ve: Any) -> Any:
    """With no Diffrax at all: four steps of RK4 a week."""

    def step(y: Any, t: Any) -> tuple[Any, Any]:
        rate, h = 0.01 * ve * (t >= CAMPAIGN), 1.75
        k1 = field(y, beta, rate)
        k2 = field(y + h / 2 * k1, beta, rate)
        k3 = field(y + h / 2 * k2, beta, rate)
        y = y + h / 6 * (k1 + 2 * (k2 + k3) + field(y + h * k3, beta, rate))
        return y, y[3]

    return jax.lax.scan(step, start, np.arange(0, TIMES[-1], 1.75))[1][3::4]


def model() -> None:
    beta = numpyro.sample("beta", distributions.LogNormal(-0.7, 0.5))
    seed = numpyro.sample("seed", distributions.LogNormal(1, 1))
    rho = numpyro.sample("rho", distributions.Beta(2, 4))
    ve = numpyro.sample("ve", distributions.Beta(5, 2))
    phi = numpyro.sample("phi", distributions.LogNormal(3, 1))
    start = jnp.outer(jnp.array([N - seed, 0, seed, 0]), jnp.ones(len(CONTACTS)))
    solve = {"fixed": fixed, "by_hand": by_hand}[SOLVE]
    means = rho * jnp.diff(solve(start, beta, ve), axis=0, prepend=0.0)
    numpyro.sample("cases", distributions.NegativeBinomial2(jnp.maximum(means, 1e-12), phi), obs=CASES)


def converged(draws: np.ndarray) -> bool:
    """bnode's test, though on the parameters alone."""
    sizes = array_stats.ess(draws), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    return bool(array_stats.rhat(draws).max() <= 1.02 and np.min(sizes) >= 400)


def potential(position: Any) -> Any:
    return potential_energy(model, (), {}, dict(zip(NAMES, position, strict=True)))


def mode_and_covariance() -> tuple[np.ndarray, np.ndarray]:
    """From the priors' medians. Adapting a metric in warm-up instead takes several times as long."""
    slope = jax.jit(jax.value_and_grad(potential))
    medians = np.array([-0.7, 1, -0.8, 1, 3])
    bounds = [(x - 1, x + 2) for x in medians[1:]]
    mode = minimize(lambda x: jax.device_get(slope(x)), medians, jac=True, bounds=[(-1.2, -0.2), *bounds]).x
    curvature = (
        np.array([np.subtract(slope(mode + h)[1], slope(mode - h)[1]) for h in 1e-4 * np.eye(5)]) / 2e-4
    )
    return mode, np.linalg.inv((curvature + curvature.T) / 2)


def main() -> None:
    """NUTS from the mode, with a dense metric from the curvature there, compiled once for all the chains."""
    mode, covariance = mode_and_covariance()
    begin, transition = hmc(potential)
    metric = {"dense_mass": True, "adapt_mass_matrix": False, "inverse_mass_matrix": jnp.array(covariance)}
    begun = jax.jit(lambda start, key: begin(start, WARMUP, step_size=0.5, rng_key=key, **metric))
    starts = np.random.default_rng(SEED).multivariate_normal(mode, covariance, CHAINS)
    states = list(map(begun, starts, jax.random.split(jax.random.key(SEED), CHAINS)))

    @jax.jit
    def block(state: Any) -> tuple[Any, Any]:
        return jax.lax.scan(lambda old, _: (new := transition(old), new.z), state, length=BLOCK)

    blocks: list[list[Any]] = [[] for _ in states]
    for done in range(BLOCK - WARMUP, MOST_DRAWS + 1, BLOCK):
        for chain, state in enumerate(states):
            states[chain], drawn = block(state)
            blocks[chain] += [drawn] * (done > 0)
        if done >= 100:
            draws = np.moveaxis([np.concatenate(chain) for chain in blocks], -1, 0)
            if passed := converged(draws):
                break
    named = {
        x: (expit if x in ("rho", "ve") else np.exp)(own).tolist()
        for x, own in zip(NAMES, draws, strict=True)
    }
    print(json.dumps({"converged": passed, "draws": named}))


if __name__ == "__main__":
    main()
