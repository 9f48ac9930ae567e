"""Recover a neural ODE whose weights were drawn at random."""

import numpy as np

import bnode_stan as bnode
from analyses import sampler_study
from analyses.studies import Study

THESIS = sampler_study.thesis_settings(
    variance=1.5, nuts_draws=200, sgld=(0.035, 0.25, 0.65), adaptive=sampler_study.SHORTER_ADAPTIVE
)

if __name__ == "__main__":
    study = Study.from_arguments(__file__, __doc__)
    field = bnode.neural_ode(
        sampler_study.STATES,
        hidden=[50],
        activation="sigmoid",
        scaled=False,
        initial=[1, 0],
        process_noise=False,
        t0=0,
    )
    truth = field.simulate(np.arange(1, 126) / 5, seed=1)[["time", *sampler_study.STATES]]
    noise = float(f"{0.05 * truth[sampler_study.STATES][:62].std().mean():.1g}")
    print(f"The noise has an sd of {noise:g}.")
    case = sampler_study.Case(truth, 16 if study.quick else 62, noise, [1, 0], THESIS, {})
    study.results(sampler_study.compare(study, case))
