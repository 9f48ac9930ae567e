"""What groups cost: the density beside the written-out model's, a gradient by size, and a race with NumPyro."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses.groups import cases
from analyses.studies import SHORT, Study
from bnode_stan.engines.stanli import InProcess
from bnode_stan.problem.bind import bind
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout

STEP = 1.75  # days, which a fit without stages settles on
ONE_THREAD = {
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "OMP_NUM_THREADS": "1",
}
PEERS = {
    "fixed": "NumPyro and Diffrax",
    "by_hand": "NumPyro and RK4 by hand",
}


def at_the_truth(model: bnode.Model, frame: pd.DataFrame) -> tuple[float, np.ndarray, float]:
    """The log density, its gradient, and the least CPU seconds that those took in several rounds."""
    problem = bind(model.replace(solver="rk4", step=STEP), frame).problem
    engine, seconds = InProcess(fit_program(problem)), []
    position = engine.unconstrain(ParameterLayout(problem).stan_values(cases.TRUTH) | {"tempering_power": []})
    for _ in range(8):
        began = time.process_time()
        found = [engine.log_density_gradient(position) for _ in range(10)]
        seconds.append((time.process_time() - began) / len(found))
    return *found[0], min(seconds)


def gradient(count: int) -> dict[str, Any]:
    frame = cases.simulated(cases.grouped(count), 1)
    value, slope, seconds = at_the_truth(cases.grouped(count), frame)
    row = {
        "Groups": count,
        "Gradient (ms)": 1e3 * seconds,
        "For each contact rate (µs)": 1e6 * seconds / count**2,
    }
    if count <= 32:
        other, its_slope, slower = at_the_truth(cases.written_out(count), frame)
        row |= {"Written out (ms)": 1e3 * slower, "Densities differ by": abs(value - other)}
        row["Gradients differ by"] = np.abs(slope - its_slope).max()
    return row


def recovery(count: int, staged: bool, quick: bool) -> dict[str, Any]:
    model = cases.grouped(count, cases.ERLANG if staged else None)
    frame, began = cases.simulated(model, 1), time.process_time()
    fit = bnode.fit(model, frame, cores=1, progress=False, **(SHORT if quick else {}))
    row = {"Groups": count, "Erlang(6, 4)": staged, "States": len(model.system.states)}
    row |= {"CPU s": time.process_time() - began, "Converged": fit.diagnostics.converged}
    for name, truth in cases.TRUTH.items():
        low, high = np.quantile(fit.tree["posterior"][name], [0.025, 0.975])
        row[f"{name} = {truth:g}"] = f"{low:.3g} to {high:.3g}"
    return row


def contestant(who: str, seed: int) -> dict[str, Any]:
    """A whole process, from the files to converged draws. Each seed has its own data."""
    model = cases.grouped(16)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.toml").write_text(model.to_toml())
        cases.simulated(model, seed).to_csv(Path(folder, "data.csv"), index=False)
        command = [
            sys.executable,
            "-m",
            f"analyses.groups.{'peer' if who in PEERS else who}",
            folder,
            str(seed),
            who,
        ]
        began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        result = json.loads(
            subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | ONE_THREAD).stdout
        )
    row = {"Seed": seed, "Fitted by": PEERS.get(who, "bnode"), "Converged": result["converged"]}
    row["CPU s"] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began
    draws = result["draws"]
    row["Draws a chain"] = len(draws["beta"][0])
    return row | {x: f"{np.mean(draws[x]):.4f} ± {np.std(draws[x]):.4f}" for x in ("beta", "ve")}


def main() -> None:
    study = Study.from_arguments(__file__, __doc__)
    sizes = (2, 3) if study.quick else (4, 8, 16, 32, 64, 100)
    fits = [(2, False)] if study.quick else [(16, False), (16, True)]
    tables = {
        "The cost of a gradient": pd.DataFrame(study.each(gradient, [(count,) for count in sizes])),
        "Fits, with their 95% intervals": pd.DataFrame(
            study.each(recovery, [(*x, study.quick) for x in fits])
        ),
    }
    if find_spec("numpyro") and find_spec("diffrax") and not study.quick:
        race = pd.DataFrame(
            study.each(contestant, [(x, seed) for seed in (1, 2, 3) for x in ("ours", *PEERS)])
        )
        totals = race.groupby("Fitted by", sort=False)["CPU s"].mean()
        means = totals.reset_index().assign(**{"Over bnode's": (totals / totals["bnode"]).to_numpy()})
        tables |= {"The race, on average": means, "The race, run by run": race}
    study.results(tables)


if __name__ == "__main__":
    main()
