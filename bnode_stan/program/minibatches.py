"""Programs that each solve and score some of the segments, or series, and whose densities average to the fit's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnode_stan.arrays import Integers
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.problem.problem import Problem
from bnode_stan.program.solvers import Solve
from bnode_stan.program.variants import field_values, grid_lines, grid_names, variant_text

_BATCH = "batch_"
# Below these, a batch costs little less than the whole, since columns advance together.
_USUAL_SEGMENTS, _USUAL_SERIES = 128, 16


@dataclass(frozen=True)
class _Batched(Solve):
    """Solves the chosen columns. The others get values that add nothing to the density."""

    def call(self, prefix: str, start: str, noises: list[str], centred: bool = False) -> str:
        if prefix:
            return super().call(prefix, start, noises, centred)
        if not self.system.segmented:
            chosen = [f"{noise}[:, chosen]" for noise in noises]
            return f"{super().call(_BATCH, f'{start}[:, chosen]', chosen)}[:, from_batch]"
        return f"append_col({super().call(_BATCH, f'{start}[:, chosen]', noises)}, finish)[:, from_batch]"


def minibatches(problem: Problem, size: int | None) -> list[StanProgram]:
    """Batches of about `size` columns. Empty if one would hold them all, or if the noise is centred."""
    whole, parts, segmented = problem.fit_program(), problem.parts, problem.system.segmented
    columns = int(whole.data["n_columns"])
    count = -(-columns // (size or (_USUAL_SEGMENTS if segmented else _USUAL_SERIES)))
    if count == 1 or problem.centring.flows:
        return []
    data = [
        *grid_lines(parts, _BATCH),
        f"array[{_BATCH}n_columns] int chosen;",
        "array[(n_steps + 1) * n_columns] int from_batch;",
        "int<lower=1> n_batches;",
    ]
    # The fit's own term counts each chosen segment's noise once.
    rest = (
        "target += -0.5 * (n_batches - 1) * dot_self(to_vector((finish - path[:, end_slot])"
        " ./ (kick_sd * sqrt(clock[n_steps + 1] - clock[1]))));"
    )
    code = variant_text(
        parts, _Batched(**field_values(parts.solve)), {"data": data, "model": [rest] * segmented}
    )
    # Each batch is spread over the whole span, so that their gradients differ little.
    return [
        StanProgram(code, _data(problem, dict(whole.data), np.arange(first, columns, count), count))
        for first in range(count)
    ]


def _data(problem: Problem, data: dict[str, Any], chosen: Integers, count: int) -> dict[str, Any]:
    of, columns, length = problem.parts.symbols.of, data["n_columns"], data["n_steps"] + 1
    place = np.full(columns, -1)
    place[chosen] = np.arange(len(chosen))
    batch = {name: data[name] for name in grid_names(problem.parts)}
    batch |= {name: x[:, chosen] for name, x in batch.items() if np.ndim(x) == 2 and name != "pieces"}
    batch |= {"n_columns": len(chosen), "column_series": data["column_series"][chosen]}
    if "pieces" in batch:
        pieces = [(int(place[c - 1]) + 1, k, n) for c, k, n in batch["pieces"] if place[c - 1] >= 0]
        batch |= {"pieces": pieces, "n_pieces": len(pieces)}

    solved = np.maximum(place, 0)[:, None] * length + np.arange(length)
    if problem.system.segmented:  # a segment that is left out ends on its knot
        solved = np.where(place[:, None] >= 0, solved, len(chosen) * length + np.arange(columns)[:, None])
    slot = data["slot"] - 1
    scored = place[np.where(slot < columns * length, slot // length, slot - columns * length)] >= 0
    for column in problem.system.observations:
        for number, points, values in (("nseen", "seen", "y"), ("nbelow", "below", "limit")):
            if of(number, column) in data:
                kept = scored[data[of(points, column)] - 1]
                data[of(number, column)] = int(kept.sum())
                data |= {of(name, column): data[of(name, column)][kept] for name in (points, values)}
    data |= {"chosen": chosen + 1, "from_batch": solved.ravel() + 1, "n_batches": count}
    return data | {"power": count * data["power"]} | {_BATCH + name: x for name, x in batch.items()}
