"""NumPyro's NUTS, a chain on each core, until it converges or its time is up: jax_peer.py FOLDER KIND DEADLINE."""

import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc
from scipy.optimize import minimize

from analyses.benchmarks import jax_models
from analyses.benchmarks.judging import converged

BLOCK = 10
LEAST_DRAWS = 20


def climbed(density: Any, size: int, seed: int) -> np.ndarray:
    """The textbook model cannot use our starts, so it gets an optimised one."""
    loss = jax.jit(jax.value_and_grad(lambda position: -density(position)))

    def finite(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(position)
        return (float(value), np.asarray(gradient)) if np.isfinite(value) else (1e30, np.zeros(size))

    start = 0.1 * np.random.default_rng(seed).standard_normal(size)
    return minimize(finite, start, jac=True, method="L-BFGS-B", options={"maxiter": 1000}).x


def main(folder: Path, kind: str, deadline: float) -> None:
    given = pickle.loads((folder / "given.pickle").read_bytes())
    density, watched = getattr(jax_models, kind)(given)
    starts = given["starts"][:2]
    if kind == "textbook":
        starts = [
            climbed(density, sum(units * columns for units, columns in given["shapes"]), given["seed"])
        ] * 2
    # With few parameters a dense metric pays. With weights, the unit metric did as well as an adapted one.
    dense = kind == "epidemic"
    warmup = 300 if dense else 100 if starts[0].size > sum(map(np.prod, given["shapes"])) else 40
    begin, transition = hmc(lambda position: -density(position))
    begin = jax.jit(begin, static_argnames=("num_warmup", "adapt_mass_matrix", "dense_mass", "step_size"))
    keys = jax.random.split(jax.random.key(given["seed"]), 2)
    states = [
        begin(
            start, num_warmup=warmup, step_size=0.01, adapt_mass_matrix=dense, dense_mass=dense, rng_key=key
        )
        for start, key in zip(starts, keys, strict=True)
    ]

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = transition(state)
        return state, state.z

    block = jax.jit(lambda state: jax.lax.scan(step, state, length=BLOCK))
    read = jax.jit(jax.vmap(watched))
    drawn: list[list[Any]] = [[], []]

    def extend(chain: int, wanted: int) -> None:
        while len(drawn[chain]) < wanted and (time.time() < deadline or len(drawn[chain]) * BLOCK < least):
            states[chain], positions = jax.block_until_ready(block(states[chain]))
            drawn[chain].append(positions)

    least, wanted = (warmup + LEAST_DRAWS) * given["needs_draws"], (warmup + 200) // BLOCK
    with ThreadPoolExecutor(2) as pool:
        while True:
            list(pool.map(extend, (0, 1), (wanted, wanted)))
            kept = [
                [read(positions) for positions in chain[warmup // BLOCK : min(map(len, drawn))]]
                for chain in drawn
            ]
            if len(kept[0]) * BLOCK < LEAST_DRAWS:
                return
            trends, named = (
                np.array([np.concatenate([x[part] for x in chain]) for chain in kept]) for part in (0, 1)
            )
            if time.time() > deadline or converged(trends, named):
                break
            wanted += 50 // BLOCK
    np.savez(folder / f"{kind}.npz", trends=trends, named=named)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
