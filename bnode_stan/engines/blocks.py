"""A Stan program as typed blocks. Programs are built and changed in this form, and become text only at the end."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

_WIDTH = 110


@dataclass(frozen=True)
class Declaration:
    """A variable of the data or of the parameters. An int or a real that has a shape is an array of them.

    Sizes and bounds are numbers or Stan text. The note becomes a comment.
    """

    kind: Literal["int", "real", "vector", "row_vector", "matrix"]
    name: str
    shape: tuple[int | str, ...] = ()
    lower: int | str | None = None
    upper: int | str | None = None
    note: str = ""
    array: tuple[int | str, ...] = ()  # the sizes of an array of these

    def within(self, sizes: tuple[int | str, ...]) -> "Declaration":
        """An array of this variable."""
        if self.kind in ("int", "real"):
            return replace(self, shape=(*sizes, *self.shape))
        return replace(self, array=(*sizes, *self.array))

    @property
    def bounds(self) -> dict[str, str]:
        sides = {"lower": self.lower, "upper": self.upper}
        return {side: str(bound) for side, bound in sides.items() if bound is not None}

    @property
    def type(self) -> str:
        bounds = ", ".join(f"{side}={bound}" for side, bound in self.bounds.items())
        kind, sizes = self.kind + f"<{bounds}>" * bool(bounds), ", ".join(map(str, self.shape))
        if not sizes:
            return kind
        outer = f"array[{', '.join(map(str, self.array))}] " * bool(self.array)
        return f"array[{sizes}] {kind}" if self.kind in ("int", "real") else f"{outer}{kind}[{sizes}]"

    @property
    def argument(self) -> str:
        """The same variable as a function's argument, which has no sizes or bounds."""
        is_array = self.shape and self.kind in ("int", "real")
        array = f"array[{',' * (len(self.shape) - 1)}] " if is_array else ""
        return f"data {array}{self.kind} {self.name}"

    def __str__(self) -> str:
        return f"{self.type} {self.name};" + f"  // {self.note}" * bool(self.note)


@dataclass(frozen=True)
class StanBlocks:
    """`transformed` is the transformed parameters, and `prepared` the transformed data. An empty block is left out."""

    heading: str = ""
    functions: list[str] = field(default_factory=list)
    data: list[Declaration] = field(default_factory=list)
    parameters: list[Declaration] = field(default_factory=list)
    transformed: list[str] = field(default_factory=list)
    model: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)
    prepared: list[str] = field(default_factory=list)

    def extended(self, **additions: Any) -> "StanBlocks":
        """A copy with more at the end of the named blocks."""
        return replace(self, **{block: getattr(self, block) + more for block, more in additions.items()})

    def text(self) -> str:
        bodies = {
            "functions": self.functions,
            "data": list(map(str, self.data)),
            "transformed data": self.prepared,
            "parameters": list(map(str, self.parameters)),
            "transformed parameters": self.transformed,
            "model": self.model,
            "generated quantities": self.generated,
        }
        lines = [f"// {line}" for line in self.heading.splitlines()]
        lines += [line for name, body in bodies.items() if body for line in braced(name, body)]
        return "\n".join(map(_wrapped, lines)) + "\n"


def braced(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{".strip(), *(f"  {line}" if line else "" for line in body), "}"]


def _wrapped(line: str) -> str:
    if len(line) <= _WIDTH or "//" in line:
        return line
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.fill(
        line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
