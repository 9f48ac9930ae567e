"""Learn the Lotka-Volterra cycle with a neural ODE, and read its equations back."""

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses import sampler_study
from analyses.problems import LOTKA_VOLTERRA
from analyses.studies import SHORT, Study

THESIS = sampler_study.thesis_settings(
    variance=0.5,
    nuts_draws=400,
    sgld=(0.5, 0.05, 0.5),
    adaptive=sampler_study.ADAPTIVE_LADDER | {"warmup": 175_000, "draws": 1750, "thin": 100},
)


def look_inside(study: Study, case: sampler_study.Case) -> pd.DataFrame:
    model = case.model(hidden=[2] if study.quick else [50], **case.ours)
    fit = bnode.fit(model, case.data[: case.seen], cores=study.cores, **(SHORT if study.quick else {}))
    study.figure("portrait", bnode.phase_portrait(fit).figure)
    return bnode.formula(fit).table


if __name__ == "__main__":
    study = Study.from_arguments(__file__, __doc__)
    truth = LOTKA_VOLTERRA.simulate(np.arange(1, 141) / 10)
    case = sampler_study.Case(
        truth, 16 if study.quick else 70, 0.1, [1, 1], THESIS, {"constraint": "positive"}
    )
    study.results(
        sampler_study.compare(study, case)
        | {"The formula read from the default fit": look_inside(study, case)}
    )
