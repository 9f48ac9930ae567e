"""Advancing a sampler in blocks, with progress and checkpoints."""

import json
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bnode_stan.checks import check_whole
from bnode_stan.errors import InputError
from bnode_stan.files import replacing
from bnode_stan.samplers.draws import Draws

Arrays = dict[str, NDArray[Any]]

_BLOCK_SECONDS = 0.25
_CHECKPOINT_SECONDS = 15.0


@dataclass(frozen=True)
class Progress:
    """`done` of `total` iterations of warm-up, draws a chain, starts of an optimiser, or whole fits."""

    phase: Literal["warmup", "sampling", "optimising", "fitting"]
    done: int
    total: int


class Sampler(Protocol):
    """Chains in step. All their randomness comes from the generator, and all their memory is in `state`."""

    default_warmup: int
    default_thin: int

    def begin(self, rng: Generator) -> None: ...

    def warm(self, rng: Generator, iteration: int, total: int) -> None: ...

    def draw(self, rng: Generator, thin: int) -> Arrays:
        """Take `thin` iterations, and give the record of one draw, each array with chains first."""

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...

    def summarise(self, records: Arrays) -> Draws:
        """From records stacked as (chains, draws, ...)."""


class Run:
    """A run that goes as far as it is asked. Its draws do not depend on how it was split or interrupted."""

    def __init__(
        self,
        sampler: Sampler,
        *,
        seed: int,
        warmup: int | None = None,
        thin: int | None = None,
        checkpoint: Path | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        check_whole("warmup", warmup, 0)
        check_whole("thin", thin, 1)
        self.warmup = sampler.default_warmup if warmup is None else warmup
        self.thin = thin or sampler.default_thin
        self.checkpoint = checkpoint
        self._sampler = sampler
        self._progress = progress or (lambda _: None)
        self._rng = np.random.default_rng(seed)
        self._done = 0  # iterations of warm-up, then draws
        self._blocks: list[Arrays] = []
        self._next_save = time.monotonic() + _CHECKPOINT_SECONDS
        if checkpoint is not None and checkpoint.exists():
            self._load(checkpoint)
        else:
            sampler.begin(self._rng)
        self._saved = self._done

    def draws(self, count: int) -> Draws:
        """The first `count` draws of each chain, sampling only those that are not made yet."""
        check_whole("draws", count, 1)
        try:
            while self._done < self.warmup + count:
                self._advance(count)
                if self._done <= self.warmup:
                    self._progress(Progress("warmup", self._done, self.warmup))
                else:
                    self._progress(Progress("sampling", self._done - self.warmup, count))
                if time.monotonic() > self._next_save:
                    self._save()
        finally:
            self._save()
        # Copies in one layout, since the order of a sum in memory decides its rounding.
        return self._sampler.summarise(
            {name: held[:, :count].copy() for name, held in self._records().items()}
        )

    def _advance(self, count: int) -> None:
        """One block, whole or not at all."""
        before = self._state(), len(self._blocks)
        deadline = time.monotonic() + _BLOCK_SECONDS
        records = []
        try:
            # A proposal may overflow; what comes of it is rejected.
            with np.errstate(over="ignore", invalid="ignore"):
                while self._done < self.warmup + count:
                    if self._done < self.warmup:
                        self._sampler.warm(self._rng, self._done, self.warmup)
                    else:
                        records.append(self._sampler.draw(self._rng, self.thin))
                    self._done += 1
                    if time.monotonic() > deadline:
                        break
            if records:
                self._blocks.append(
                    {name: np.stack([r[name] for r in records], axis=1) for name in records[0]}
                )
        except BaseException:
            self._restore(before[0])
            del self._blocks[before[1] :]
            raise

    def _records(self) -> Arrays:
        if len(self._blocks) > 1:
            names = self._blocks[0]
            self._blocks = [{name: np.concatenate([b[name] for b in self._blocks], axis=1) for name in names}]
        return self._blocks[0] if self._blocks else {}

    def _state(self) -> Arrays:
        state = {name: np.array(array) for name, array in self._sampler.state().items()}
        return state | {
            "done": np.array(self._done),
            "rng": np.array(json.dumps(self._rng.bit_generator.state)),
        }

    def _restore(self, state: Arrays) -> None:
        self._done = int(state["done"])
        self._rng.bit_generator.state = json.loads(str(state["rng"]))
        self._sampler.restore(state)

    def _save(self) -> None:
        if self.checkpoint is None or self._saved == self._done:
            return
        started = time.monotonic()
        groups = {"state": self._state(), "records": self._records()}
        arrays = {f"{group}.{name}": array for group, held in groups.items() for name, array in held.items()}
        with replacing(self.checkpoint) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
        self._saved = self._done
        # However long the run, writing takes at most a twentieth of it.
        self._next_save = time.monotonic() + max(_CHECKPOINT_SECONDS, 20 * (time.monotonic() - started))

    def _load(self, path: Path) -> None:
        groups: dict[str, Arrays] = defaultdict(dict)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                for key in saved:
                    group, name = key.split(".")
                    groups[group][name] = saved[key]
            self._restore(groups["state"])
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not a readable checkpoint. Delete it to start afresh.") from error
        self._blocks = [groups["records"]] if groups["records"] else []
