"""The path of a system with noise on its states, whose segments are all solved at once from sampled knots."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import evaluate
from bnode_stan.model.system import PACE, scale
from bnode_stan.problem.parameterisation import Segments
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.paths.exact import FUTURE, ExactPath, Solved
from bnode_stan.program.paths.whitening import last_layer


@dataclass(frozen=True)
class SegmentsPath(ExactPath):
    form: Segments

    in_segments = True

    def data(self, fitting: bool) -> list[Declaration]:
        states = (len(self.system.states),)
        unit = Declaration("vector", "state_unit", states, lower=0, note="process noise is measured in these")
        knots = [
            Declaration("vector", "state_centre", states),
            Declaration("vector", "state_spread", states, lower=0),
            Declaration("int", "start_index", ("n_columns",), note="among the initial states and the knots"),
            Declaration("int", "end_slot", ("n_columns",)),
        ]
        basis = [
            Declaration("int", "n_basis", lower=1),
            Declaration(
                "matrix", "basis", ("n_columns", "n_basis"), note="on which the last layer is whitened"
            ),
        ]
        return [unit, *knots * fitting, *basis * (self.form.basis is not None)]

    def values(self, problem: Problem) -> dict[str, Any]:
        states, scales, basis = self.system.states, problem.scales, self.form.basis
        return {
            "state_unit": [float(evaluate(scale("rate", state) / PACE, scales)) for state in states],
            **{
                f"state_{kind}": [scales[scale(kind, x).text] for x in states]
                for kind in ("centre", "spread")
            },
            **({} if basis is None else {"n_basis": basis.shape[1], "basis": basis}),
        }

    def parameters(self) -> list[Declaration]:
        weights, of = {item.name: item for item in super().parameters()}, self.symbols.of
        if network := self.form.whitened:
            last = of("w", network.layer_names[-1])
            weights[last] = replace(
                weights[last], name=of("residual", network.name), note="sets the last layer"
            )
        shape = len(self.system.states), "n_columns"
        return [
            *weights.values(),
            Declaration("matrix", "knots", shape, note="scaled states after each segment"),
        ]

    def guess(self, problem: Problem, sketch: Sketch) -> dict[str, Any]:
        data, times = problem.data, problem.knots
        knots = np.zeros((len(self.system.states), data.n_series * len(times)))
        for row, state in zip(knots, self.system.states, strict=True):
            if state in sketch.observed:
                centre, spread = (problem.scales[scale(kind, state).text] for kind in ("centre", "spread"))
                seen = np.ravel([np.interp(times, data.points.numbers, x) for x in sketch.observed[state]])
                row[:] = (seen - centre) / spread
        return {"knots": knots}

    def series_of(self, problem: Problem) -> dict[str, Any]:
        return {"knots": np.arange(problem.data.n_series).repeat(len(problem.knots))}

    def _ends(self) -> list[str]:
        """Declare where each segment starts and finishes, and the sd of the noise."""
        n = len(self.system.states)
        return [
            *self.initial(),
            f"matrix[{n}, n_columns] finish = rep_matrix(state_centre, n_columns)"
            " + rep_matrix(state_spread, n_columns) .* knots;",
            f"matrix[{n}, n_columns] start = append_col(initial, finish)[:, start_index];",
            f"vector[{n}] kick_sd = {self.noise_size(self.system.states[0])} * state_unit;  // per root time",
        ]

    def transformed(self) -> list[str]:
        if not (network := self.form.whitened):
            return []
        units, columns = network.shapes[-1]
        whitening = last_layer(self.symbols, network, self.form.basis is not None)
        return [
            f"matrix[{units}, {columns}] {self.symbols.of('w', network.layer_names[-1])};",
            "real log_jacobian = 0;",
            "// Given the knots, the last layer is nearly a linear regression. Sampling its residual is exact.",
            *braced("", [*self.layers(network.name), *self._ends(), *whitening]),
        ]

    def priors(self) -> list[str]:
        return ["target += jacobians * log_jacobian;"] * bool(self.form.whitened)

    def path(self, solved: Solved, slots: str) -> list[str]:
        whole = f"append_col({solved('start', ['rep_matrix(0, 1, n_columns)'] * len(self.noisy))}, finish)"
        return [*self.layers(), *self._ends(), f"matrix[{self.rows}, {slots} + n_columns] path = {whole};"]

    def path_priors(self) -> list[str]:
        return [
            "target += normal_lpdf(to_vector(finish - path[:, end_slot]) | 0,"
            " to_vector(kick_sd * sqrt(clock[n_steps + 1] - clock[1])));",
            "target += n_columns * sum(log(state_spread));",
        ]

    def future_noise(self, row: int, normals: str, before: str, fresh: str) -> str:
        sd = f"{self.noise_size(self.noisy[row - 1])} * state_unit[{row}] * sqrt({FUTURE}span)"
        return f"rep_matrix({sd}, n_series) .* {normals}"

    def after_step(self, at: str, step: str) -> list[str]:
        of = self.symbols.of
        kicks = [f"{of('now', state)} += {of('noise', state)}[{at}];" for state in self.system.states]
        return braced(f"if (event[{step}] > 0)", kicks)
