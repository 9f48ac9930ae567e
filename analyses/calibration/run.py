"""Simulation-based calibration of a mechanistic model, a hybrid and the default neural ODE."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses.problems import LOTKA_VOLTERRA
from analyses.studies import SHORT, Study, noisy

EXAMPLES = Path(__file__).parents[2] / "examples"
REPLICATES = {"mechanistic": 200, "hybrid": 100, "neural": 100}
BATCH = 25
COLUMNS = {
    "name": "Quantity",
    "cov50": "50% coverage",
    "cov90": "90% coverage",
    "p_uniform": "p of uniform ranks",
}


def design(kind: str) -> tuple[bnode.Model, pd.DataFrame]:
    if kind == "neural":
        return bnode.neural_ode(["x1", "x2"]), noisy(
            LOTKA_VOLTERRA.simulate(np.arange(1, 21) / 10), 0.1, seed=1
        )
    model = bnode.Model.from_toml(EXAMPLES / "sir.toml")
    if kind == "hybrid":
        model = model.replace(
            networks={"contact": {"inputs": ["S / N", "log(I / N)"], "hidden": [4]}},
            scales={"gains(contact)": 0.3},
            flows=model.flows | {"S -> I": "beta * exp(contact) * S * I / N"},
        )
    return model, bnode.read_table(EXAMPLES / "school.csv")


def run(kind: str, count: int, seed: int, options: dict[str, Any]) -> bnode.Calibration:
    return bnode.calibrate(*design(kind), count, seed=seed, cores=1, progress=False, **options)


if __name__ == "__main__":
    study, tables = Study.from_arguments(__file__, __doc__), {}
    for kind, count in REPLICATES.items():
        tasks = [
            (kind, BATCH, seed, {} if kind == "mechanistic" else {"budget": 400_000})
            for seed in range(1, count // BATCH + 1)
        ]
        batches = study.each(run, [(kind, 2, 1, SHORT)] if study.quick else tasks)
        whole = bnode.Calibration(
            pd.concat([one.replicates for one in batches]), sum(one.skipped for one in batches)
        )
        table, fits = whole.table.reset_index(), whole.replicates["name"].value_counts().max()
        counts = f"{fits} fits, {table['converged'].min():.0%} converged, {whole.skipped} draws skipped"
        tables[f"{kind.capitalize()}: {counts}"] = table[list(COLUMNS)].rename(columns=COLUMNS)
        study.figure(kind, whole.plot()[0].figure)
    study.results(tables)
