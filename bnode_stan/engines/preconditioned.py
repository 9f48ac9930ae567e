"""NUTS on a program that applies the dense part of the metric itself.

Stan's dense metric multiplies every coordinate several times a step and factorises at every draw, which costs
as much as a network's gradient. Here the program takes one vector, and only its dense coordinates are multiplied.
"""

from dataclasses import replace

import numpy as np

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.blocks import Declaration, StanBlocks
from bnode_stan.engines.metric import Metric
from bnode_stan.engines.protocol import Block, BlockDraws, StanProgram
from bnode_stan.engines.stanli import InProcess

_LEAST_SIZE = 100  # below this, building a program for each metric costs more than it saves
_DATA = [
    *(Declaration("int", name) for name in ("n_free", "n_blocks", "widest", "n_directions")),
    Declaration("int", "edges", ("n_blocks + 1",)),
    Declaration("matrix", "factors", ("edges[n_blocks + 1]", "widest")),
    Declaration("int", "order", ("n_free",)),
    Declaration("matrix", "directions", ("n_free", "n_directions")),
    Declaration("vector", "extra", ("n_directions",)),
]
_FUNNEL_DATA = [
    *(Declaration("int", name) for name in ("n_sizes", "n_spread")),
    Declaration("int", "funnel_sizes", ("n_sizes",)),
    Declaration("int", "funnel_places", ("n_spread",)),
    Declaration("vector", "funnel_centre", ("n_free",)),
    *(Declaration("matrix", name, ("n_spread", "n_spread")) for name in ("funnel_basis", "funnel_inverse")),
    Declaration("matrix", "funnel_slopes", ("n_spread", "n_sizes")),
]
_FUNNEL = [
    "vector[n_spread] log_spreads = funnel_slopes * (free - funnel_centre)[funnel_sizes];",
    "free[funnel_places] = funnel_centre[funnel_places]",
    "  + funnel_basis * (exp(log_spreads) .* (funnel_inverse * (free - funnel_centre)[funnel_places]));",
]


def _from_one_vector(blocks: StanBlocks, funnel: bool) -> StanBlocks:
    """The program, up to its model block, with every parameter read off the vector `standard`."""
    lines = [
        "vector[n_free] moved = standard;",
        "if (n_directions > 0) moved += directions * (extra .* (standard' * directions)');",
        "for (b in 1:n_blocks) moved[edges[b] + 1:edges[b + 1]] =",
        "  factors[edges[b] + 1:edges[b + 1], 1:edges[b + 1] - edges[b]] * moved[edges[b] + 1:edges[b + 1]];",
        "vector[n_free] free = moved[order];",
        *_FUNNEL * funnel,
    ]
    taken = "0"
    for item in blocks.parameters:
        count = " * ".join(map(str, item.shape)) or "1"
        part = f"free[{taken} + 1:{taken} + {count}]"
        value = {
            "real": f"free[{taken} + 1]",
            "row_vector": f"{part}'",
            "vector": part,
            "matrix": f"to_matrix({part}, {', '.join(map(str, item.shape))})",
        }[item.kind]
        if item.bounds:
            value = f"{'_'.join(item.bounds)}_bound_jacobian({value}, {', '.join(item.bounds.values())})"
        lines.append(f"{replace(item, lower=None, upper=None).type} {item.name} = {value};")
        taken += f" + {count}"
    standard = Declaration("vector", "standard", ("n_free",))
    moved = replace(blocks, parameters=[standard], transformed=lines + blocks.transformed, generated=[])
    return moved.extended(data=_DATA + _FUNNEL_DATA * funnel, model=["target += sum(log_spreads);"] * funnel)


def preconditioned(program: StanProgram, metric: Metric) -> StanProgram:
    """Its coordinates are the dense ones, block after block, and then the others."""
    factors = [factor for group in metric.dense for factor in group.factors]
    widest, sorting = max(map(len, factors)), _sorting(metric)
    added = {
        "n_free": len(sorting),
        "n_blocks": len(factors),
        "widest": widest,
        "edges": np.cumsum([0, *map(len, factors)]),
        "factors": np.vstack([np.pad(factor, ((0, 0), (0, widest - len(factor)))) for factor in factors]),
        "n_directions": len(metric.stretches),
        "directions": metric.directions.reshape(len(metric.stretches), len(sorting)).T[sorting],
        "extra": metric.stretches - 1,
        "order": np.argsort(sorting) + 1,
    }
    if funnel := metric.funnel:
        added |= {"n_sizes": len(funnel.sizes), "funnel_sizes": funnel.sizes + 1}
        added |= {"n_spread": len(funnel.places), "funnel_places": funnel.places + 1}
        added |= {
            f"funnel_{name}": getattr(funnel, name) for name in ("centre", "basis", "inverse", "slopes")
        }
    assert program.blocks is not None
    return StanProgram.of(_from_one_vector(program.blocks, bool(funnel)), {**program.data, **added})


def _sorting(metric: Metric) -> Integers:
    return np.append(metric.places, np.setdiff1d(np.arange(len(metric.variances)), metric.places))


class Preconditioned(InProcess):
    """The in-process engine for a program that carries its blocks."""

    _variant: tuple[Metric, InProcess] | None = None

    def nuts(self, block: Block) -> BlockDraws:
        metric, funnel = block.metric, block.metric.funnel
        if not funnel and (not metric.dense or len(metric.variances) < _LEAST_SIZE):
            return super().nuts(block)
        if self._variant is None or self._variant[0] is not metric:
            self._variant = metric, _Unconstrained(preconditioned(self.program, metric))
        sorting, straight = _sorting(metric), funnel.spread(block.starts, -1) if funnel else block.starts
        starts, diagonal = metric.standard(straight.T)[sorting].T, Metric(metric.variances[sorting])
        drawn = self._variant[1].nuts(replace(block, starts=starts, metric=diagonal))
        positions = metric.positions(drawn.positions[..., np.argsort(sorting)].mT).mT
        if funnel:
            drawn.statistics["lp"] = drawn.statistics["lp"] - funnel.log_jacobian(positions)
            positions = funnel.spread(positions)
        return BlockDraws(np.ascontiguousarray(positions), drawn.statistics)


class _Unconstrained(InProcess):
    @property
    def size(self) -> int:
        return int(self.program.data["n_free"])

    def positions(self, rows: Floats) -> Floats:
        return rows[..., : self.size].copy()
