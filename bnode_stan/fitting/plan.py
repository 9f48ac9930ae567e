"""The options that every sampler takes."""

import os
from dataclasses import dataclass
from pathlib import Path

from bnode_stan.checks import check_whole


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Plan:
    """How to sample, checked before any work is done. `fit` explains each field."""

    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    thin: int | None = None
    cores: int | None = None
    seed: int = 1
    budget: int | None = None
    checkpoints: str | Path | None = None
    engine: str = "stanli"

    def __post_init__(self) -> None:
        for name in ("chains", "warmup", "draws", "thin", "cores", "seed", "budget"):
            check_whole(name, getattr(self, name), 0 if name in ("warmup", "seed") else 1)
