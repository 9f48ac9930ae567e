"""A fit of the pretrained forecaster to several columns, each of which was read beside another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import xarray as xr

from bnode_stan.data.frame import SERIES
from bnode_stan.draws.summary import LEVELS
from bnode_stan.draws.verdict import Verdict
from bnode_stan.pretrained.model import Forecaster
from bnode_stan.results import datasets
from bnode_stan.results.forecast import Forecast
from bnode_stan.results.forecaster_fit import ForecasterFit, restored_forecaster


@dataclass(frozen=True, eq=False, repr=False)
class SignalsFit(ForecasterFit):
    """`tree` has the groups of each column's fit, numbered from 1, as in `posterior_1`. `predictions` has them all."""

    parts: tuple[ForecasterFit, ...]

    @classmethod
    def of(cls, model: Forecaster, frame: pd.DataFrame, parts: Sequence[ForecasterFit]) -> "SignalsFit":
        worst = max((part.diagnostics for part in parts), key=lambda one: (not one.converged, one.r_hat))
        findings = tuple(finding for part in parts for finding in part.verdict.findings)
        verdict = Verdict(findings, worst, all(part.verdict.checked for part in parts))
        groups = {
            f"{name}_{number}": group.to_dataset()
            for number, part in enumerate(parts, 1)
            for name, group in part.tree.children.items()
            if name != "constant_data"
        }
        tree = xr.DataTree.from_dict(groups | {"constant_data": datasets.frame_dataset(frame)})
        tree.attrs = parts[0].tree.attrs | {"verdict": verdict.state, "converged": int(worst.converged)}
        return cls(model, frame, parts[0].seed, verdict, tree, tuple(parts))

    def signals(self) -> tuple[ForecasterFit, ...]:
        return self.parts

    def seen_per_period(self) -> xr.Dataset:
        return xr.merge([part.seen_per_period() for part in self.parts], join="outer")

    def reports(self) -> xr.Dataset:
        return self.parts[0].reports()

    def nowcast(self, levels: Sequence[float] = LEVELS) -> pd.DataFrame | None:
        tables = [table for part in self.parts if (table := part.nowcast(levels)) is not None]
        return pd.concat(tables, ignore_index=True) if tables else None

    def summary(self) -> pd.DataFrame:
        return pd.concat({part.model.value: part.summary() for part in self.parts}, names=["variable"])

    def forecast(
        self, horizon: int, covariates: pd.DataFrame | None = None, seed: int | None = None
    ) -> Forecast:
        """The columns' paths are independent of one another. A series that one column lacks is left out of all."""
        first = self.seed if seed is None else seed
        each = [part.forecast(horizon, covariates, first + number) for number, part in enumerate(self.parts)]
        draws = xr.merge([one.draws for one in each], join="inner")
        self.tree["predictions"] = xr.DataTree(draws)
        chosen = {SERIES: draws[SERIES]} if SERIES in draws.dims else {}
        groups = {
            name: xr.merge(
                [x.fitted[name].to_dataset().sel(chosen) for x in each if name in x.fitted], join="outer"
            )
            for name in {name for one in each for name in one.fitted.children}
        }
        shown, periods = xr.DataTree.from_dict(groups), xr.ones_like(groups["observed_data"])
        return Forecast(draws, self.model.columns, self.verdict, shown, periods)

    def record(self) -> dict[str, Any]:
        return super().record() | {"signals": [part.record() for part in self.parts]}


def restored_signals(tree: xr.DataTree, record: dict[str, Any]) -> SignalsFit:
    parts = []
    for number, own in enumerate(record["signals"], 1):
        suffix = f"_{number}"
        groups = {
            name.removesuffix(suffix): tree[name].to_dataset()
            for name in tree.children
            if name.endswith(suffix)
        }
        table = {"constant_data": tree["constant_data"].to_dataset()}
        parts.append(restored_forecaster(xr.DataTree.from_dict(groups | table), own))
    return replace(SignalsFit.of(Forecaster(**record["forecaster"]), parts[0].frame, parts), tree=tree)
