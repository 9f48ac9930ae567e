"""The forecaster's weights after training on one hub's data, and their file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import load_tree, restoring, save_tree
from bnode_stan.errors import InputError
from bnode_stan.nowcasts.holidays import holiday_weeks
from bnode_stan.nowcasts.ladder import Triangle
from bnode_stan.pretrained.network import Prior
from bnode_stan.pretrained.tables import Laid
from bnode_stan.wording import quoted

_KIND = "hub fit"
_MODEL_VERSION = 2  # raise it with any change to what the weights mean
_FEWEST_SHARED_WEEKS, _MOST_REVISION = 8, 0.3  # the latter in the log of a value


@dataclass(frozen=True, eq=False)
class HubFit:
    """What `train_hub` learned from a hub's data.

    Attributes
    ----------
    trained_through, seen_through
        The last week of those data, and the last day of any data that the weights have seen.
    target, trained_on
        The target's name, if it had one, and the values of the largest location, as a frame of one column.
        They tell whether a forecast's data are the ones that the fit was trained on.
    revisions
        The vintages by the end of training, if there were any. They serve forecasts whose own data have none.
    """

    prior: Prior
    trained_through: pd.Timestamp
    seen_through: pd.Timestamp
    used_history: bool
    seed: int
    target: str | None
    trained_on: pd.DataFrame
    revisions: xr.Dataset | None
    notes: tuple[str, ...] = ()

    def check_suits(self, target: str, values: pd.DataFrame) -> None:
        """Refuse to forecast another target, or data whose past is not what the fit saw."""
        remedy = "Train a fit on these data and this target, with `bnode hub train`, or leave out --fit."
        if self.target not in (None, target):
            raise InputError(f"The fit was trained on {quoted(self.target)}, not {quoted(target)}. {remedy}")
        little = self.trained_on.to_numpy().mean() / 20 + 1e-12
        ratios = ((values + little) / (self.trained_on + little)).stack().dropna().to_numpy(dtype=float)
        if len(ratios) >= _FEWEST_SHARED_WEEKS and np.median(np.abs(np.log(ratios))) > _MOST_REVISION:
            raise InputError(
                "The fit was trained on other counts than these, as if of another disease: they differ for location "
                f"{quoted(self.trained_on.columns[0])} in most of the weeks that both have. {remedy}"
            )

    def vintages_for(self, target: str, laid: Laid) -> Triangle | None:
        """The saved vintages of these series, as if the latest were of this week."""
        if self.revisions is None or self.target not in (None, target):
            return None
        own = self.revisions.reindex({SERIES: laid.names})
        holidays = np.append(holiday_weeks(laid.times[-1:] + pd.offsets.Day()), own["holidays"][1:])
        return Triangle(own["values"].to_numpy(), holidays, int(own["stride"]), daily=False)

    def save(self, path: str | Path) -> None:
        """Write one netCDF file, which `load_hub_fit` and `--fit` read."""
        tree, record = self.prior.stored()
        if self.revisions is not None:
            tree["revisions"] = xr.DataTree(self.revisions)
        record |= {name: getattr(self, name) for name in ("used_history", "seed", "target")}
        record |= {name: getattr(self, name).isoformat() for name in ("trained_through", "seen_through")}
        record |= {"model_version": _MODEL_VERSION, "trained_on": self.trained_on.rename(index=str).to_dict()}
        save_tree(tree, _KIND, record, Path(path))


def stored_vintages(vintages: Triangle, names: pd.Index) -> xr.Dataset:
    arrays = {
        "values": (("vintage", "age", SERIES), vintages.values),
        "holidays": ("vintage", vintages.holidays),
    }
    return xr.Dataset(arrays | {"stride": vintages.stride}, {SERIES: names.to_numpy(dtype=str)})


@dataclass(frozen=True, eq=False)
class EarlierHubFit:
    """A fit of the hub model of version 0.1.0. All that its file holds can be read, but it cannot forecast."""

    tree: xr.DataTree
    record: dict[str, Any]
    posterior: dict[str, Floats]
    statistics: dict[str, Floats]
    diagnostics: Diagnostics
    trained_through: pd.Timestamp

    def save(self, path: str | Path) -> None:
        save_tree(self.tree, _KIND, self.record, Path(path))


def load_hub_fit(path: str | Path) -> HubFit | EarlierHubFit:
    """Return the fit that `HubFit.save`, or `bnode hub train`, wrote to the file `path`."""
    tree, record = load_tree(Path(path), _KIND)
    with restoring(Path(path)):
        through = pd.Timestamp(record["trained_through"])
        if record["model_version"] == 1:
            posterior, statistics = (
                {str(name): draws.to_numpy() for name, draws in tree[group].data_vars.items()}
                for group in ("posterior", "sample_stats")
            )
            diagnostics = Diagnostics.from_record(record["diagnostics"])
            return EarlierHubFit(tree, record, posterior, statistics, diagnostics, through)
        if record["model_version"] != _MODEL_VERSION:
            raise InputError("it is from a later version of the hub model. Upgrade, or train again.")
        late = tree.children.get("revisions")
        return HubFit(
            Prior.restored(tree, record),
            through,
            pd.Timestamp(record["seen_through"]),
            record["used_history"],
            record["seed"],
            record["target"],
            pd.DataFrame(record["trained_on"]).rename(index=pd.Timestamp),
            None if late is None else late.to_dataset()[["values", "holidays", "stride"]],
        )
