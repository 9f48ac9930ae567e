"""Training one member of the ensemble: Adam finds a mode of the weights, and SGLD draws from around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.pretrained.library import functions_block, stan_file
from bnode_stan.pretrained.network import Shape
from bnode_stan.pretrained.panel import DAY, MONTH, MOST_STEPS, WEEK
from bnode_stan.pretrained.training.archive import Source, archive
from bnode_stan.pretrained.training.windows import Examples, examples
from bnode_stan.samplers.adam import Adam, ascend
from bnode_stan.samplers.langevin import LangevinChains
from bnode_stan.samplers.runner import Run
from bnode_stan.samplers.settings import Langevin
from bnode_stan.samplers.target import Target
from bnode_stan.samplers.threads import Workers

_BATCH = 128
_WINDOWS_IN_A_SET = 4000


@dataclass(frozen=True)
class Recipe:
    """How each member is trained. The defaults give the shipped weights."""

    shape: Shape = Shape()  # noqa: RUF009 (it is frozen)
    bend: float = 1.0
    """1, or 0 for the same model with no network."""
    windows: int = 640_000
    simulations: int = 600
    spacings: tuple[float, ...] = (WEEK, DAY, WEEK, MONTH, WEEK, DAY, WEEK, MONTH, WEEK, DAY, WEEK)
    """The sets of windows take these in turn."""
    adam: Adam = Adam(steps=60_000, rate=2e-3, decay=0.1)  # noqa: RUF009
    draws: int = 2
    langevin_steps: int = 500
    """From one draw to the next."""
    langevin_rate: float = 5e-5
    evidence: float = 5e5
    """What the mean log likelihood of a window is multiplied by in the posterior."""


@dataclass(frozen=True)
class _Loss:
    """Stan's density of one batch, which an index picks."""

    engine: InProcess
    sets: Sequence[Examples]

    def __call__(self, weights: Floats, index: int) -> tuple[float, Floats]:
        rng = np.random.default_rng(index)
        chosen = self.sets[int(rng.integers(len(self.sets)))]
        rows = chosen.rows[rng.integers(len(chosen.rows), size=_BATCH)]
        # The solver's steps vary from batch to batch, so that the network learns an ODE and not one set of steps.
        last = np.log1p(MOST_STEPS) + rng.random()
        position = np.concatenate([weights, rows.ravel(order="F"), chosen.times, [last]])
        value, gradient = self.engine.log_density_gradient(position)
        return value, gradient[: len(weights)]


@dataclass(frozen=True)
class _Posterior(Target, Sequence[Target]):
    """The weights' density on one batch, at `centre + scale * position`. Indexing it gives other batches."""

    loss: _Loss
    centre: Floats
    scale: Floats | float = 1.0
    evidence: float = 1.0
    batch: int = 0
    identity = "forecaster"

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.centre)

    @property
    def batches(self) -> Sequence[Target]:  # type: ignore[override]
        return self

    def __len__(self) -> int:
        return 2**31

    def __getitem__(self, index: Any) -> Any:
        return replace(self, batch=int(index))

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = self.loss(self.centre + self.scale * position, self.batch)
        return self.evidence * value, (self.evidence * self.scale) * gradient

    def log_density(self, position: Floats) -> float:
        return self.log_density_gradient(position)[0]

    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        return 0.0, np.zeros(self.size)


def train_member(
    sources: Sequence[Source], recipe: Recipe, seed: Sequence[int], start: Floats | None
) -> Floats:
    """(draws, weights). From a `start`, training stays near it; otherwise it begins afresh."""
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):
        return fitted_weights(example_sets(sources, recipe, rng), recipe, rng, start)


def example_sets(sources: Sequence[Source], recipe: Recipe, rng: Generator) -> list[Examples]:
    shares = archive(sources, rng, recipe.simulations)
    periods = np.resize(
        recipe.spacings, max(-(-recipe.windows // _WINDOWS_IN_A_SET), len(set(recipe.spacings)))
    )
    return [
        examples(shares[period], period, min(_WINDOWS_IN_A_SET, recipe.windows), rng) for period in periods
    ]


def fitted_weights(sets: Sequence[Examples], recipe: Recipe, rng: Generator, start: Floats | None) -> Floats:
    shape = recipe.shape
    data = {"shape": shape.sizes, "bend": recipe.bend, "n_weights": shape.n_weights}
    data |= {"n_windows": _BATCH, "n_horizons": len(sets[0].times)}
    loss = _Loss(InProcess(StanProgram(functions_block("network") + stan_file("training"), data)), sets)
    zero = np.zeros(shape.n_weights)
    centre, first = (zero, shape.random_weights(rng)) if start is None else (start, zero)
    moved, steepness = ascend(_Posterior(loss, centre), first, recipe.adam, rng)

    # Adam's scales precondition SGLD. A weight that no data reach would otherwise get an endless one.
    scale = (steepness + 0.1 * np.median(steepness)) ** -0.5
    around = _Posterior(loss, centre + moved, scale, recipe.evidence)
    langevin = Langevin(step_size=2 * recipe.langevin_rate / recipe.evidence, precondition=False)
    chain = LangevinChains(around, langevin, Workers(1), zero[None].copy(), None)
    run = Run(chain, seed=int(rng.integers(2**31)), warmup=0, thin=recipe.langevin_steps)
    return np.asarray(around.centre + scale * run.draws(recipe.draws).positions[0])
