"""stanli: Stan's NUTS, density and generated quantities, with no compiler."""

import math
import os
import threading
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import stanli
from stanio import parse_header

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import (
    NOT_BUILT,
    NOT_SAMPLED,
    SAMPLER_STATISTICS,
    Block,
    BlockDraws,
    StanProgram,
    explained,
)

# Sharing repeated subexpressions stops stanli from fusing a solver's steps, which gains far more.
os.environ.setdefault("STANLI_NO_CSE", "1")
_lowered = lru_cache(maxsize=16)(stanli.stan_to_mir)
# stanli has an autodiff stack only on the thread that loaded it and on those that it starts; elsewhere it crashes.
_LOADED_ON = threading.current_thread()


class _InterruptWatch(stanli._InterruptWatch):  # type: ignore[misc]
    """stanli takes over Ctrl-C while it samples, and forgets one that comes after its sampler last looked."""

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        if self.tripped:
            self.raise_interrupt()


stanli._InterruptWatch = _InterruptWatch


class InProcess:
    """A program bound to its data. It holds raw pointers: one for each thread, never copied or pickled."""

    def __init__(self, program: StanProgram) -> None:
        self.program = program

    def __reduce__(self) -> tuple[type["InProcess"], tuple[StanProgram]]:
        return InProcess, (self.program,)

    @cached_property
    @explained(NOT_BUILT)
    def _model(self) -> Any:
        return stanli.Model(mir=_lowered(self.program.code), data=dict(self.program.data))

    @cached_property
    @explained(NOT_BUILT)
    def _bridge(self) -> Any:
        return stanli.bridgestan_model(mir=_lowered(self.program.code), data=dict(self.program.data))

    @property
    def size(self) -> int:
        """The number of unconstrained parameters."""
        return int(self._bridge.param_unc_num())

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        """With the Jacobian. A failed solve, a rejection or a NaN gives -inf and a zero gradient."""
        try:
            # The BridgeStan calls bring their own autodiff stack, and Model.log_prob_grad does not.
            value, gradient = self._bridge.log_density_gradient(np.ascontiguousarray(position))
        except RuntimeError:
            return -math.inf, np.zeros(self.size)
        if math.isfinite(value) and np.isfinite(gradient).all():
            return value, gradient
        return -math.inf, np.zeros(self.size)

    def log_density(self, position: Floats) -> float:
        """The same value without the gradient, at under half the cost."""
        try:
            value: float = self._bridge.log_density(np.ascontiguousarray(position))
        except RuntimeError:
            return -math.inf
        return value if math.isfinite(value) else -math.inf

    def unconstrain(self, values: Mapping[str, Any]) -> Floats:
        with explained("A starting value lies on a bound of its prior. Narrow the prior. Stan said"):
            return np.asarray(self._model.unconstrain(dict(values)))

    def constrain(self, positions: Floats) -> dict[str, Floats]:
        """The parameters at each of the (..., size) positions."""
        return self._write(positions, include_tp=False)

    def generate(self, positions: Floats, seed: int) -> dict[str, Floats]:
        """Parameters, transformed parameters and generated quantities. A draw that fails is all NaN."""
        return self._write(positions, include_tp=True, include_gq=True, rng=self._bridge.new_rng(seed))

    def _write(self, positions: Floats, rng: Any = None, **blocks: bool) -> dict[str, Floats]:
        names = self._bridge.param_names(**blocks)
        flat = np.ascontiguousarray(positions).reshape(math.prod(positions.shape[:-1]), positions.shape[-1])
        rows = np.empty((len(flat), len(names)))
        for position, row in zip(flat, rows, strict=True):
            try:
                self._bridge.param_constrain(position, out=row, rng=rng, **blocks)
            except RuntimeError:
                row[:] = np.nan
        rows = rows.reshape(*positions.shape[:-1], len(names))
        variables = parse_header(",".join(names)) if names else {}
        return {name: variable.extract_reshape(rows) for name, variable in variables.items()}

    @explained(NOT_SAMPLED)
    def nuts(self, block: Block) -> BlockDraws:
        chains, starts, cores = len(block.starts), block.starts, block.cores
        if not threading.current_thread() is _LOADED_ON is threading.main_thread():
            starts, cores = np.resize(starts, (max(chains, 2), self.size)), max(cores, 2)
        fit = self._model.sample(
            chains=len(starts),
            parallel_chains=cores,
            seed=block.seed,
            inits=starts,
            warmup=block.warmup,
            adapt_engaged=block.warmup > 0,
            samples=block.draws,
            metric=block.metric.kind,
            inv_metric=block.metric.inverse,
            step_size=block.step_size,
            delta=block.target_acceptance,
            max_depth=block.max_depth,
            refresh=0,
        )
        statistics = {
            name: fit.sampler_stats[:chains, :, stanli.SAMPLER_COLUMNS.index(column)]
            for column, name in SAMPLER_STATISTICS.items()
        }
        return BlockDraws(self.positions(fit.draws()[:chains]), statistics)

    def positions(self, rows: Floats) -> Floats:
        """Unconstrain (..., columns) of Stan's output, which begin with the parameters."""
        values = np.ascontiguousarray(rows[..., : self._bridge.param_num()])
        flat = [self._bridge.param_unconstrain(row) for row in values.reshape(-1, values.shape[-1])]
        return np.reshape(flat, (*rows.shape[:-1], self.size))


class PerThread(InProcess, threading.local):
    """An engine that builds itself anew on each thread that calls it."""

    @cached_property
    def _output(self) -> tuple[Floats, Any]:
        return np.empty(self._bridge.param_num(include_gq=True)), self._bridge.new_rng(0)

    def last_generated(self, position: Floats) -> float:
        """The last of the generated quantities, or -inf if it fails or is not finite."""
        row, rng = self._output
        try:
            self._bridge.param_constrain(position, include_gq=True, out=row, rng=rng)
        except RuntimeError:
            return -math.inf
        return float(row[-1]) if math.isfinite(row[-1]) else -math.inf


class Bridged(InProcess):
    """The same interface to a `bridgestan.StanModel` that is already built."""

    def __init__(self, model: Any) -> None:
        self.__dict__["_bridge"] = model
