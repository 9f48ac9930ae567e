"""How long each sampler runs: until its draws pass, or until its budget is spent."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.draws.diagnostics import LEAST_ESS, Diagnostics, judge
from bnode_stan.fitting.methods.base import Sampling
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.optimise import Optima
from bnode_stan.samplers.runner import Run

Output = TypeVar("Output")

_MOST_DRAWS = 100_000
_MOST_VALUES = 400_000_000  # over all draws, which is 3.2 GB
_LEAST_GROWTH = 1.1


def diagnosed(drawn: Draws, watched: dict[str, Floats] | None, notes: tuple[str, ...] = ()) -> Diagnostics:
    """From the (chains, draws) quantities that are watched, or from none for an optimum."""
    if drawn.approximate:
        notes += ("These draws are approximate: their bias does not shrink with more of them.",)
    if drawn.tempering:
        notes += drawn.tempering.notes()
    if watched is not None and drawn.failures and "tree_depth" not in drawn.statistics:
        notes += (f"{drawn.failures:,} proposals were rejected for a failed solve or a density of zero.",)
    counts = drawn.evaluations, drawn.failures
    if watched is None:
        return Diagnostics(math.nan, "", math.nan, "", 1, 1, *counts, drawn.problems, notes)
    found = judge(watched, evaluations=counts[0], failures=counts[1], problems=drawn.problems, notes=notes)
    return replace(found, divergences=drawn.divergences, moved_chains=drawn.moved_chains)


def sample_enough(
    run: Run | Optima,
    sampling: Sampling,
    examine: Callable[[Draws], tuple[Output, Diagnostics]],
    values: int = 1,
) -> tuple[Draws, Output, Diagnostics]:
    """Ask for more draws until `examine` passes them. `values` is about how many numbers are kept of each draw."""
    room = min(_MOST_DRAWS, _MOST_VALUES / values)
    plan = sampling.plan
    count = plan.draws or max(math.ceil(sampling.first_draws / plan.chains), 50)
    while True:
        drawn = run.draws(count)
        output, diagnostics = examine(drawn)
        if sampling.one_point or (diagnostics.converged and diagnostics.ess >= sampling.ess):
            return drawn, output, diagnostics
        # Aim a little past the length that the ESS asks for, but at most double, and keep within the budget.
        reached = np.nan_to_num(min(diagnostics.ess / sampling.ess, diagnostics.tail_ess / LEAST_ESS))
        wanted = float(np.clip(1.2 / max(reached, 0.1), 1.4, 2))
        affordable = (plan.budget or sampling.budget) / drawn.evaluations
        growth = min(wanted, affordable, room / (count * plan.chains))
        if plan.draws or growth < _LEAST_GROWTH:
            break
        count = 50 * math.ceil(count * growth / 50)
    if diagnostics.converged:
        rough = f"At an ESS below {sampling.ess:,}, the weights of separate modes may be off by over 0.05."
        diagnostics = replace(diagnostics, notes=(*diagnostics.notes, rough))
    elif not plan.draws and affordable >= _LEAST_GROWTH:
        full = f"Sampling stopped at {count * plan.chains:,} draws, the most that are kept. Raise --thin."
        diagnostics = replace(diagnostics, problems=(*diagnostics.problems, full))
    elif not plan.draws:
        spent = f"Sampling stopped at its budget, after {drawn.evaluations:,} evaluations of the density."
        diagnostics = replace(diagnostics, problems=(*diagnostics.problems, spent))
    return drawn, output, diagnostics
