"""What a tempered run reports, as groups of a DataTree."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.draws.netcdf import arrays_dataset, tree_name
from bnode_stan.samplers.tempering.report import TemperingReport


def ladder_groups(report: TemperingReport, on_rungs: Mapping[str, Floats]) -> dict[str, xr.Dataset]:
    """`on_rungs` has parameters as (chains, draws, rungs, ...). Rung 1 is the target."""
    chains, draws = report.round_trips.shape
    labels = {"chain": np.arange(chains), "draw": np.arange(draws), "rung": np.arange(len(report.levels)) + 1}
    ladder = xr.Dataset(
        {
            report.level_name: ("rung", report.levels),
            "swap_rate": ("rung", np.append(report.swap_rates, np.nan)),  # with the next rung
            "acceptance_rate": ("rung", report.acceptance_rates),
            "round_trips": (("chain", "draw"), report.round_trips),
            "barrier": report.barrier,
        },
        labels,
    )
    if report.log_evidence is not None:
        ladder = ladder.assign(log_evidence=report.log_evidence, log_evidence_error=report.log_evidence_error)
    # A parameter may itself be called "rung".
    rungs = {tree_name(name) + "_" * (name == "rung"): x for name, x in on_rungs.items()}
    return {"tempering": ladder} | ({"rungs": arrays_dataset(rungs, labels)} if rungs else {})
