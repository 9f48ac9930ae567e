"""`bnode simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from bnode_stan.cli.options import Modelling, Reading
from bnode_stan.files import csv_text


def simulate(
    *,
    model: Path,
    times: Annotated[str, Parameter(allow_leading_hyphen=True)],
    set: list[str] | None = None,
    solver: Literal["auto", "rk4", "rk45", "bdf"] | None = None,
    covariates: Path | None = None,
    seed: int = 1,
) -> None:
    """Print one path of a model as CSV: its states, and the mean of each observed column.

    Parameters
    ----------
    model
        A model file.
    times
        Numbers or ISO dates joined by commas, such as 0,1,2.
    set
        NAME=NUMBER changes a constant, or holds a parameter fixed. The others are drawn from their priors.
    solver
        Replaces the model's own.
    covariates
        A table of the model's covariates.
    seed
        Decides the draws.
    """
    from bnode_stan.model.model import Model
    from bnode_stan.problem.bind import covariate_roles

    chosen = Modelling(solver=solver, set=set).adjusted(Model.from_toml(model))
    table = Reading().table(covariates, **covariate_roles(chosen.system)) if covariates else None
    print(csv_text(chosen.simulate([time.strip() for time in times.split(",")], table, seed)), end="")
