"""Stan's output under the user's names, as xarray data sets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnode_stan.arrays import Floats, Integers
from bnode_stan.data.frame import SERIES, SETTLED, TIME, value_columns
from bnode_stan.draws.likelihoods import without_blanks
from bnode_stan.draws.netcdf import tree_name
from bnode_stan.errors import InputError
from bnode_stan.model.groups import is_matrix, split_key
from bnode_stan.model.system import System
from bnode_stan.model.system import observed as system_observed
from bnode_stan.problem.problem import Problem
from bnode_stan.program.observations import side_by_side
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.wording import suggestion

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


def _places(problem: Problem, column: str, table: Mapping[str, Floats]) -> Integers:
    """Of the cells that hold a value, in the row that Stan has for one of the model's columns."""
    cells = problem.system.grouped.cells_of(column)
    return np.flatnonzero(np.isfinite(side_by_side([table[cell] for cell in cells])))


def _log_likelihoods(problem: Problem, output: Mapping[str, Floats]) -> dict[str, Floats]:
    """Each column's terms, and NaN at its blanks. A multinomial's parts make one term, under the first's name."""
    data, grouped, layout = problem.data, problem.system.grouped, ParameterLayout(problem)
    of, padded, taken = layout.symbols.of, {}, 0
    for column in grouped.observations:
        where = np.concatenate([_places(problem, column, table) for table in (data.values, data.limits)])
        own = padded[of("terms", column)] = np.full(output[of("mean", column)].shape, np.nan)
        own[..., where] = output["log_lik"][..., taken : taken + len(where)]
        taken += len(where)
    terms = layout.columns(padded, "terms")
    for column, seen in grouped.observations.items():
        for cells in grouped.share_sets(column) if seen.is_shares else ():
            terms[cells[0]] = np.sum([terms.pop(cell) for cell in cells], axis=0)
    return terms


def posterior(problem: Problem, output: Mapping[str, Floats]) -> xr.Dataset:
    system, layout = problem.system, ParameterLayout(problem)
    symbols, faulty = layout.symbols, {}
    for column in system.grouped.observations:
        if (chances := output.get(symbols.of("faulty", column))) is not None:
            # A blank or censored cell is no faulty report.
            padded = faulty[symbols.of("faulty", column)] = np.zeros(output[symbols.of("mean", column)].shape)
            padded[..., _places(problem, column, problem.data.values)] = chances
    variables: dict[str, tuple[Any, Any]] = {
        f"{column}_{kind}": _over_time(problem, values)
        for kind, source in (("mean", output), ("faulty", faulty))
        for column, values in layout.columns(source, kind).items()
    }
    for name, values in layout.named(output).items():
        variables[name] = ((*_DRAWS, *problem.dimensions_of(name)), values)
    for row, name in enumerate(system.recorded):
        variables[name] = _over_time(problem, output["states"][:, :, row])
    for row, flow in enumerate(system.noisy_flows):
        variables[flow.noise] = _over_time(problem, output["noises"][:, :, row])
    for layer in system.weight_priors:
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
    drawn = ParameterLayout(problem).columns(output, "replicate")
    variables = {column: _over_time(problem, values) for column, values in drawn.items()}
    return _dataset(variables, problem, problem.data.points.times)


def fitted_groups(
    problem: Problem, output: Mapping[str, Floats], statistics: Mapping[str, Floats]
) -> dict[str, xr.Dataset]:
    data, grouped, terms = problem.data, problem.system.grouped, _log_likelihoods(problem, output)
    proper = [name for name, prior in grouped.parameters.items() if prior.name != "flat"]
    masses = {name: sum(map(problem.log_prior_mass, grouped.groups.cells(name))) for name in proper}
    groups: dict[str, dict[str, tuple[Any, Any]]] = {
        "log_prior": {
            name: (_DRAWS, output["log_prior"][..., row] - masses[name]) for row, name in enumerate(proper)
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
    layout, system = ParameterLayout(problem), problem.system
    values = layout.stan_values({name: fitted[tree_name(name)].to_numpy() for name in system.parameters}, 2)
    values |= {layout.stan_names[layer]: fitted[tree_name(layer)] for layer in system.weight_priors}
    values |= {name: last[name] for name in ("last_state", "last_noise") if name in last}
    return {name: np.asarray(x).reshape(-1, *x.shape[2:]) for name, x in values.items()}


def predictions(problem: Problem, output: Mapping[str, Floats], times: pd.Index, chains: int) -> xr.Dataset:
    system, layout = problem.system, ParameterLayout(problem)
    rows = {f"{name}_state": output["future_states"][:, row] for row, name in enumerate(system.recorded)}
    rows |= {
        f"{flow.noise}_state": output["future_noises"][:, row] for row, flow in enumerate(system.noisy_flows)
    }
    for prefix, ending in (("expected", "_mean"), ("trend", "_trend"), ("forecast", "")):
        rows |= {column + ending: values for column, values in layout.columns(output, prefix).items()}
    variables = {name: _over_time(problem, x.reshape(chains, -1, x.shape[-1])) for name, x in rows.items()}
    return _dataset(variables, problem, times)


def by_group(system: System, group: xr.Dataset, name: str) -> xr.DataArray:
    """The variables of a name's cells, joined. The name may have an ending, as "cases_mean" does."""
    groups = system.groups
    for stem, ending in ((name, ""), (name.rpartition("_")[0], "_" + name.rpartition("_")[2])):
        for shape, cells in (
            (groups.shape(stem), groups.cells(stem)),
            (groups.shape(system_observed(stem)), system.cells_of(stem)),
        ):
            if all(tree_name(cell + ending) in group for cell in cells):
                parts = [group[tree_name(cell + ending)] for cell in cells]
                dims = (shape[0], f"{shape[0]}_bis") if is_matrix(shape) else shape
                values = np.stack(parts, axis=-1).reshape(*parts[0].shape, *groups.sizes(shape))
                labels = {dim: list(groups.labels[x]) for dim, x in zip(dims, shape, strict=True)}
                return xr.DataArray(values, {**parts[0].coords, **labels}, (*parts[0].dims, *dims), name)
    known = {split_key(str(variable).removesuffix("_mean"))[0] for variable in group}
    raise InputError(f'There are no draws of "{name}" here. {suggestion(name, sorted(known))}')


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
