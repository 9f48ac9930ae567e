"""A trained hub model, and its file."""

from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.revisions import Backfill
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import draws_dataset, load_tree, restoring, save_tree
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.errors import InputError
from bnode_stan.hub.program import NETWORK_WEIGHTS, Field, stan_code
from bnode_stan.wording import quoted

_KIND = "hub fit"
_MODEL_VERSION = 1  # raise it with any change to what the weights mean
_FEWEST_SHARED_WEEKS, _MOST_REVISION = 8, 0.3  # the latter in the log of a count


@dataclass(frozen=True)
class HubFit:
    """The posterior of the shared weights, with all that a forecast needs besides the week's data.

    Attributes
    ----------
    posterior, statistics
        The weights and the sampler's statistics, each with chains and draws first.
    busy_rates
        Each location's count per person in a busy week, which is the unit of its levels.
    backfill
        As learned by the end of training. It serves forecasts whose own data have no vintages.
    target, trained_on
        The target's name, if it had one, and the counts of the largest location, as a frame of one column.
        They tell whether a forecast's data are the ones that the fit was trained on.
    """

    field: Field
    posterior: dict[str, Floats]
    statistics: dict[str, Floats]
    diagnostics: Diagnostics
    busy_rates: "pd.Series[float]"
    backfill: Backfill
    trained_through: pd.Timestamp
    used_history: bool
    seed: int
    notes: tuple[str, ...] = ()
    target: str | None = None
    trained_on: pd.DataFrame | None = None

    def check_suits(self, target: str, counts: pd.DataFrame) -> None:
        """Refuse to forecast another target, or data whose past is not what the fit saw."""
        remedy = "Train a fit on these data and this target, with `bnode hub train`."
        if self.target not in (None, target):
            raise InputError(f"The fit was trained on {quoted(self.target)}, not {quoted(target)}. {remedy}")
        if self.trained_on is None:
            return
        ratios = ((counts + 5) / (self.trained_on + 5)).stack().dropna().to_numpy(dtype=float)
        if len(ratios) >= _FEWEST_SHARED_WEEKS and np.median(np.abs(np.log(ratios))) > _MOST_REVISION:
            raise InputError(
                "The fit was trained on other counts than these, as if of another disease: they differ for location "
                f"{quoted(self.trained_on.columns[0])} in most of the weeks that both have. {remedy}"
            )

    @property
    def tree(self) -> xr.DataTree:
        """By ArviZ's conventions."""
        groups = {"posterior": self.posterior, "sample_stats": self.statistics}
        return xr.DataTree.from_dict({name: draws_dataset(arrays) for name, arrays in groups.items()})

    def save(self, path: str | Path) -> None:
        record = {
            "model_version": _MODEL_VERSION,
            "versions": {name: version(name) for name in ("bnode-stan", "stanli")},
            "field": asdict(self.field),
            "diagnostics": asdict(self.diagnostics),
            "busy_rates": self.busy_rates.to_dict(),
            "backfill": [part.to_dict("list") for part in (self.backfill.mean, self.backfill.sd)],
            "trained_through": self.trained_through.isoformat(),
            "used_history": self.used_history,
            "seed": self.seed,
            "target": self.target,
            "trained_on": None if self.trained_on is None else self.trained_on.rename(index=str).to_dict(),
        }
        save_tree(self.tree, _KIND, record, Path(path))


def load_hub_fit(path: str | Path) -> HubFit:
    """Return the `HubFit` that `HubFit.save`, or `bnode hub train`, wrote to the file `path`."""
    tree, record = load_tree(Path(path), _KIND)
    with restoring(Path(path)):
        return _restored(tree, record)


def _restored(tree: xr.DataTree, record: dict[str, Any]) -> HubFit:
    if record["model_version"] != _MODEL_VERSION:
        raise InputError("it is from another version of the hub model. Train again.")
    posterior, statistics = (
        {str(name): draws.to_numpy() for name, draws in tree[group].data_vars.items()}
        for group in ("posterior", "sample_stats")
    )
    field = Field(**record["field"])
    for name in StanProgram(stan_code("forecast"), {}).parameter_names():
        if name not in posterior and (field.hidden or name not in NETWORK_WEIGHTS):
            raise KeyError(f"posterior/{name}")
    return HubFit(
        field=field,
        posterior=posterior,
        statistics=statistics,
        diagnostics=Diagnostics.from_record(record["diagnostics"]),
        busy_rates=pd.Series(record["busy_rates"], dtype=float),
        backfill=Backfill(*map(pd.DataFrame, record["backfill"])),
        trained_through=pd.Timestamp(record["trained_through"]),
        used_history=record["used_history"],
        seed=record["seed"],
        target=record.get("target"),
        trained_on=pd.DataFrame(seen).rename(index=pd.Timestamp)
        if (seen := record.get("trained_on"))
        else None,
    )
