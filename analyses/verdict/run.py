"""How often the verdict doubts a fit whose data come from its own model."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses.studies import SHORT, Study

EXAMPLES = Path(__file__).parents[2] / "examples"
BATCH = 50
STATES = {"misfit": "Gross misfit", "latest": "Latest report named", "doubtful": "Other findings"}


def designs() -> dict[str, tuple[bnode.Model, pd.DataFrame, int, dict[str, Any]]]:
    """Each one's model, the table that gives its times and scales, its number of fits, and their options."""
    sir = bnode.Model.from_toml(EXAMPLES / "sir.toml").replace(solver="rk4")
    school = bnode.read_table(EXAMPLES / "school.csv")
    decay = bnode.Model(
        parameters={"k": "lognormal(-2.5, 1)", "y0": "lognormal(2, 1)", "sd": "lognormal(0, 1)"},
        initial={"y": "y0"},
        equations={"y": "-k * y"},
        observe={"y": "normal(y, sd)"},
    )
    counted = decay.fix({"sd": 1}).replace(observe={"y": "poisson(y)"})
    steps = pd.DataFrame({"time": np.arange(40), "y": 5.0})
    weeks = pd.DataFrame({"time": pd.date_range("2024-01-06", periods=16, freq="7D"), "cases": 100})
    pooled = pd.concat(steps[:8].assign(series=name) for name in "abcdefghij")
    return {
        "SIR, 9 counts": (sir, school, 200, {}),
        "The same, by `map`": (sir, school, 200, {"sampler": "map"}),
        "Decay with an unknown sd, 6 values": (decay, steps[:6], 200, {}),
        "Decay, 40 small counts": (counted, steps, 200, {}),
        "Decay, 10 pooled series of 8 counts": (counted, pooled, 100, {}),
        "The built-in model, 16 weeks": (bnode.epidemic(), weeks, 200, {"budget": 200_000}),
    }


def run(name: str, count: int, seed: int, quick: bool) -> pd.DataFrame:
    model, frame, _, options = designs()[name]
    options = options | (SHORT if quick else {})
    found = bnode.calibrate(model, frame, count, seed=seed, cores=1, progress=False, **options).replicates
    return found.drop_duplicates("replicate").assign(design=name)


if __name__ == "__main__":
    study = Study.from_arguments(__file__, __doc__)
    tasks = [
        (name, 1 if study.quick else BATCH, seed, study.quick)
        for name, (*_, count, _) in designs().items()
        for seed in range(1, 2 if study.quick else count // BATCH + 1)
    ]
    fits = pd.concat(study.each(run, tasks))
    rows = [
        {"Model and data": name, "Fits": len(own), "Unconverged": (own["verdict"] == "unconverged").sum()}
        | {label: (own["verdict"] == state).sum() for state, label in STATES.items()}
        for name, own in [*fits.groupby("design", sort=False), ("All", fits)]
    ]
    study.results({"Verdicts": pd.DataFrame(rows)})
