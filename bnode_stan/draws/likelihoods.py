"""The `log_likelihood` group, laid out so that ArviZ can use it: with a term for each observed cell and no other."""

import numpy as np
import xarray as xr

JOINT = "joint"
_DRAWS = ("chain", "draw")


def without_blanks(padded: xr.Dataset) -> xr.Dataset:
    """From terms that are shaped like the data, and NaN where those are blank.

    A column with blanks gets a dimension of its own, labelled by each cell's place in the flattened data.
    """
    group, terms = xr.Dataset(coords={dim: padded[dim] for dim in _DRAWS}), []
    for name, variable in padded.data_vars.items():
        flat = variable.to_numpy().reshape(*variable.shape[:2], -1)
        cells = np.flatnonzero(~np.isnan(flat).all(axis=(0, 1)))
        terms.append(flat[..., cells])
        dim, whole = f"{name}_cell", len(cells) == flat.shape[-1]
        group[name] = variable if whole else xr.DataArray(terms[-1], {dim: cells}, (*_DRAWS, dim))
    if len(terms) > 1 and JOINT not in group:
        # ArviZ adds up all the variables to scale the likelihood. As a coordinate, this one is not counted twice.
        group.coords[JOINT] = (*_DRAWS, f"{JOINT}_cell"), np.concatenate(terms, axis=-1)
    return group


def with_blanks(tree: xr.DataTree) -> xr.Dataset:
    """The way back: a tree's terms, shaped like its data."""
    group, observed = tree["log_likelihood"].to_dataset(), tree["observed_data"].to_dataset()
    padded = xr.Dataset(coords={**{dim: group[dim] for dim in _DRAWS}, **observed.coords})
    for name, variable in group.data_vars.items():
        seen, draws = observed[name], variable.shape[:2]
        cells = group[f"{name}_cell"].to_numpy() if f"{name}_cell" in variable.dims else slice(None)
        flat = np.full((*draws, seen.size), np.nan)
        flat[..., cells] = variable.to_numpy().reshape(*draws, -1)
        padded[name] = (*_DRAWS, *seen.dims), flat.reshape(*draws, *seen.shape)
    return padded
