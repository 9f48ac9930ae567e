"""A 2-50-2 neural ODE on Lotka-Volterra data: the default fit beside plain NUTS on ode_rk45."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import stanli
from arviz_stats.base import array_stats

import bnode_stan as bnode

STATES = ["x1", "x2"]
SEEN = 70
TRUTH = bnode.Model(
    t0=0, initial={"x1": 1, "x2": 1}, equations={"x1": "1.5 * x1 - x1 * x2", "x2": "x1 * x2 - 3 * x2"}
).simulate(np.arange(1, 2 * SEEN + 1) / 10)


def noisy(seed: int) -> pd.DataFrame:
    noise = np.random.default_rng(seed).normal(0, 0.1, (SEEN, 2))
    return TRUTH[:SEEN].assign(**{name: TRUTH[name][:SEEN] + noise[:, i] for i, name in enumerate(STATES)})


def model(hidden: int, **keys: object) -> bnode.Model:
    return bnode.neural_ode(
        STATES, hidden=[hidden], constraint="positive", initial=[1, 1], noise=0.1, t0=0, **keys
    )


def figures(trends: np.ndarray, seconds: float) -> dict[str, float]:
    """From the forecast's trends, (states, chains, draws, times)."""
    by_point = np.moveaxis(trends, -1, 1)
    ess = float(array_stats.ess(by_point).min())
    error = np.median(trends, axis=(1, 2)) - TRUTH[STATES][SEEN:].to_numpy().T
    return {
        "seconds": round(seconds, 1),
        "draws": trends[0, :, :, 0].size,
        "r_hat": round(float(array_stats.rhat(by_point).max()), 3),
        "ess": round(ess, 1),
        "ess_per_second": float(f"{ess / seconds:.3g}"),
        "rmse": round(float(np.sqrt(np.mean(error**2))), 3),
    }


def default_fit(seed: int, hidden: int, **options: int) -> dict[str, float]:
    began = time.perf_counter()
    fit = bnode.fit(model(hidden), noisy(seed), horizon=SEEN, cores=2, seed=seed, **options)
    draws = fit.forecast(SEEN).draws
    return figures(np.array([draws[f"{name}_trend"] for name in STATES]), time.perf_counter() - began)


def plain_nuts(seed: int, hidden: int, iterations: int, depth: int) -> dict[str, float]:
    """Stan's defaults on the exact ODE. It is given an optimised start, and only its sampling is timed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bnode.export(model(hidden, process_noise=False, solver="rk45"), noisy(seed), folder, horizon=SEEN)
        program = stanli.Model(stan_file=folder / "model.stan", data=folder / "data.json")
        start = program.unconstrain(json.loads((folder / "inits.json").read_text()))
    began = time.perf_counter()
    fit = program.sample(
        chains=2, warmup=iterations, samples=iterations, inits=start, max_depth=depth, refresh=0
    )
    return figures(np.array([fit.draws(f"trend_{name}") for name in STATES]), time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    parser.add_argument(
        "--iterations", type=int, default=20, help="of plain NUTS's warm-up, and of its draws"
    )
    parser.add_argument("--quick", action="store_true", help="a tiny network and short chains")
    given = parser.parse_args()
    hidden, seeds, short = (
        (2, [1], {"warmup": 10, "draws": 10, "max_depth": 3}) if given.quick else (50, [1, 2, 3], {})
    )
    rows = [{"fit": "default", "seed": seed, **default_fit(seed, hidden, **short)} for seed in seeds]
    plain = plain_nuts(1, hidden, *((10, 3) if given.quick else (given.iterations, 10)))
    table = pd.DataFrame([*rows, {"fit": "plain NUTS, ode_rk45", "seed": 1, **plain}])
    table.to_csv(given.out, index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
