"""Cutting a solver's steps so that they follow the terms that are written in `t`, however narrow those are.

A solver sees the rates only where it evaluates them, so it can step over a pulse and never know. Interval
arithmetic cannot miss one, so it finds where each term changes. Steps are then halved until a parabola through
the ends and the middle of each follows the term, which is what a Runge-Kutta step assumes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bnode_stan.arrays import Floats, Mask
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Call, Expression, Number, evaluate, names, substitute
from bnode_stan.model.intervals import enclosure
from bnode_stan.model.system import TIME_NAME, System

MAX_STEPS = 100_000
CASES = 32  # values that are tried of the parameters and covariates in a term

# Each is a share of the area between a term and its mean.
_HIDDEN = 1e-6  # that may lie unseen between two probes
_FIXED_ERROR = (
    1e-4  # that the parabolas may miss of a term that is known. The steps' own error is far smaller
)
_MOVING_ERROR = 1e-2  # of one that moves with the parameters, and so needs short steps wherever it may be

_SHORTEST = 1e-8  # step, as a share of the span, since the grid takes closer times for the same
_STAND_IN = Number(0.7)  # for a state or a network's output within a term


@dataclass(frozen=True)
class Forcing:
    """Terms in `t` alone. Each of `moving` holds one term at several values of its parameters and covariates."""

    fixed: tuple[Expression, ...] = ()
    moving: tuple[tuple[Expression, ...], ...] = ()

    def cut(self, edges: Floats) -> Floats:
        """The edges of some steps, with more between them wherever a term needs that."""
        if len(edges) < 2 or not (self.fixed or self.moving):
            return edges
        return _cut(self, tuple(edges))

    def outruns(self, edges: Floats) -> bool:
        """Whether a moving term is clearly too narrow for these steps."""
        return len(edges) > 1 and any(
            _errors(term, edges).sum() > 3 * _MOVING_ERROR
            for cases in self.moving
            for term in _bumps(cases, edges)
        )


def forcing(system: System, known: Mapping[str, float], unknown: Mapping[str, Floats]) -> Forcing:
    """The terms of a system's rates. `unknown` has CASES values of each parameter and covariate."""
    rates = system.rates
    rates += [tree for network in system.networks_in(*rates) for tree in network.inputs]

    def numbered(tree: Expression, case: int) -> Expression:
        values = {**known, **{name: x[case] for name, x in unknown.items()}}
        others = names(tree) - {TIME_NAME}
        return substitute(tree, {x: Number(float(values[x])) if x in values else _STAND_IN for x in others})

    fixed, moving = [], []
    for term in dict.fromkeys(term for rate in rates for term in _terms(rate)):
        if names(*filter(_is_curved, _terms(term))) & set(unknown):
            moving.append(tuple(dict.fromkeys(numbered(term, case) for case in range(CASES))))
        else:
            fixed.append(numbered(term, 0))
    return Forcing(tuple(dict.fromkeys(fixed)), tuple(dict.fromkeys(moving)))


def _terms(tree: Expression) -> list[Call]:
    """The parts that can be narrower than what they are made of, the inner ones first.

    Those are the curved functions of t, and the sums and products of several: two switches make a pulse.
    Each is followed by itself, so that a small pulse on a large trend counts.
    """
    if not isinstance(tree, Call) or TIME_NAME not in names(tree):
        return []
    parts = _added(tree) if tree.function in ("+", "-") else tree.arguments
    inner = [terms for part in parts if (terms := _terms(part))]
    found = [term for terms in inner for term in terms]
    return [*found, tree] if len(inner) > 1 or _is_curved(tree) else found


def _added(tree: Expression) -> list[Expression]:
    """The parts of a sum, however long. Anything else is its own one part."""
    if isinstance(tree, Call) and tree.function in ("+", "-"):
        return [part for argument in tree.arguments for part in _added(argument)]
    return [tree]


def _is_curved(part: Call) -> bool:
    if part.function == "/":
        return TIME_NAME in names(part.arguments[1])
    return part.function not in ("+", "-", "*", "negate")


@lru_cache(maxsize=32)
def _cut(terms: Forcing, given: tuple[float, ...]) -> Floats:
    edges = np.array(given)
    for term in terms.fixed:
        while (worst := _worst(term, edges, _FIXED_ERROR)).any():
            edges = _halved(edges, worst)
    for cases in terms.moving:
        bumps = _bumps(cases, edges)
        while (worst := np.any([_worst(term, edges, _MOVING_ERROR) for term in bumps], axis=0)).any():
            # Other values put the bump between these places, or as far again to either side.
            first, last, lengths = edges[:-1][worst][0], edges[1:][worst][-1], np.diff(edges)
            near = (edges[1:] > 2 * first - last) & (edges[:-1] < 2 * last - first)
            edges = _halved(edges, near & (lengths > 0.9 * lengths[worst].min()))
    return edges


