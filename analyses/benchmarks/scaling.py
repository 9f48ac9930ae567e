"""How the time and memory of a fit grow with the number of times and of series."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import bnode_stan as bnode

MODELS = {
    "equations": bnode.Model(
        parameters={"k": "lognormal(-2, 0.5)"},
        initial={"y": 0},
        equations={"y": "k * (sin(t / 20) - y)"},
        observe={"y": "normal(y, 0.1)"},
    ),
    "neural_ode": bnode.neural_ode(["y"], hidden=[8], noise=0.1),
    "epidemic": bnode.epidemic("count", window=0),
}


def measure(name: str, times: int, series: int) -> dict[str, object]:
    """A short fit of fixed length, a forecast, and the peak memory of a process that did nothing else."""
    rng = np.random.default_rng(0)
    dates, labels = pd.date_range("2000-01-01", periods=times), [f"s{i}" for i in range(series)]
    frame = pd.MultiIndex.from_product([dates, labels], names=["time", "series"]).to_frame(index=False)
    wave = np.sin(np.repeat(np.arange(times), series) / 20)
    frame = frame.assign(y=wave + rng.normal(0, 0.1, len(wave)), count=rng.poisson(100 * np.exp(wave)))
    began = time.process_time()
    fit = bnode.fit(MODELS[name], frame, chains=1, warmup=10, draws=50, max_depth=3, cores=1)
    fit.forecast(7).quantiles()
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "model": name,
        "times": times,
        "series": series,
        "cpu_seconds": round(seconds, 1),
        "megabytes": peak // 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    parser.add_argument("--quick", action="store_true", help="one tiny size")
    given = parser.parse_args()
    sizes = [(20, 2)] if given.quick else [(1000, 1), (10_000, 1), (30, 50), (30, 500)]
    rows = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in MODELS:
            for times, series in sizes:
                rows.append(pool.submit(measure, name, times, series).result())
                print(rows[-1], flush=True)
    pd.DataFrame(rows).to_csv(given.out, index=False)


if __name__ == "__main__":
    main()
