"""Programs that differ from a fit's in how the path is found, and share its priors and likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from bnode_stan.program.fit import fit_text
from bnode_stan.program.parts import Parts
from bnode_stan.program.solvers import Solve


@dataclass(frozen=True)
class _Resolved(Parts):
    replacement: Solve | None = None

    @cached_property
    def solve(self) -> Solve:
        assert self.replacement is not None
        return self.replacement


def field_values(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def grid_names(parts: Parts) -> list[str]:
    """The data that `solve` reads."""
    names = ["n_steps", "n_columns", "clock", "column_series"] + ["event"] * bool(parts.system.noise)
    names += [parts.symbols.of("steps", name) for name in parts.system.covariates]
    return names + ["n_pieces", "pieces"] * (parts.method != "rk4")


def grid_lines(parts: Parts, prefix: str) -> list[str]:
    """Their declarations, for another grid."""
    wanted = [prefix + name for name in grid_names(parts)]
    return [line for line in parts.grid_data(prefix) if line.split(";")[0].split()[-1] in wanted]


def variant_text(parts: Parts, solve: Solve, additions: Mapping[str, list[str]]) -> str:
    """The fit's text with another `solve`, and with lines added at the end of the named blocks."""
    code = fit_text(_Resolved(**field_values(parts), replacement=solve))
    for block, lines in additions.items():
        end = code.index("\n}\n", code.index(f"\n{block} {{"))
        code = code[:end] + "".join(f"\n  {line}" for line in lines) + code[end:]
    return code
