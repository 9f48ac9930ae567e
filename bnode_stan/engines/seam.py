"""What every engine takes and gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from bnode_stan.arrays import Floats
from bnode_stan.engines.metric import Metric

SAMPLER_STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


@dataclass(frozen=True)
class StanProgram:
    """Stan text and the data for it."""

    code: str
    data: Mapping[str, Any]

    def parameter_names(self) -> list[str]:
        """The names in the parameters block, declared one to a statement."""
        code = re.sub(r"//[^\n]*|/\*.*?\*/", "", self.code, flags=re.DOTALL)
        block = re.search(r"(?:^|\})\s*parameters\s*\{(.*?)\}", code, flags=re.DOTALL)
        return re.findall(r"(\w+)\s*;", block[1]) if block else []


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
