"""Programs that each solve and score some of the segments, or series, and whose densities average to the fit's."""

from typing import Any

import numpy as np

from bnode_stan.arrays import Integers
from bnode_stan.engines.blocks import Declaration
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import SLOTS, fit_blocks, fit_program
from bnode_stan.program.parts import Parts

_BATCH = "batch_"
# Below these, a batch costs little less than the whole, since columns advance together.
_USUAL_SEGMENTS, _USUAL_SERIES = 128, 16


def minibatches(problem: Problem, size: int | None) -> list[StanProgram]:
    """Batches of about `size` columns. There are none with centred noise or groups, or if one would hold all."""
    whole, parts = fit_program(problem), Parts.of(problem)
    columns, segments = int(whole.data["n_columns"]), parts.path.in_segments
    count = -(-columns // (size or (_USUAL_SEGMENTS if segments else _USUAL_SERIES)))
    if count == 1 or parts.path.reads_states or problem.system.has_groups:
        return []

    def solved(start: str, noises: list[str]) -> str:
        """The chosen columns are solved. The others get values that add nothing to the density."""
        own = noises if segments else [f"{noise}[:, chosen]" for noise in noises]
        path = parts.solve.call(_BATCH, f"{start}[:, chosen]", own)
        return f"append_col({path}, finish)[:, from_batch]" if segments else f"{path}[:, from_batch]"

    data = [
        *parts.solve.grid(_BATCH),
        Declaration("int", "chosen", (f"{_BATCH}n_columns",)),
        Declaration("int", "from_batch", (SLOTS,)),
        Declaration("int", "n_batches", lower=1),
    ]
    # The fit's own term counts each chosen segment's noise once.
    rest = (
        "target += -0.5 * (n_batches - 1) * dot_self(to_vector((finish - path[:, end_slot])"
        " ./ (kick_sd * sqrt(clock[n_steps + 1] - clock[1]))));"
    )
    blocks = fit_blocks(parts, solved, data=data, model=[rest] * segments)
    # Each batch is spread over the whole span, so that their gradients differ little.
    chosen = [np.arange(first, columns, count) for first in range(count)]
    return [StanProgram.of(blocks, _data(parts, dict(whole.data), each, count)) for each in chosen]


def _data(parts: Parts, data: dict[str, Any], chosen: Integers, count: int) -> dict[str, Any]:
    columns, length = data["n_columns"], data["n_steps"] + 1
    place = np.full(columns, -1)
    place[chosen] = np.arange(len(chosen))
    batch = {item.name: data[item.name] for item in parts.solve.grid("")}
    batch |= {name: x[:, chosen] for name, x in batch.items() if np.ndim(x) == 2 and name != "pieces"}
    batch |= {"n_columns": len(chosen), "column_series": data["column_series"][chosen]}
    if "pieces" in batch:
        pieces = [(int(place[c - 1]) + 1, k, n) for c, k, n in batch["pieces"] if place[c - 1] >= 0]
        batch |= {"pieces": pieces, "n_pieces": len(pieces)}

    solved = np.maximum(place, 0)[:, None] * length + np.arange(length)
    if parts.path.in_segments:  # a segment that is left out ends on its knot
        solved = np.where(place[:, None] >= 0, solved, len(chosen) * length + np.arange(columns)[:, None])
    slot = data["slot"] - 1
    scored = place[np.where(slot < columns * length, slot // length, slot - columns * length)] >= 0
    for number, points, values, _ in (group for column in parts.columns for group in column.groups()):
        kept = scored[data[points] - 1]
        data |= {number: int(kept.sum()), points: data[points][kept], values: data[values][kept]}
    data |= {"chosen": chosen + 1, "from_batch": solved.ravel() + 1, "n_batches": count}
    return data | {"power": count * data["power"]} | {_BATCH + name: x for name, x in batch.items()}
