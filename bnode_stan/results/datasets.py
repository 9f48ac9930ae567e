"""Stan's output under the user's names, as xarray data sets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, SETTLED, TIME, value_columns
from bnode_stan.draws.likelihoods import without_blanks
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.model.system import System
from bnode_stan.problem.problem import Problem
from bnode_stan.program.variables import ParameterLayout

_DRAWS = ("chain", "draw")


def _dataset(variables: Mapping[str, tuple[Any, Any]], problem: Problem, times: pd.Index) -> xr.Dataset:
    found = xr.Dataset({tree_name(name): variable for name, variable in variables.items()})
    labels = {TIME: np.asarray(times), SERIES: np.array(problem.data.series, dtype=str)}
    return found.assign_coords({dim: labels.get(str(dim), np.arange(n)) for dim, n in found.sizes.items()})


def _over_time(problem: Problem, values: Floats) -> tuple[tuple[str, ...], Floats]:
    """From Stan's (..., points) to (..., time), with a last dimension for series if they are named."""
    table = np.swapaxes(values.reshape(*values.shape[:-1], problem.data.n_series, -1), -1, -2)
    leading = _DRAWS[: values.ndim - 1]
    return ((*leading, TIME, SERIES), table) if problem.data.series else ((*leading, TIME), table[..., 0])


def posterior(problem: Problem, output: Mapping[str, Floats]) -> xr.Dataset:
    system, symbols = problem.system, ParameterLayout(problem).symbols
    variables: dict[str, tuple[Any, Any]] = {}
    for column in system.observations:
        variables[f"{column}_mean"] = _over_time(problem, output[symbols.of("mean", column)])
        if (chances := output.get(symbols.of("faulty", column))) is not None:
            # A blank or censored cell is no faulty report.
            faulty = np.zeros(output[symbols.of("mean", column)].shape)
            faulty[..., np.flatnonzero(np.isfinite(problem.data.values[column]))] = chances
            variables[f"{column}_faulty"] = _over_time(problem, faulty)
    for name in system.parameters:
        variables[name] = ((*_DRAWS, *problem.dimensions_of(name)), output[symbols.value(name)])
    for row, name in enumerate(system.recorded):
        variables[name] = _over_time(problem, output["states"][:, :, row])
    for row, flow in enumerate(system.noisy_flows):
        variables[flow.noise] = _over_time(problem, output["noises"][:, :, row])
    for layer in (layer for network in system.networks for layer in network.layer_names):
        dims = (*_DRAWS, tree_name(f"{layer}.unit"), tree_name(f"{layer}.input"))
        variables[layer] = (dims, output[symbols.of("w", layer)])
    return _dataset(variables, problem, problem.data.points.times)


def observed(problem: Problem) -> xr.Dataset:
    variables = {
        column: _over_time(problem, values.ravel()) for column, values in problem.data.values.items()
    }
    return _dataset(variables, problem, problem.data.points.times)


def periods(problem: Problem) -> xr.Dataset:
    """How many periods each observed value covers."""
    variables = {c: _over_time(problem, problem.data.periods(c).ravel()) for c in problem.data.values}
    return _dataset(variables, problem, problem.data.points.times)


def replicates(problem: Problem, output: Mapping[str, Floats]) -> xr.Dataset:
    of = ParameterLayout(problem).symbols.of
    variables = {c: _over_time(problem, output[of("replicate", c)]) for c in problem.system.observations}
    return _dataset(variables, problem, problem.data.points.times)


