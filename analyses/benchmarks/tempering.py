"""Effective draws a second against PINTS and pyPESTO, run in turn on one core. See tempering.md."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from tempering_cases import HERE, lynx_hare, record, timed_fit, two_modes

from bnode_stan.draws.diagnostics import r_hat_and_ess

# The package, the method, and the iterations or draws of each chain, chosen to take a few seconds.
RUNS = {
    "two modes": [
        ("pints", "tempering", 4000),
        ("bnode_stan", "pt", 1000),
        ("pypesto", "tempering", 3000),
        ("bnode_stan", "adaptive-pt", 1000),
    ],
    "lynx-hare": [
        ("pints", "metropolis", 40_000),
        ("bnode_stan", "rwmh", 5000),
        ("pypesto", "metropolis", 20_000),
        ("pints", "tempering", 4000),
        ("bnode_stan", "pt", 500),
        ("pypesto", "tempering", 3000),
    ],
}


def run_peer(python, name, case, *run):
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data.npy"), Path(folder, "out.npz")
        np.save(data, np.ascontiguousarray(case[1][list(case[0].observe)]))
        command = [python, HERE / "tempering_peers.py", name, *map(str, run), data, out]
        subprocess.run(command, check=True, timeout=600, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        found = dict(np.load(out))
    return found.pop("draws"), {key: float(seconds) for key, seconds in found.items()}


def run_own(case, sampler, draws, seed):
    fit, spent = timed_fit(case, sampler, draws=draws, seed=seed)
    return np.stack([fit.tree["posterior"][name] for name in case[0].parameters], axis=-1), spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with classic/hudson_bay_lynx_hare.csv")
    parser.add_argument("peers", type=Path, help="a Python that has pints, pypesto and numba")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    cases = {
        "two modes": two_modes(solver="rk4"),
        "lynx-hare": lynx_hare(options.data, solver="rk4", step=0.5),
    }
    timed_fit(cases["lynx-hare"], "rwmh", warmup=10, draws=10)  # the imports, which the peers do not pay for
    for seed in options.seeds:
        for name, case in cases.items():
            for package, method, length in RUNS[name]:
                if package == "bnode_stan":
                    draws, spent = run_own(case, method, length, seed)
                else:
                    draws, spent = run_peer(options.peers, name, case, package, method, length, seed)
                r_hat, ess, _ = r_hat_and_ess(draws)
                key = {"case": name, "package": package, "method": method, "seed": seed}
                rates = {f"ess_per_{clock}": ess.min() / seconds for clock, seconds in spent.items()}
                record("speed", list(key), key | {"ess": ess.min(), "r_hat": r_hat.max()} | spent | rates)


if __name__ == "__main__":
    main()
