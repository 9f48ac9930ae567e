"""NUTS on a program that applies the dense part of the metric itself.

Stan's dense metric multiplies every coordinate several times a step and factorises at every draw, which costs
as much as a network's gradient. Here the program takes one vector, and only its dense coordinates are multiplied.
"""

import re
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from bnode_stan.arrays import Floats
from bnode_stan.engines.in_process import InProcess
from bnode_stan.engines.seam import Block, BlockDraws, StanProgram

_LEAST_SIZE = 100  # below this, building a program for each metric costs more than it saves
_DECLARATION = re.compile(r"(real|row_vector|vector|matrix)(?:<(.*)>)?(?:\[(.*)\])?\s+(\w+)", re.DOTALL)
_BOUNDS = re.compile(r"(?:lower=(.*?))?(?:,?\s*upper=(.*))?", re.DOTALL)


def preconditioned_text(code: str) -> str:
    """A fit's program, up to its model block, whose parameters are read off the vector `standard`."""
    code = re.sub(r"//.*", "", code.split("\ngenerated quantities {")[0])
    head, rest = code.split("\n}\nparameters {")
    declarations, rest = rest.split("\n}\n", 1)
    lines = [
        "vector[n_free] free = append_row(dense_factor * standard[1:n_dense], standard[n_dense + 1:])[order];"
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
    data = "int n_free; int n_dense; matrix[n_dense, n_dense] dense_factor; array[n_free] int order;"
    return "\n".join([head, data, "}", "parameters { vector[n_free] standard; }", opening, *lines, rest])


class Preconditioned(InProcess):
    """The in-process engine for a program from `fit_text`."""

    _variant: InProcess | None = None

    def nuts(self, block: Block) -> BlockDraws:
        inverse = block.inverse_metric
        if inverse.ndim == 1 or len(inverse) < _LEAST_SIZE:
            return super().nuts(block)
        dense = np.count_nonzero(inverse, axis=1) > 1
        factor, count = np.linalg.cholesky(inverse[np.ix_(dense, dense)]), int(dense.sum())
        sorting = np.argsort(~dense, kind="stable")
        order = np.argsort(sorting)
        if self._variant is None or not np.array_equal(self._variant.program.data["dense_factor"], factor):
            added = {"n_free": len(order), "n_dense": count, "dense_factor": factor, "order": order + 1}
            code = preconditioned_text(self.program.code)
            self._variant = _Unconstrained(StanProgram(code, {**self.program.data, **added}))
        starts = block.starts[:, sorting]
        starts[:, :count] = solve_triangular(factor, starts[:, :count].T, lower=True).T
        variances = np.where(dense, 1.0, np.diag(inverse))[sorting]
        drawn = self._variant.nuts(replace(block, starts=starts, inverse_metric=variances))
        drawn.positions[..., :count] = drawn.positions[..., :count] @ factor.T
        return BlockDraws(drawn.positions[..., order], drawn.statistics)


class _Unconstrained(InProcess):
    @property
    def size(self) -> int:
        return int(self.program.data["n_free"])

    def positions(self, rows: Floats) -> Floats:
        return rows[..., : self.size].copy()
