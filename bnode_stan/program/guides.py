"""A program for an exact neural ODE whose weights are sampled beside a slightly noisy copy of its path.

The copy's knots are extra parameters that depend on the weights and meet no data, so the weights keep the exact
posterior. Whitening the last layer on those knots straightens it.
"""

from dataclasses import dataclass, replace

import numpy as np

from bnode_stan.engines.protocol import StanProgram
from bnode_stan.model.expressions import ONE, Number, evaluate
from bnode_stan.model.process_noise import NOISE_STEP, STATE_NOISE
from bnode_stan.model.system import Noise
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.projection import whitened
from bnode_stan.problem.scales import noise_step
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.solvers import Solve
from bnode_stan.program.variants import field_values, grid_lines, grid_names, variant_text

_EXACT = "exact_"
_LEAST_TIMES = 16  # fewer leave the weights loose enough for plain NUTS
_DRIFT = 2.0  # of the copy over the whole span, in standard errors of a column's mean


@dataclass(frozen=True)
class _Beside(Solve):
    """Solves the segments, and then the exact path."""

    exact: Solve

    @property
    def slots(self) -> str:
        return f"{super().slots} + ({_EXACT}n_steps + 1) * n_series"

    def definition(self) -> list[str]:
        return [*super().definition(), "", *map(_renamed, self.exact.definition())]

    def call(self, prefix: str, start: str, noises: list[str], centred: bool = False) -> str:
        own = super().call(prefix, start, noises, centred)
        return own if prefix else f"append_col({own}, {_renamed(self.exact.call(_EXACT, 'initial', []))})"


def _renamed(text: str) -> str:
    return text.replace("solve(", "solve_exactly(")


def noisy_copy(problem: Problem) -> Problem | None:
    """The exact problem with a little noise on its states, if that lets a last layer be whitened."""
    system, data = problem.system, problem.data
    times = data.points.numbers
    if system.noise or system.flows or not system.networks:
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
    copy = whitened(copy, sketch)
    return copy if copy.parts.whitened else None


def guided_program(problem: Problem, copy: Problem) -> StanProgram:
    """The copy's program, with every observation read off the exact path."""
    exact, own, solve = problem.fit_program().data, copy.fit_program().data, problem.parts.solve
    code = variant_text(
        copy.parts,
        _Beside(**field_values(copy.parts.solve), exact=solve),
        {"data": grid_lines(problem.parts, _EXACT)},
    )
    grid = {_EXACT + name: exact[name] for name in grid_names(problem.parts)}
    return StanProgram(code, {**own, **grid, "slot": exact["slot"] + (own["n_steps"] + 1) * own["n_columns"]})
