"""Which model a command runs: a model file's, the pretrained forecaster, or the epidemic model."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bnode_stan.cli.options import Modelling, Reading, Spreading, mean_and_sd, only_column
from bnode_stan.cli.sampler_options import Fitting
from bnode_stan.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bnode_stan.model.model import Model
    from bnode_stan.pretrained.model import Forecaster

_DEPLETED = 0.01  # the share of a population, ill within a year, from which it may run out
_OUTBREAK = 100  # cases that are allowed for beyond those seen, so that a small population always may


def chosen(
    path: Path,
    reading: Reading,
    modelling: Modelling,
    fitting: Fitting,
    spreading: Spreading,
    horizon: int = 1,
) -> tuple["Model | Forecaster", "pd.DataFrame", bool]:
    """The model, its table, and whether to fit each series apart. It says which model that is."""
    from bnode_stan.data.frame import latest, value_columns
    from bnode_stan.pretrained.model import are_counts, forecaster

    own: dict[str, object] = {
        "--kind": modelling.kind,
        "--prior": modelling.prior,
        "--total": spreading.total,
    }
    reason = "--model" if modelling.model else _needs_compartments(modelling, fitting, horizon)
    model: Model | Forecaster
    if reason:
        _refuse(own, reason)
        model, frame = modelling.with_data(path, reading, vintages=True)
    else:
        frame = reading.table(path, vintages=True, counts=are_counts(modelling.kind))
        columns, window = (
            value_columns(frame) if reading.value else [only_column(frame)],
            float(modelling.window or 0),
        )
        model = forecaster(
            columns,
            kind=modelling.kind,
            total=spreading.total,
            window=window,
            prior=modelling.prior,
            reporting_delay=mean_and_sd("--reporting-delay", modelling.reporting_delay),
            incomplete=modelling.incomplete,
        )
        model, frame = model.settled(frame)
        if modelling.population is not None and _may_run_out(modelling.population, latest(frame), columns[0]):
            _refuse(own, reason := "a --population that may run out")
            model, frame = modelling.with_data(path, reading, vintages=True)
        else:
            ample = " The population is too large to run out, so it is not used." * bool(modelling.population)
            print(model.description() + ample, file=sys.stderr)
    if reason and not modelling.model:
        print(f"The model is the epidemic model, because of {reason}.", file=sys.stderr)
    several = "series" in frame and frame["series"].nunique() > 1
    by_default = bool(reason) and not modelling.model
    return model, frame, several and (by_default if spreading.apart is None else spreading.apart)


def _needs_compartments(modelling: Modelling, fitting: Fitting, horizon: int) -> str:
    """The first thing asked for that the pretrained forecaster cannot do, if there is any."""
    from bnode_stan.pretrained.panel import MOST_STEPS

    asked = {
        "--epidemic": modelling.epidemic,
        "--prevalence": modelling.prevalence,
        "--set": modelling.set,
        "--solver": modelling.solver,
        "--temperature": modelling.temperature is not None,
        "--sampler": fitting.sampler not in (None, "nuts"),
        "--start": fitting.start,
        "a --window that is an expression": not (modelling.window or "0").replace(".", "", 1).isdecimal(),
        f"a horizon beyond {MOST_STEPS} steps": horizon > MOST_STEPS,
    }
    return next((what for what, given in asked.items() if given), "")


def _refuse(options: Mapping[str, object], reason: str) -> None:
    for option, given in options.items():
        if given is not None:
            raise InputError(
                f"{option} is for the pretrained forecaster, which cannot honour {reason}. Drop one."
            )


def _may_run_out(population: float, frame: "pd.DataFrame", column: str) -> bool:
    """Also true of a population that is no number of people, which the epidemic model then refuses."""
    from bnode_stan.data.spacing import elapsed

    lately = frame[elapsed(frame["time"], frame["time"].to_numpy().max()) < 365]
    ill = lately.groupby("series")[column].sum().max() if "series" in frame else lately[column].sum()
    return not ill + _OUTBREAK < _DEPLETED * population < float("inf")