def _bumps(cases: tuple[Expression, ...], edges: Floats) -> list[Expression]:
    """Those that turn back. A solver's own checks notice a term that only rises or only falls."""
    values = {term: _at(term, _probes(term, edges[0], edges[-1])) for term in cases}
    return [term for term, x in values.items() if x.size and np.abs(np.diff(x)).sum() > 1.001 * np.ptp(x)]


def _worst(term: Expression, edges: Floats, allowed: float) -> Mask:
    """Which steps to halve next: none, once all together follow the term."""
    errors = _errors(term, edges)
    return np.asarray((errors.sum() > allowed) & (errors > 0.1 * errors.max()))


def _halved(edges: Floats, chosen: Mask) -> Floats:
    too_short = np.diff(edges)[chosen].min() < _SHORTEST * (edges[-1] - edges[0])
    if too_short or len(edges) + chosen.sum() > MAX_STEPS:
        raise _too_fast(edges[:-1][chosen][0])
    return np.union1d(edges, _middles(edges)[chosen])


def _too_fast(time: float) -> InputError:
    return InputError(
        f"A term in t changes too fast near t = {time:.6g} for {MAX_STEPS:,} steps to follow it. Widen it, narrow "
        "the priors of its time and width, or give it as a covariate, at whose changes steps always end."
    )


def _errors(term: Expression, edges: Floats) -> Floats:
    """The share of the term's area that each step's parabola misses."""
    probes, lengths = _probes(term, edges[0], edges[-1]), np.diff(edges)
    if not probes.size:
        return np.zeros(len(lengths))
    mesh = np.union1d(probes, edges[:-1] + lengths * np.arange(4)[:, None] / 4)
    times, widths = _middles(mesh), np.diff(mesh)
    step = np.clip(np.searchsorted(edges, times) - 1, 0, len(lengths) - 1)
    u = (times - edges[step]) / lengths[step]
    ends, middles = _at(term, edges), _at(term, _middles(edges))
    parabola = (1 - 2 * u) * ((1 - u) * ends[step] - u * ends[step + 1]) + 4 * u * (1 - u) * middles[step]
    missed = np.nan_to_num(np.abs(_at(term, times) - parabola)) * widths
    return np.bincount(step, missed, len(lengths)) / _area(term, mesh)


@lru_cache(maxsize=256)
def _probes(term: Expression, start: float, end: float) -> Floats:
    """Times between which the term hides next to nothing.

    There are none for a term that is not finite throughout, such as log(t) from 0. What is made of it, such as
    exp(-log(t)**2), is a term too, and is followed in its place.
    """
    mesh, finest = np.linspace(start, end, 513), 8 * np.spacing(max(abs(start), abs(end)))
    while np.abs(_at(term, mesh)).max() < 1e200:
        low, high = enclosure(term, mesh[:-1], mesh[1:])
        with np.errstate(invalid="ignore", over="ignore"):
            doubt = np.nan_to_num((high - low) * np.diff(mesh), nan=np.inf, posinf=np.inf)
        chosen = (doubt > _HIDDEN * _area(term, mesh)) & (doubt >= 0.1 * doubt.max())
        if not chosen.any() or len(mesh) > 2 * MAX_STEPS:
            return mesh
        if np.diff(mesh)[chosen].min() < finest:
            if np.isinf(doubt.max()):
                break
            raise _too_fast(mesh[doubt.argmax()])
        mesh = np.union1d(mesh, _middles(mesh)[chosen])
    return np.empty(0)


def _area(term: Expression, mesh: Floats) -> float:
    """Between the term and its mean, and no less than what rounding could make of it."""
    times, widths = _middles(mesh), np.diff(mesh)
    values = np.nan_to_num(_at(term, times))
    rounding = 1e-9 * np.nan_to_num(sum(np.abs(_at(part, times)) for part in _added(term)))
    return float((np.abs(values - np.average(values, weights=widths)) + rounding) @ widths) + 1e-250


def _at(term: Expression, times: Floats) -> Floats:
    return np.broadcast_to(evaluate(term, {TIME_NAME: times}), times.shape)


def _middles(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2
