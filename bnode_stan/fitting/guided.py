"""NUTS for an exact neural ODE, run on the program of `program.guides` and seen as if on the fit's own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.engines.stanli import InProcess
from bnode_stan.model.expressions import Name
from bnode_stan.model.system import scale
from bnode_stan.problem.dataset import Points
from bnode_stan.problem.problem import Problem
from bnode_stan.program.guides import guided_program
from bnode_stan.program.variables import coordinates


class Guide:
    """Moves positions between the two programs. The guided one has a residual for its last layer, then knots."""

    def __init__(self, problem: Problem, copy: Problem) -> None:
        network, of = copy.parts.whitened, copy.parts.symbols.of
        assert network is not None
        self.program = guided_program(problem, copy)
        self._problem, self._copy, self._engine = problem, copy, InProcess(copy.fit_program())
        self._layer = of("w", network.layer_names[-1])
        self._residual = coordinates(self._engine, {of("residual", network.name): True})
        self._knots = coordinates(self._engine, {"knots": True})

    def exact(self, positions: Floats) -> Floats:
        layer = self._engine.generate(positions, 1)[self._layer]
        moved = positions.copy()
        moved[..., self._residual] = np.swapaxes(layer, -1, -2).reshape(*positions.shape[:-1], -1)
        return moved[..., ~self._knots]

    def guided(self, positions: Floats) -> Floats:
        """With the knots on each position's own path."""
        moved = np.hstack([positions, self._knots_on_path(positions)])
        wanted = self._residual[~self._knots]
        for start, position in zip(moved, positions, strict=True):
            # The last layer is an affine function of its residual.
            probes = np.tile(start, (wanted.sum() + 1, 1))
            probes[:, self._residual] = np.eye(len(probes), wanted.sum())
            layers = self.exact(probes)[:, wanted]
            start[self._residual] = np.linalg.solve(
                (layers[:-1] - layers[-1]).T, position[wanted] - layers[-1]
            )
        return moved

    def _knots_on_path(self, positions: Floats) -> Floats:
        problem, knots = self._problem, self._copy.knots
        system, data = problem.system, problem.data
        unseen = {column: np.full((data.n_series, len(knots)), np.nan) for column in data.values}
        at_knots = replace(data, points=Points(pd.Index(knots), knots, {}), values=unseen, limits=unseen)
        solved = replace(system, reported={state: Name(state) for state in system.states})
        program = replace(problem, system=solved, data=at_knots).fit_program(generate=True)
        path = np.swapaxes(InProcess(program).generate(positions, 1)["states"], 1, 2)
        centre, spread = (
            np.array([problem.scales[scale(kind, x).text] for x in system.states])
            for kind in ("centre", "spread")
        )
        return np.asarray((path - centre) / spread).reshape(len(positions), -1)
