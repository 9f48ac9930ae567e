"""A problem's states as cubic B-splines: the knots, the quadrature, and the data of the spline program."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.program.parts import Parts
from bnode_stan.program.variants.spline_blocks import spline_blocks

_DEGREE = 3
_GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


@dataclass(frozen=True)
class Splines:
    """Knots lie about `spacing` apart, on nodes of the solver's grid. Sites are the points of quadrature.

    `spreads` has the unit in which each state's misfit is measured: of its log, if it is `logged`.
    With a `fixed_start`, the initial states take the place of the first coefficients.
    """

    problem: Problem
    spacing: float
    spreads: Floats
    logged: frozenset[str]
    fixed_start: bool

    @cached_property
    def _gridded(self) -> Problem:
        return self.problem.stepped(method="rk4", step=self.spacing)

    @cached_property
    def nodes(self) -> Floats:
        return np.asarray(fit_program(self._gridded).data["clock"][:, 0])

    @cached_property
    def knots(self) -> Floats:
        """Repeated at the ends, and wherever a covariate changes, since the slope jumps there."""
        nodes, middles = self.nodes, (self.nodes[1:] + self.nodes[:-1]) / 2
        kinks = np.zeros(len(nodes), dtype=bool)
        for name in Parts.of(self._gridded).solve.covariates:
            kinks[1:-1] |= np.diff(self._covariate(name, middles)).any(axis=0)
        # A counted flow is integrated from node to node, and a narrow term in t needs the nodes that follow it.
        even = np.linspace(nodes[0], nodes[-1], round(np.ptp(nodes) / self.spacing) + 1)
        narrow = len(self.problem.forcing.cut(even)) > len(even)
        gap = 0 if narrow or self.problem.system.counted_flows else 0.95 * self.spacing
        knots = [nodes[0]] * (_DEGREE + 1)
        for node, kink in zip(nodes[1:-1], kinks[1:-1], strict=True):
            if kink or (node - knots[-1] >= gap and nodes[-1] - node >= gap / 2):
                knots += [node] * (_DEGREE if kink else 1)
        return np.array(knots + [nodes[-1]] * (_DEGREE + 1))

    @property
    def _count(self) -> int:
        return len(self.knots) - _DEGREE - 1

    def _covariate(self, name: str, times: Floats) -> Floats:
        data = self.problem.data
        return np.array([data.covariates[name].at(series, times) for series in range(data.n_series)])

    def _first_active(self, times: Floats) -> Integers:
        after: Integers = np.searchsorted(self.knots, times, side="right")
        return np.asarray(after.clip(_DEGREE + 1, self._count) - _DEGREE - 1)

    @cached_property
    def band(self) -> int:
        """How far apart two coefficients can be and still meet in one term of the density."""
        points = self.problem.data.points
        ends = self._first_active(points.numbers)
        reach = max(((ends - self._first_active(x)).max() for x in points.began.values()), default=0)
        return int(len(self.spreads) * (_DEGREE + 1 + reach) - 1)

    @property
    def units(self) -> Floats:
        """The usual size of a change in each coefficient."""
        return np.tile(self.spreads, self.problem.data.n_series * (self._count - self.fixed_start))

    def through(self, times: Floats, paths: Floats) -> Floats:
        """Coefficients that follow (states, series, times) paths roughly, with logs already taken."""
        centres = np.convolve(self.knots[1:-1], np.ones(_DEGREE) / _DEGREE, mode="valid")[self.fixed_start :]
        table = np.apply_along_axis(lambda path: np.interp(centres, times, path), -1, paths)
        return table.reshape(len(paths), -1).ravel(order="F")

    def paths(self, coefficients: Floats, times: Floats) -> Floats:
        """The rough inverse of `through`: with a fixed start, the first coefficients are taken from the second."""
        table = coefficients.reshape(self.problem.data.n_series, -1, len(self.spreads))
        whole = np.concatenate([table[:, : int(self.fixed_start)], table], axis=1)
        return np.asarray(BSpline(self.knots, whole.transpose(1, 2, 0), _DEGREE)(times)).transpose(1, 2, 0)

    def _design(self, times: Floats, derivative: int = 0) -> tuple[Floats, Integers]:
        """(4, series × times) values of the B-splines that are not zero there, and their columns in Stan."""
        active = self._first_active(times)[:, None] + np.arange(_DEGREE + 1)
        # Any four neighbours differ modulo four, so four sums of B-splines tell them all apart.
        sums = BSpline(self.knots, np.eye(4)[np.arange(self._count) % 4], _DEGREE)(times, nu=derivative)
        n_series = self.problem.data.n_series
        series = np.arange(n_series)[:, None, None]
        columns = series * self._count + active
        if self.fixed_start:
            columns = np.where(active == 0, series, columns + n_series - series - 1)
        return np.tile(np.take_along_axis(sums, active % 4, axis=1).T, n_series), columns.ravel() + 1

    def program(self, *, generate: bool = False) -> StanProgram:
        parts, n_series = Parts.of(self._gridded), self.problem.data.n_series
        breaks = np.unique(self.knots)
        widths = np.diff(breaks)
        sites = (breaks[:-1, None] + widths[:, None] * _GAUSS).ravel()
        piece = np.searchsorted(breaks, self.nodes)
        data: dict[str, Any] = {
            "n_nodes": n_series * len(self.nodes),
            "node_piece": (1 + (piece + len(widths) * np.arange(n_series)[:, None]) * (piece > 0)).ravel(),
            "n_pieces_between_knots": n_series * len(widths),
            "n_sites": n_series * len(sites),
            "site_slopes": self._design(sites, 1)[0],
            "site_weight": np.tile(np.repeat(widths / 2, 2), n_series),
            "site_time": np.tile(sites, n_series),
            "site_series": np.repeat(np.arange(n_series) + 1, len(sites)),
            "spline_spread": self.spreads,
            "n_coefficients": n_series * (self._count - self.fixed_start),
        }
        for name, times in (("node", self.nodes), ("site", sites)):
            data[f"{name}_basis"], data[f"{name}_active"] = self._design(times)
        for name in parts.solve.covariates:
            data[parts.symbols.of("sites", name)] = self._covariate(name, sites).ravel()
        shared = fit_program(self._gridded, generate=generate).data
        return StanProgram.of(spline_blocks(parts, self.logged, self.fixed_start), {**shared, **data})
