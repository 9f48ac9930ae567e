"""Opening saved fits, and bringing those of earlier formats up to date."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.data.frame import SERIES, TIME, split_series
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.likelihoods import with_blanks, without_blanks
from bnode_stan.draws.netcdf import load_tree, restoring
from bnode_stan.draws.verdict import Finding, Verdict
from bnode_stan.errors import InputError
from bnode_stan.model.model import Model
from bnode_stan.model.process_noise import NOISE_FACTOR
from bnode_stan.problem.bind import roles_in
from bnode_stan.problem.problem import Stepping
from bnode_stan.reading.read_table import read_table
from bnode_stan.results import datasets
from bnode_stan.results.fit import Fit
from bnode_stan.results.forecaster_fit import ForecasterFit, own_groups, restored_forecaster
from bnode_stan.results.judging import judged
from bnode_stan.results.late_reports import NOWCAST, own_nowcast
from bnode_stan.results.many import OVER_THE_DATA, Fits, padded, unpadded
from bnode_stan.results.signals_fit import restored_signals


def load(path: str | Path) -> Any:
    """Open a saved fit. Its model is parsed and checked like any other, so the file can run nothing.

    Parameters
    ----------
    path
        A file that `save` or a command wrote, such as out/fit.nc.

    Returns
    -------
    What was saved: a `Fit`, a `ForecasterFit`, or the `Fits` of series that were fitted apart.
    """
    tree, record = load_tree(Path(path), "fit")
    with restoring(Path(path)):
        return restored_apart(tree, record["apart"]) if "apart" in record else restored(tree, record)


def restored(tree: xr.DataTree, record: dict[str, Any]) -> Fit | ForecasterFit:
    if "forecaster" in record:
        return (restored_signals if "signals" in record else restored_forecaster)(tree, record)
    frame = datasets.dataset_frame(tree["constant_data"].to_dataset())
    model, stepping = Model(**record["model"]), Stepping(**record["stepping"])
    datasets.check_complete(model.system, tree)
    current = "verdict" in record
    verdict = Verdict.from_record(record["verdict"]) if current else _migrated(model, frame, tree, record)
    scales = ({NOISE_FACTOR.text: 1.0} if model.system.noisy_states else {}) | record[
        "scales"
    ]  # 0.1.0 had none
    fit = Fit(model, frame, scales, stepping, record["sampler"], record["seed"], verdict, tree)
    return replace(fit, _dates_are_ends=record.get("dates_are_ends", not current))


def _misread(model: Model, frame: pd.DataFrame) -> bool:
    """Whether a table that was fitted in format 1 would now be asked about, or read over other periods."""
    try:
        return len(read_table(pd.DataFrame(dict(frame.items())), **roles_in(model))) != len(frame)
    except InputError:
        return True


def _migrated(model: Model, frame: pd.DataFrame, tree: xr.DataTree, record: dict[str, Any]) -> Verdict:
    """Bring a tree of format 1 up to date, and give the verdict that it lacks, with convergence as it was judged."""
    diagnostics = Diagnostics.from_record(record["diagnostics"])
    if record["sampler"] == "nuts":
        diagnostics = replace(diagnostics, divergences=diagnostics.failures)
    tree["log_likelihood"] = xr.DataTree(without_blanks(with_blanks(tree)))
    verdict = judged(model.system, model.system.constants | record["scales"], tree, diagnostics)
    if _misread(model, frame):
        doubt = (
            "The fit took each value for one period's new count, which its table leaves in doubt. Fit again."
        )
        misfit = Finding("misfit", doubt, next(iter(model.system.observations)))
        verdict = replace(verdict, findings=(misfit, *verdict.findings))
    tree.attrs = tree.attrs | {"verdict": verdict.state}
    return verdict


def restored_apart(tree: xr.DataTree, records: dict[str, Any]) -> Fits:
    frames = split_series(datasets.dataset_frame(tree["constant_data"].to_dataset()))
    fits, joined = {}, {group: padded(tree, group) for group in tree.children if group != "constant_data"}
    for name, record in records.items():
        table = {"constant_data": datasets.frame_dataset(frames[name])}
        if "forecaster" in record:
            own_tree = xr.DataTree.from_dict(table | own_groups(joined, name))
        else:
            own_tree = unpadded(table | _own_groups(joined, name))
        fits[name] = one = restored(own_tree, record)
        own_tree.attrs = tree.attrs | {
            "converged": int(one.diagnostics.converged),
            "verdict": one.verdict.state,
        }
    return Fits(fits)


def _own_groups(joined: dict[str, xr.Dataset], series: str) -> dict[str, xr.Dataset]:
    """One series' part of the groups of a model's fits, without the variables and times that only others have."""
    groups = own_nowcast(joined.get(NOWCAST), series)
    for group, whole in ((name, x) for name, x in joined.items() if name != NOWCAST):
        own = whole.sel({SERIES: series}, drop=True)
        groups[group] = own.drop_vars([key for key in own.data_vars if own[key].isnull().all()])
    for clock, sharing in (("posterior", OVER_THE_DATA), ("predictions", ("predictions",))):
        if clock in groups:
            timed = [x.notnull() for x in groups[clock].data_vars.values() if TIME in x.dims]
            held = np.any([x.any([dim for dim in x.dims if dim != TIME]) for x in timed], axis=0)
            groups |= {group: groups[group].isel({TIME: held}) for group in sharing if group in groups}
    return groups
