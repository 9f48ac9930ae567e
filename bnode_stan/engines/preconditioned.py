"""NUTS on a program that applies the dense part of the metric itself.

Stan's dense metric multiplies every coordinate several times a step and factorises at every draw, which costs
as much as a network's gradient. Here the program takes one vector, and only its dense coordinates are multiplied.
"""

import re
from dataclasses import replace

import numpy as np

from bnode_stan.arrays import Floats, Integers
from bnode_stan.engines.metric import Metric
from bnode_stan.engines.protocol import Block, BlockDraws, StanProgram
from bnode_stan.engines.stanli import InProcess

_LEAST_SIZE = 100  # below this, building a program for each metric costs more than it saves
_DATA = """int n_free; int n_blocks; int widest; array[n_blocks + 1] int edges;
matrix[edges[n_blocks + 1], widest] factors; array[n_free] int order;
int n_directions; matrix[n_free, n_directions] directions; vector[n_directions] extra;"""
_DECLARATION = re.compile(r"(real|row_vector|vector|matrix)(?:<(.*)>)?(?:\[(.*)\])?\s+(\w+)", re.DOTALL)
_BOUNDS = re.compile(r"(?:lower=(.*?))?(?:,?\s*upper=(.*))?", re.DOTALL)


def _text(code: str) -> str:
    """A fit's program, up to its model block, whose parameters are read off the vector `standard`."""
    code = re.sub(r"//.*", "", code.split("\ngenerated quantities {")[0])
    head, rest = code.split("\n}\nparameters {")
    declarations, rest = rest.split("\n}\n", 1)
    lines = [
        "vector[n_free] moved = standard;",
        "if (n_directions > 0) moved += directions * (extra .* (standard' * directions)');",
        "for (b in 1:n_blocks) moved[edges[b] + 1:edges[b + 1]] =",
        "  factors[edges[b] + 1:edges[b + 1], 1:edges[b + 1] - edges[b]] * moved[edges[b] + 1:edges[b + 1]];",
        "vector[n_free] free = moved[order];",
    ]
    taken = "0"
    for declaration in declarations.split(";")[:-1]:
        found = _DECLARATION.fullmatch(declaration.strip())
        assert found, declaration
        kind, bounds, shape, name = found.groups()
        count = shape.replace(",", " *") if shape else "1"
        part = f"free[{taken} + 1:{taken} + {count}]"
        value = {
            "real": f"free[{taken} + 1]",
            "row_vector": f"{part}'",
            "vector": part,
            "matrix": f"to_matrix({part}, {shape})",
        }[kind]
        if bounds and (sides := _BOUNDS.fullmatch(bounds)):
            given = {
                side: text for side, text in zip(("lower", "upper"), sides.groups(), strict=True) if text
            }
            value = f"{'_'.join(given)}_bound_jacobian({value}, {', '.join(given.values())})"
        lines.append(f"{kind}{f'[{shape}]' if shape else ''} {name} = {value};")
        taken += f" + {count}"
    opening = "transformed parameters {"
    rest = rest.removeprefix(opening) if rest.startswith(opening) else f"}}\n{rest}"
    return "\n".join([head, _DATA, "}", "parameters { vector[n_free] standard; }", opening, *lines, rest])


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
    return StanProgram(_text(program.code), {**program.data, **added})


def _sorting(metric: Metric) -> Integers:
    return np.append(metric.places, np.setdiff1d(np.arange(len(metric.variances)), metric.places))


class Preconditioned(InProcess):
    """The in-process engine for a program from `fit_text`."""

    _variant: tuple[Metric, InProcess] | None = None

    def nuts(self, block: Block) -> BlockDraws:
        metric = block.metric
        if not metric.dense or len(metric.variances) < _LEAST_SIZE:
            return super().nuts(block)
        if self._variant is None or self._variant[0] is not metric:
            self._variant = metric, _Unconstrained(preconditioned(self.program, metric))
        sorting = _sorting(metric)
        starts, diagonal = metric.standard(block.starts.T)[sorting].T, Metric(metric.variances[sorting])
        drawn = self._variant[1].nuts(replace(block, starts=starts, metric=diagonal))
        positions = metric.positions(drawn.positions[..., np.argsort(sorting)].mT).mT
        return BlockDraws(np.ascontiguousarray(positions), drawn.statistics)


class _Unconstrained(InProcess):
    @property
    def size(self) -> int:
        return int(self.program.data["n_free"])

    def positions(self, rows: Floats) -> Floats:
        return rows[..., : self.size].copy()