def fitted_groups(
    problem: Problem, output: Mapping[str, Floats], statistics: Mapping[str, Floats]
) -> dict[str, xr.Dataset]:
    data, of = problem.data, ParameterLayout(problem).symbols.of
    terms, taken = {}, 0
    for column in problem.system.observations:
        where = np.concatenate([np.flatnonzero(np.isfinite(x[column])) for x in (data.values, data.limits)])
        terms[column] = np.full(output[of("mean", column)].shape, np.nan)
        terms[column][..., where] = output["log_lik"][..., taken : taken + len(where)]
        taken += len(where)
    proper = [name for name, prior in problem.system.parameters.items() if prior.name != "flat"]
    groups: dict[str, dict[str, tuple[Any, Any]]] = {
        "log_prior": {
            name: (_DRAWS, output["log_prior"][..., row] - problem.log_prior_mass(name))
            for row, name in enumerate(proper)
        },
        "log_likelihood": {c: _over_time(problem, values) for c, values in terms.items()},
        "sample_stats": {
            name: (_DRAWS, values.astype(bool) if name == "diverging" else values)
            for name, values in statistics.items()
        },
        "last": {
            name: ((*_DRAWS, f"{name}_row", "column"), output[name])
            for name in ("last_state", "last_noise")
            if name in output
        },
    }
    built = {
        name: _dataset(variables, problem, data.points.times)
        for name, variables in groups.items()
        if variables
    }
    return built | {
        "posterior": posterior(problem, output),
        "observed_data": observed(problem),
        "posterior_predictive": replicates(problem, output),
        "log_likelihood": without_blanks(built["log_likelihood"]),
    }


def check_complete(system: System, tree: xr.DataTree) -> None:
    """Raise a KeyError that names the first thing that a loaded tree lacks, of those that the package reads."""
    layers = [layer for network in system.networks for layer in network.layer_names]
    paths = [*system.recorded, *(f"{column}_mean" for column in system.observations)]
    needed = {
        "posterior": [TIME, *system.parameters, *paths, *layers],
        "last": ["last_state", *["last_noise"] * bool(system.noisy_flows)],
        **{group: [TIME, *system.observations] for group in ("observed_data", "posterior_predictive")},
    }
    for group, names in needed.items():
        for name in names:
            if group not in tree.children or tree_name(name) not in tree[group].variables:
                raise KeyError(f"{group}/{name}")


def forward_values(problem: Problem, fitted: xr.Dataset, last: Mapping[Any, Any]) -> dict[str, Floats]:
    """The forecast program's parameters, each (chains × draws, ...), from a posterior and its last states."""
    values = {stan: fitted[tree_name(name)] for name, stan in ParameterLayout(problem).stan_names.items()}
    values |= {name: last[name] for name in ("last_state", "last_noise") if name in last}
    return {name: np.asarray(x).reshape(-1, *x.shape[2:]) for name, x in values.items()}


def predictions(problem: Problem, output: Mapping[str, Floats], times: pd.Index, chains: int) -> xr.Dataset:
    system, of = problem.system, ParameterLayout(problem).symbols.of
    rows = {f"{name}_state": output["future_states"][:, row] for row, name in enumerate(system.recorded)}
    rows |= {
        f"{flow.noise}_state": output["future_noises"][:, row] for row, flow in enumerate(system.noisy_flows)
    }
    rows |= {f"{column}_mean": output[of("expected", column)] for column in system.observations}
    rows |= {f"{column}_trend": output[of("trend", column)] for column in system.observations}
    rows |= {column: output[of("forecast", column)] for column in system.observations}
    variables = {name: _over_time(problem, x.reshape(chains, -1, x.shape[-1])) for name, x in rows.items()}
    return _dataset(variables, problem, times)


def frame_dataset(frame: pd.DataFrame) -> xr.Dataset:
    """The fitted table. Columns go by number, since netCDF cannot take every name."""
    columns = {
        f"column{i}": ("row", frame[name].to_numpy(dtype=str if name == SERIES else None), {"name": name})
        for i, name in enumerate(frame)
    }
    return xr.Dataset(columns)


def dataset_frame(stored: xr.Dataset) -> pd.DataFrame:
    columns = (stored[f"column{i}"] for i in range(len(stored.data_vars)))
    frame = pd.DataFrame({column.attrs["name"]: column.to_numpy() for column in columns})
    frame.attrs[SETTLED] = value_columns(frame)
    return frame
