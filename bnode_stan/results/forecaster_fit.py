"""A fit of the pretrained forecaster. Its tree holds all that forecasts need, so it does not depend on the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_horizon, check_whole
from bnode_stan.data.describe import describe
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws import summary
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import save_tree, tree_name
from bnode_stan.draws.replicates import replicated_in
from bnode_stan.draws.surprises import Foreseen
from bnode_stan.draws.verdict import Verdict
from bnode_stan.errors import InputError
from bnode_stan.plots import pages
from bnode_stan.pretrained.model import CEILINGS, Forecaster
from bnode_stan.pretrained.panel import MOST_STEPS
from bnode_stan.pretrained.paths import Adjustments, Scale, draw_paths
from bnode_stan.pretrained.projection import Projection
from bnode_stan.pretrained.tables import LEAST_VALUES
from bnode_stan.results import datasets
from bnode_stan.results.forecast import Forecast, diagnostics_of

ADJUSTMENTS = ("bias", "momentum", "spread")
AHEAD = "ahead"
_CHECKED_DRAWS = 400
_SUMMARISED_STEPS = [1, 4, 12]
_MOST_VALUES = 400_000_000  # in one forecast, which is 3.2 GB


def check_reach(horizon: int) -> None:
    check_horizon(horizon)
    if horizon > MOST_STEPS:
        raise InputError(
            f"The pretrained forecaster reaches {MOST_STEPS} steps, not {horizon:,}. "
            "Shorten the horizon, or fit the epidemic model."
        )


def projection_group(projection: Projection, times: pd.Index, lengths: Floats, blocks: Floats) -> xr.Dataset:
    """A projection at some `times`, with their periods' relative `lengths`, and how many `blocks` ahead each is."""
    return xr.Dataset(
        {
            "rows": (("weights", "row", AHEAD, SERIES), projection.rows.astype(np.float32)),
            "sizes": ((AHEAD, SERIES), projection.sizes),
            "level": ((AHEAD, SERIES), projection.level),
            "times": (AHEAD, times.to_numpy()),
            "lengths": (AHEAD, lengths),
            "blocks": (AHEAD, blocks),
        },
        {AHEAD: np.arange(1, len(times) + 1)},
    )


def paths(
    model: Forecaster, projected: xr.Dataset, posterior: xr.Dataset, rng: np.random.Generator
) -> xr.DataArray:
    """(chain, draw, time[, series]): a path through a `projection_group` for each draw of the update."""

    def values(group: xr.Dataset, name: str) -> Floats:
        return group[name].to_numpy() if SERIES in posterior.dims else group[name].to_numpy()[..., None]

    draws = posterior.sizes["chain"] * posterior.sizes["draw"]
    adjusted = Adjustments(
        **{name: values(posterior, name).reshape(draws, -1) for name in ADJUSTMENTS},
        correlation=posterior["correlation"].to_numpy().reshape(draws, -1)
        if "correlation" in posterior
        else None,
    )
    scale = Scale(model.kind == "counts", CEILINGS.get(str(model.kind), 0.0), projected["lengths"].to_numpy())
    projection = Projection(*(values(projected, name) for name in ("rows", "sizes", "level")))
    drawn = draw_paths(projection, adjusted, projected["blocks"].to_numpy(), scale, rng)
    like = posterior["bias"]
    drawn = drawn.reshape(*like.shape[:2], -1, *like.shape[2:])
    coords = dict(like.coords) | {TIME: projected["times"].to_numpy()}
    return xr.DataArray(drawn, coords, ("chain", "draw", TIME, *like.dims[2:]))


