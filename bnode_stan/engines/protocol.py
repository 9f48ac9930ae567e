"""What every engine takes and gives."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.blocks import StanBlocks
from bnode_stan.engines.metric import Metric
from bnode_stan.errors import InputError

SAMPLER_STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


NOT_BUILT = "Stan refused the program or its data. Mend what it names"
NOT_SAMPLED = (
    "Stan's sampler could not go on. The usual cause is a parameter that neither its prior nor the data hold in, "
    "so tighten any flat or very wide prior. Stan said"
)


@contextmanager
def explained(advice: str) -> Iterator[None]:
    """Turn an engine's own error into one that says what to do, followed by the engine's words."""
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{advice}:\n{str(error).strip()[:2000]}") from error


@dataclass(frozen=True)
class StanProgram:
    """Stan text and the data for it. A program that we generated also carries the blocks of its text."""

    code: str
    data: Mapping[str, Any]
    blocks: StanBlocks | None = None

    @classmethod
    def of(cls, blocks: StanBlocks, values: Mapping[str, Any]) -> Self:
        """The program with just those of the values that it declares as data."""
        return cls(blocks.text(), {item.name: values[item.name] for item in blocks.data}, blocks)

    def with_data(self, **changes: Any) -> Self:
        return replace(self, data={**self.data, **changes})

    def parameter_names(self) -> list[str]:
        """The names in the parameters block. A program written by hand must declare one to a statement."""
        if self.blocks:
            return [item.name for item in self.blocks.parameters]
        code = re.sub(r"//[^\n]*|/\*.*?\*/", "", self.code, flags=re.DOTALL)
        block = re.search(r"(?:^|\})\s*parameters\s*\{(.*?)\}", code, flags=re.DOTALL)
        return re.findall(r"(\w+)\s*;", block[1]) if block else []

    def positions(self, values: Mapping[str, Floats]) -> Floats:
        """For a program with no bounds: each parameter's (draws, ...) values, as (draws, size) positions."""
        by_column = [values[x].reshape(len(values[x]), -1, order="F") for x in self.parameter_names()]
        return np.hstack(by_column)


@dataclass(frozen=True)
class Block:
    """A stretch of NUTS on every chain. Each tunes its step size for `warmup` iterations and never the metric."""

    starts: Floats  # (chains, size), unconstrained
    metric: Metric
    step_size: float
    warmup: int
    draws: int
    seed: int
    target_acceptance: float = 0.8
    max_depth: int = 10
    cores: int = 1

    def __post_init__(self) -> None:
        # stanli checks none of these, and from 150 iterations of warm-up it would replace the metric.
        if not (0 <= self.warmup < 150 and min(len(self.starts), self.draws, self.max_depth) > 0):
            raise ValueError("a block needs chains, draws, a depth, and under 150 iterations of warm-up")
        if not 0 < self.target_acceptance < 1:
            raise ValueError("the target acceptance must lie between 0 and 1")


@dataclass(frozen=True)
class BlockDraws:
    positions: Floats  # (chains, draws, size), unconstrained
    statistics: dict[str, Floats]  # (chains, draws), under ArviZ's names


class Engine(Protocol):
    """A program ready to run. Each thread needs its own."""

    def nuts(self, block: Block) -> BlockDraws: ...

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]: ...
