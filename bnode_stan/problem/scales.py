"""Scales measured from the data. They are part of the prior, so a fit saves them and a model may set them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Expression, Name, evaluate, names
from bnode_stan.model.groups import split_key
from bnode_stan.model.networks import Network
from bnode_stan.model.process_noise import NOISE_FACTOR, NOISE_STEP
from bnode_stan.model.structure import is_infection, linear_use
from bnode_stan.model.system import COLUMN_SCALES, DAY, PACE, SPACING, TIME_NAME, TOTAL, System, scale
from bnode_stan.problem.dataset import Dataset
from bnode_stan.problem.sketch import Sketch
from bnode_stan.wording import suggestion

Scales = dict[str, float | list[float]]
_Put = Callable[[Name, Any], None]
_MOST_INTERVALS = 200
_MOST_SMOOTH_INTERVALS = 16  # for noise on flows that are measured, not counted


def medians(system: System, known: Mapping[str, Any]) -> dict[str, Floats]:
    return system.prior_quantiles(lambda _: np.array(0.5), known)


def measure(sketch: Sketch, given: Mapping[str, float | list[float]]) -> Scales:
    """Every scale that the system can use. One that is given stands, and those measured after it follow it."""
    system, data = sketch.system, sketch.data
    scales: Scales = {}

    def put(name: Name, value: Any) -> None:
        measured = np.asarray(value, dtype=float)
        chosen = np.asarray(given.get(name.text, measured), dtype=float)
        if chosen.size not in (1, measured.size):
            raise InputError(f'The scale "{name.text}" needs {measured.size} value(s), not {chosen.size}.')
        if not name.text.startswith(("centre", *COLUMN_SCALES)) and (chosen <= 0).any():
            raise InputError(f'The scale "{name.text}" must be above 0.')
        scales[name.text] = np.resize(chosen, measured.shape).tolist()

    put(SPACING, data.clock.spacing.length)
    put(DAY, data.clock.day)
    if system.noise:
        put(NOISE_STEP, system.noise.step or noise_step(system, data))
    if system.noisy_states:
        put(NOISE_FACTOR, 1.0)
    for column, values in data.values.items():
        filled = np.where(np.isnan(values), data.limits[column] / 2, values)
        firsts = [row[np.isfinite(row)][0] if np.isfinite(row).any() else 1.0 for row in filled]
        whole = np.nan_to_num(filled)
        for kind, found in {
            "first": np.array(firsts),
            "sum": whole.sum(axis=1),
            "peak": whole.max(axis=1),
        }.items():
            put(scale(kind, column), found.squeeze())
    if system.networks or system.noisy_states:
        _state_scales(sketch, scales, put)
    _check_priors(system, system.constants | scales)
    if system.networks or system.noisy_states:
        _unobserved_scales(sketch, scales, put)
        typical = typical_values(sketch, scales)
        for network in system.grouped.networks:
            _network_scales(system, [x for x in system.networks if x.owner == network.name], typical, put)
    for name in given:
        if name not in scales:
            raise InputError(f'The model sets an unknown scale "{name}". {suggestion(name, scales)}')
    return scales


def _check_priors(system: System, known: dict[str, Any]) -> None:
    above = names(*(tree for prior in system.parameters.values() for tree in prior.arguments))
    for name, prior in system.parameters.items():
        try:
            prior.check(known)
        except InputError as error:
            raise InputError(f"In the prior of {name}: {error}") from None
        if name in above:  # A prior that mentions this one must be sound over its range.
            known[name] = prior.quantile(np.array([[0.01], [0.99]]), known)


def noise_step(system: System, data: Dataset) -> float:
    step, span = data.clock.spacing.length, data.points.numbers[-1] - data.start
    counts = any(seen.counts for seen in system.observations.values())
    most = _MOST_INTERVALS if counts or system.noisy_states else _MOST_SMOOTH_INTERVALS
    multiple = int(np.ceil(span / step / most - 1e-6)) or 1
    if counts and system.flows and data.clock.spacing.name == "daily":
        multiple = int(np.clip(span // 12, 1, 7 * np.ceil(multiple / 7)))  # whole weeks, once there are 12
    return step * multiple


def _state_scales(sketch: Sketch, scales: Scales, put: _Put) -> None:
    """Centres and spreads. A state with no column borrows the usual ones of its kind at first."""
    system, seen, times = sketch.system, sketch.observed, sketch.data.points.numbers
    sizes = {
        name: (values.mean(), values.std() or abs(values.mean()) or 1.0) for name, values in seen.items()
    }
    for name in dict.fromkeys([*system.states, *system.reported]):
        alike = [size for other, size in sizes.items() if (other in system.links) == (name in system.links)]
        centre, spread = sizes.get(name, np.mean(alike, axis=0) if alike else (0.0, 1.0))
        put(scale("centre", name), centre)
        put(scale("spread", name), spread)
    span = max(times[-1] - sketch.data.start, sketch.data.clock.spacing.length)
    paces = {
        name: max(_rms(np.gradient(seen[name], times, axis=1)) / sizes[name][1], 1 / span)
        for name in system.states
        if name in seen and len(times) > 1
    }
    put(PACE, np.exp(np.mean(np.log(list(paces.values())))) if paces else 4 / span)
    for name in paces:
        put(scale("rate", name), paces[name] * np.asarray(scales[scale("spread", name).text]))
    whole = sum(seen[state].mean() for state in system.compartments if state in seen)
    partial = any(state not in seen for state in system.compartments)
    put(TOTAL, 1.0 if (whole < 1.1 and (partial or whole > 0.9)) or whole <= 0 else whole)


def _unobserved_scales(sketch: Sketch, scales: Scales, put: _Put) -> None:
    system, starts = sketch.system, _starts(sketch, scales)[1]
    for state in system.states:
        if state not in sketch.observed and state not in system.compartments:
            borrowed = float(np.mean(scales[scale("spread", state).text]))
            put(scale("centre", state), starts[state])
            put(
                scale("spread", state),
                borrowed if state in system.links else max(abs(starts[state]), borrowed),
            )
        if scale("rate", state).text not in scales:
            put(scale("rate", state), np.multiply(scales[PACE.text], scales[scale("spread", state).text]))


def _starts(sketch: Sketch, scales: Scales) -> tuple[dict[str, Any], dict[str, float]]:
    """Usual values of all that is not a state, and the initial states that they give."""
    system, data = sketch.system, sketch.data
    known = system.constants | scales
    values: dict[str, Any] = {name: np.mean(x) for name, x in (known | medians(system, known)).items()}
    values |= {name: 0.0 for network in system.networks for name in network.output_names}
    values[TIME_NAME] = np.tile(data.points.numbers, data.n_series)
    for name, covariate in data.covariates.items():
        values[name] = np.concatenate([covariate.at(s, data.points.numbers) for s in range(data.n_series)])
    return values, {name: float(np.ravel(evaluate(tree, values))[0]) for name, tree in system.initial.items()}


def typical_values(sketch: Sketch, scales: Scales) -> dict[str, Any]:
    """Values that each name might take along the path: numbers, or arrays of one length."""
    system, data = sketch.system, sketch.data
    values, starts = _starts(sketch, scales)
    everyone = sum(starts[state] for state in system.compartments) or 1.0
    ramp = np.tile(np.linspace(0, 1, len(data.points.numbers)), data.n_series)
    counted = [column for column in sketch.columns if system.observations[column].counts]
    infected = {flow.source for flow in system.flows if is_infection(system, flow)}
    for state, start in starts.items():
        if state in sketch.observed:
            values[state] = sketch.observed[state].ravel()
        elif state not in system.compartments:
            values[state] = start + np.sqrt(3) * (2 * ramp - 1) * scales.get(scale("spread", state).text, 1.0)
        elif start > everyone / 2 and (system.closed_groups or state in infected):
            values[state] = start * (1 - 0.9 * ramp)
        elif counted:
            alike = [column for column in counted if split_key(column)[1] == split_key(state)[1]]
            values[state] = sketch.positive((alike or counted)[0]).ravel()
        else:
            values[state] = max(start, 1e-3 * everyone) * (1 - ramp) + 0.5 * everyone * ramp
    return values


def _network_scales(system: System, copies: list[Network], typical: dict[str, Any], put: _Put) -> None:
    """A network that is shared over groups has a copy for each cell, and is scaled for all of them together."""
    network, centres, spreads = copies[0], [], []
    for trees in zip(*(copy.inputs for copy in copies), strict=True):
        values = (
            np.concatenate([_finite(x, typical) for x in trees]) if network.layers.scaled else np.zeros(1)
        )
        centres.append(values.mean())
        # A nearly constant input is not blown up to order one: a forecast would soon leave its range.
        spread = (
            max(values.std(), 0.05 * abs(values.mean())) if TIME_NAME not in names(*trees) else values.std()
        )
        spreads.append(spread or 1.0)
    gains = np.mean([[_gain(system, copy, x, typical) for x in copy.output_names] for copy in copies], axis=0)
    for kind, value in (("centres", centres), ("spreads", spreads), ("gains", gains)):
        put(scale(kind, network.owner), value)


def _gain(system: System, network: Network, output: str, typical: dict[str, Any]) -> float:
    use = linear_use(system, network, output) if network.layers.scaled else None
    factor = _rms(_finite(use.factor, typical)) if use else 0
    return float(typical[scale("rate", use.state).text] / factor) if use and factor else 1.0


def _finite(tree: Expression, typical: dict[str, Any]) -> Floats:
    values = np.ravel(evaluate(tree, typical))
    return values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