def one_step_forecasts(
    model: Forecaster, tree: xr.DataTree, most_series: int | None = None
) -> list[Foreseen]:
    """For each series, its latest values beside draws of the forecast that was made one step before each."""
    posterior, projected = (
        tree[name].to_dataset().isel({SERIES: slice(most_series)}, missing_dims="ignore")
        for name in ("posterior", "hindsight")
    )
    few = np.linspace(0, posterior.sizes["draw"] - 1, -(-_CHECKED_DRAWS // posterior.sizes["chain"])).astype(
        int
    )
    posterior = (
        posterior.drop_vars("correlation", errors="ignore").isel(draw=few).assign_coords(draw=range(len(few)))
    )
    drawn = paths(model, projected, posterior, np.random.default_rng(0)).to_dataset(
        name=tree_name(model.value)
    )
    seen = _completed(model, tree)
    # A forecast from fewer values than the network needs says nothing about it.
    seen = seen.where(seen.notnull().cumsum(TIME) > LEAST_VALUES).sel({TIME: drawn[TIME]})
    return [Foreseen(**vars(one)) for one in replicated_in([model.value], seen, drawn)]


def _completed(model: Forecaster, tree: xr.DataTree) -> xr.Dataset:
    """The observed values, with the nowcast's medians in place of those that are incomplete."""
    seen = tree["observed_data"].to_dataset()
    if "nowcast" not in tree.children:
        return seen
    medians = tree["nowcast"].to_dataset()["final"].median(["chain", "draw"], skipna=False)
    return medians.combine_first(seen[tree_name(model.value)]).to_dataset(name=tree_name(model.value))


def with_total(values: xr.DataArray, total: str | None) -> xr.DataArray:
    if total is None:
        return values
    summed = values.sum(SERIES, skipna=False).expand_dims({SERIES: [total]}, axis=-1)
    return xr.concat([summed, values], SERIES)


@dataclass(frozen=True, eq=False, repr=False)
class ForecasterFit:
    """The pretrained forecaster, updated on one series or on several together. It is used like a `Fit`.

    The groups of `tree` are `posterior` and `sample_stats`, of the update; `observed_data`, which has a value for each
    period; `projection` and `hindsight`, the network's quantiles from the last time and from those before it;
    `constant_data`, the table; and `nowcast`, if the latest values are incomplete.
    """

    model: Forecaster
    frame: pd.DataFrame
    seed: int
    verdict: Verdict
    tree: xr.DataTree

    def __repr__(self) -> str:
        return f"<Fit of the pretrained forecaster> {self.verdict}"

    def _repr_html_(self) -> str:
        title = pages.element("p", f"{self.model.description()} It read {describe(self.frame)}.")
        return title + pages.judgement(self.verdict) + pages.table(self.summary().reset_index())

    @property
    def diagnostics(self) -> Diagnostics:
        """The part of the verdict that says whether the update's chains converged."""
        return diagnostics_of(self.verdict)

    def signals(self) -> tuple["ForecasterFit", ...]:
        """The fit of each column."""
        return (self,)

    def seen_per_period(self) -> xr.Dataset:
        """The observed values on the scale of forecasts, as the nowcast completes them, with any total."""
        return _completed(self.model, self.tree).map(with_total, args=(self.model.total,))

    def reports(self) -> xr.Dataset:
        """Each `value` as it was reported, the `share` of it that is in, and the `doubt` about that share's log."""
        value = self.tree["observed_data"].to_dataset()[tree_name(self.model.value)]
        share, doubt = xr.ones_like(value), xr.zeros_like(value)
        if "nowcast" in self.tree.children:
            late = self.tree["nowcast"].to_dataset()
            share, doubt = late["share"].combine_first(share), late["doubt"].combine_first(doubt)
        reports = xr.Dataset({"value": value, "share": share, "doubt": doubt})
        if self.model.total is None:
            return reports
        total = (
            reports.weighted(value.fillna(0) + 1e-9)
            .mean(SERIES)
            .assign(value=value.sum(SERIES, skipna=False))
        )
        return xr.concat([total.expand_dims({SERIES: [self.model.total]}, axis=-1), reports], SERIES)

    def nowcast_draws(self) -> xr.Dataset | None:
        """The final values of the periods that are still being reported, or None if there are none."""
        if "nowcast" not in self.tree.children:
            return None
        final = with_total(self.tree["nowcast"].to_dataset()["final"], self.model.total)
        return final.to_dataset(name=tree_name(self.model.value))

    def nowcast(self, levels: Sequence[float] = summary.LEVELS) -> pd.DataFrame | None:
        """Their quantiles at the `levels`, laid out as a forecast's are."""
        if (draws := self.nowcast_draws()) is None:
            return None
        table = summary.quantile_table(draws, [self.model.value], levels)
        return table[table["value"].abs() < np.inf].reset_index(drop=True)

    def summary(self) -> pd.DataFrame:
        """A row for each series' bias, momentum and spread, and for the series' correlation 1, 4 and 12 steps ahead."""
        posterior = self.tree["posterior"].to_dataset()
        shown = posterior.sel({AHEAD: _SUMMARISED_STEPS}) if AHEAD in posterior.dims else posterior
        return summary.summary(summary.scalars(shown, map(str, shown.data_vars)))

    def forecast(
        self, horizon: int, covariates: pd.DataFrame | None = None, seed: int | None = None
    ) -> Forecast:
        """Forecast `horizon` steps past the last value, and keep the draws in `tree["predictions"]`.

        The forecaster takes no `covariates`. The `seed` decides the draws, and is by default the fit's.
        """
        check_reach(horizon)
        check_whole("seed", seed, 0)
        if covariates is not None:
            raise InputError(
                "The pretrained forecaster has no covariates, so a table of them would change nothing."
            )
        posterior = self.tree["posterior"].to_dataset()
        if horizon * posterior["bias"].size > _MOST_VALUES:
            raise InputError(
                "The forecast's draws would not fit in memory. Shorten the horizon, or split the file."
            )
        projected = self.tree["projection"].to_dataset().isel({AHEAD: slice(horizon)})
        rng = np.random.default_rng([self.seed if seed is None else seed, 3])
        drawn = with_total(paths(self.model, projected, posterior, rng), self.model.total)
        draws = drawn.to_dataset(name=tree_name(self.model.value))
        self.tree["predictions"] = xr.DataTree(draws)
        seen = self.reports()[["value"]].rename(value=tree_name(self.model.value))
        late = self.nowcast_draws()
        shown = xr.DataTree.from_dict({"observed_data": seen} | ({} if late is None else {"nowcast": late}))
        return Forecast(draws, (self.model.value,), self.verdict, shown, xr.ones_like(seen))

    def record(self) -> dict[str, Any]:
        """All that the tree does not hold, as plain values."""
        return {"forecaster": self.model.to_dict(), "seed": int(self.seed), "verdict": self.verdict.record()}

    def save(self, path: str | Path) -> None:
        """Write one netCDF file. An earlier file stays whole until the new one is."""
        save_tree(self.tree, "fit", self.record(), Path(path))


def restored_forecaster(tree: xr.DataTree, record: dict[str, Any]) -> ForecasterFit:
    """A missing part raises KeyError here, and not in the middle of a forecast."""
    model = Forecaster(**record["forecaster"])
    projected = ["rows", "sizes", "level", "times", "lengths", "blocks"]
    needed = {"projection": projected, "hindsight": projected, "posterior": list(ADJUSTMENTS)}
    if tree["posterior"].sizes.get(SERIES, 1) > 1:
        needed["posterior"].append("correlation")
    for group, names in (needed | {"observed_data": [tree_name(model.value)]}).items():
        tree[group].to_dataset()[names]
    frame = datasets.dataset_frame(tree["constant_data"].to_dataset())
    return ForecasterFit(model, frame, record["seed"], Verdict.from_record(record["verdict"]), tree)


def own_groups(joined: Mapping[str, xr.Dataset], series: str) -> dict[str, xr.Dataset]:
    """One series' part of the groups of fits that were saved side by side, without the NaN that pads it."""
    groups = {}
    for name, whole in ((name, x) for name, x in joined.items() if series in x.get_index(SERIES)):
        own = whole.sel({SERIES: series}, drop=True)
        variable = own[next(iter(own.data_vars))].notnull()
        for dim in {"draw", TIME, AHEAD} & set(variable.dims):
            own = own.isel({dim: variable.any(set(variable.dims) - {dim}).to_numpy()})
        groups[name] = own
    return groups
