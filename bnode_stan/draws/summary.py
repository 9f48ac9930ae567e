"""Tables of draws: the quantities that convergence is judged on, their summary, and forecast quantiles."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.draws.diagnostics import r_hat_and_ess
from bnode_stan.draws.netcdf import tree_name

# The levels that forecasting hubs ask for.
# Dividing integers gives the floats that print as 0.15, never as 0.15000000000000002.
LEVELS: tuple[float, ...] = (0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99)
_MOST_SERIES, _MOST_CELLS = 20, 4


def _evenly(count: int, most: int) -> list[int]:
    """At most `most` indices, the last among them."""
    return sorted(set(np.linspace(count - 1, 0, most).round().astype(int)))


def _few_cells(group: xr.Dataset, names: list[str]) -> list[str]:
    """The names, with the cells of each path, such as I[child], thinned out evenly. All parameters stay."""
    paths: dict[str, list[str]] = {}
    for name in names:
        paths.setdefault(name.partition("[")[0] if TIME in group[tree_name(name)].dims else name, []).append(
            name
        )
    return [cells[index] for cells in paths.values() for index in _evenly(len(cells), _MOST_CELLS)]


def scalars(group: xr.Dataset, names: Iterable[str], times: int | None = None) -> dict[str, Floats]:
    """Each variable's (chains, draws) arrays under labels such as I[1978-01-30].

    With `times`, only that many of the times are taken, and a limited number of series and of each path's cells.
    """
    found = {}
    for name in _few_cells(group, list(names)) if times else names:
        variable = group[tree_name(name)]
        if times:
            most = {TIME: times, SERIES: _MOST_SERIES}
            variable = variable.isel({d: _evenly(variable.sizes[d], most[str(d)]) for d in variable.dims[2:]})
        axes = [_labels(variable.get_index(dim)) for dim in variable.dims[2:]]
        values = variable.to_numpy()
        for index in np.ndindex(values.shape[2:]):
            where = ", ".join(axis[i] for axis, i in zip(axes, index, strict=True))
            found[f"{name}[{where}]" if where else name] = values[:, :, *index]
    return found


def split_by_series(variable: xr.DataArray) -> dict[str, xr.DataArray]:
    """Each series' part. A lone series without a name is under the empty string."""
    if SERIES not in variable.dims:
        return {"": variable}
    return {str(name): variable.sel({SERIES: name}) for name in variable.get_index(SERIES)}


def by_series(group: xr.Dataset, name: str) -> dict[str, xr.DataArray]:
    return split_by_series(group[tree_name(name)])


def _labels(index: pd.Index) -> list[str]:
    return [f"{x:.10g}" for x in index] if index.dtype.kind == "f" else list(index.astype(str))


def summary(quantities: Mapping[str, Floats]) -> pd.DataFrame:
    from arviz_stats.base import array_stats

    draws = np.stack(list(quantities.values()), axis=-1)
    flat = draws.reshape(-1, draws.shape[-1])
    r_hat, ess, tail_ess = r_hat_and_ess(draws)
    with np.errstate(invalid="ignore"):
        low, median, high = np.quantile(flat, [0.05, 0.5, 0.95], axis=0)
        mean, sd = flat.mean(axis=0), flat.std(axis=0)
    mcse = np.full(len(mean), np.nan)
    if (judged := np.isfinite(ess) & np.isfinite(sd)).any():
        mcse[judged] = array_stats.mcse(np.moveaxis(draws[..., judged], -1, 0), method="mean")
    columns = {"mean": mean, "sd": sd, "q5": low, "q50": median, "q95": high, "mcse_mean": mcse}
    columns |= {"ess_bulk": ess, "r_hat": r_hat, "ess_tail": tail_ess}
    return pd.DataFrame(columns, index=pd.Index(quantities, name="name"))


def quantiles(variable: xr.DataArray, levels: Sequence[float]) -> Floats:
    """Over chains and draws: (levels, ...). Each is one of the draws, so counts stay whole.

    A draw that has blown up counts as too large and as too small in turn, whichever widens the band.
    """
    draws = variable.to_numpy().reshape(-1, *variable.shape[2:])
    low, high = (
        np.quantile(np.where(np.isnan(draws), side, draws), levels, axis=0, method="inverted_cdf")
        for side in (-np.inf, np.inf)
    )
    return np.where(np.reshape(levels, (-1, *[1] * (draws.ndim - 1))) < 0.5, low, high)


def quantile_table(group: xr.Dataset, columns: Sequence[str], levels: Sequence[float]) -> pd.DataFrame:
    """time, [series,] variable, quantile, value."""
    values = np.array([quantiles(group[tree_name(column)], levels) for column in columns])
    places = [dim for dim in (TIME, SERIES) if dim in group.dims]
    axes: list[Any] = [*(group.get_index(dim) for dim in places), list(columns), list(levels)]
    table = pd.MultiIndex.from_product(axes, names=[*places, "variable", "quantile"]).to_frame(index=False)
    return table.assign(value=np.moveaxis(values, (0, 1), (-2, -1)).ravel())
