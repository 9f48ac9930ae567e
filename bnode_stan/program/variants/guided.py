"""A program for an exact neural ODE whose weights are sampled beside a slightly noisy copy of its path.

The copy's knots are extra parameters that depend on the weights and meet no data, so the weights keep the exact
posterior. Whitening the last layer on those knots straightens it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.model.expressions import ONE, Name, Number, evaluate
from bnode_stan.model.process_noise import NOISE_STEP, STATE_NOISE
from bnode_stan.model.system import Noise, scale
from bnode_stan.problem.choose_parameterisation import parameterised
from bnode_stan.problem.dataset import Points
from bnode_stan.problem.parameterisation import Segments
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.scales import noise_step
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.fit import SLOTS, fit_blocks, fit_program
from bnode_stan.program.parts import Parts
from bnode_stan.program.variables import ParameterLayout

_EXACT = "exact_"
_LEAST_TIMES = 16  # fewer leave the weights loose enough for plain NUTS
_DRIFT = 2.0  # of the copy over the whole span, in standard errors of a column's mean


def noisy_copy(problem: Problem) -> Problem | None:
    """The exact problem with a little noise on its states, if that lets a last layer be whitened."""
    system, data = problem.system, problem.data
    times = data.points.numbers
    if system.noise or system.flows or system.has_groups or not system.networks:
        return None
    if problem.stepping.method != "rk4" or len(times) < _LEAST_TIMES:
        return None
    sketch = Sketch(system, data)
    with np.errstate(all="ignore"):
        roughness = [np.nanstd(data.values[name] - x) / x.std() for name, x in sketch.columns.items()]
    wanted = _DRIFT * np.fmin.reduce(roughness) / np.sqrt(len(times) * (times[-1] - data.start))
    usual = float(evaluate(STATE_NOISE, problem.scales))
    size = Number(float(np.clip(np.nan_to_num(wanted), usual / 50, usual)))
    noisy = replace(system, noise=Noise(dict.fromkeys(system.states, size), ONE, None))
    copy = replace(problem, system=noisy, scales=problem.scales | {NOISE_STEP.text: noise_step(noisy, data)})
    copy = parameterised(copy, sketch)
    return copy if isinstance(copy.parameterisation, Segments) and copy.parameterisation.whitened else None


def guided_program(problem: Problem, copy: Problem) -> StanProgram:
    """The copy's program, which solves its segments and then the exact path, and reads observations off that."""
    parts, exactly = Parts.of(copy), replace(Parts.of(problem).solve, name="solve_exactly")

    def solved(start: str, noises: list[str]) -> str:
        return f"append_col({parts.solve.call('', start, noises)}, {exactly.call(_EXACT, 'initial', [])})"

    slots = f"{SLOTS} + ({_EXACT}n_steps + 1) * n_series"
    blocks = fit_blocks(
        parts, solved, slots, functions=["", *exactly.definition()], data=exactly.grid(_EXACT)
    )
    exact, own = fit_program(problem).data, fit_program(copy).data
    values = {**own, **{_EXACT + name: value for name, value in exact.items()}}
    return StanProgram.of(blocks, values | {"slot": exact["slot"] + (own["n_steps"] + 1) * own["n_columns"]})


class Guide:
    """Moves positions between the two programs. The guided one has a residual for its last layer, then knots."""

    def __init__(self, problem: Problem, copy: Problem) -> None:
        assert isinstance(copy.parameterisation, Segments)
        network, layout = copy.parameterisation.whitened, ParameterLayout(copy)
        assert network is not None
        self.program = guided_program(problem, copy)
        self._problem, self._copy, self._engine = problem, copy, InProcess(fit_program(copy))
        self._layer = layout.stan_names[network.layer_names[-1]]
        self._residual = layout.labels({layout.symbols.of("residual", network.name): True})
        self._knots = layout.labels({"knots": True})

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
        program = fit_program(replace(problem, system=solved, data=at_knots), generate=True)
        path = np.swapaxes(InProcess(program).generate(positions, 1)["states"], 1, 2)
        centre, spread = (
            np.array([problem.scales[scale(kind, x).text] for x in system.states])
            for kind in ("centre", "spread")
        )
        return np.asarray((path - centre) / spread).reshape(len(positions), -1)
