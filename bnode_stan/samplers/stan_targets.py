"""Stan programs and BridgeStan models as targets."""

import hashlib
import json
import math
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import PerThread
from bnode_stan.errors import InputError
from bnode_stan.samplers.target import Target, finite


class StanTarget(Target):
    """Any Stan program, taken whole."""

    def __init__(self, program: StanProgram, batches: Sequence[StanProgram] = ()) -> None:
        self._program = program
        self._posterior = PerThread(program)
        self._transforms = PerThread(StanProgram(_transforms_only(program), program.data))
        self.size = self._posterior.size
        self.batches = [StanTarget(batch) for batch in batches]
        if any(batch.size != self.size for batch in self.batches):
            raise InputError(
                "A minibatch has other parameters than the whole model. Declare all of them in every batch."
            )
        data = json.dumps(dict(program.data), sort_keys=True, default=lambda array: array.tolist())
        self.identity = _digest(program.code, data, *(batch.identity for batch in self.batches))

    def log_density(self, position: Floats) -> float:
        return self._posterior.log_density(position)

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        return self._posterior.log_density_gradient(position)

    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        return self._transforms.log_density_gradient(position)


class SplitStanTarget(StanTarget):
    """A program that keeps its likelihood apart from its prior.

    It has the data `power` (one over the temperature) and `free_power`, ends its parameters with
    `vector[free_power] tempering_power`, and adds
    `(free_power ? tempering_power[1] : power) * log_likelihood` to its density.

    A program with an adaptive solver should also have the data `report_likelihood`. When that is 1, the log
    likelihood is its last generated quantity. The model block costs as much with or without the gradient
    of such a solver, and generated quantities cost half.
    """

    has_parts = True

    def __init__(
        self, program: StanProgram, batches: Sequence[StanProgram] = (), *, proper_prior: bool = True
    ) -> None:
        if not {"power", "free_power"} <= program.data.keys() or not program.data["power"] > 0:
            raise InputError(
                "A program with parts needs the data `free_power` and a positive `power`. "
                "Add them, or sample the program whole as a StanTarget."
            )
        super().__init__(program.with_data(free_power=0), batches)
        self.proper_base = proper_prior
        self.identity = _digest(self.identity, str(proper_prior))
        self._coldness = float(program.data["power"])
        self._prior = PerThread(program.with_data(power=0.0, free_power=0))
        self._free = PerThread(program.with_data(free_power=1))
        self._reporter = None
        if "report_likelihood" in program.data:
            self._reporter = PerThread(self._prior.program.with_data(report_likelihood=1))

    def log_density(self, position: Floats) -> float:
        return sum(self.parts(position)) if self._reporter else self._posterior.log_density(position)

    def parts(self, position: Floats) -> tuple[float, float]:
        base = self._prior.log_density(position)
        if base == -math.inf:
            return base, base
        if self._reporter:
            return base, self._coldness * self._reporter.last_generated(position)
        return base, self._posterior.log_density(position) - base

    def parts_gradient(self, position: Floats, power: float) -> tuple[float, float, Floats]:
        if power == 0:  # the prior stands where the solve fails, but 0 × -inf would be NaN
            return *self.parts(position), self.base_gradient(position)[1]
        extended = np.empty(self.size + 1)
        extended[:-1] = position
        extended[-1] = power * self._coldness
        value, gradient = self._free.log_density_gradient(extended)
        if value == -math.inf:
            return value, value, gradient[:-1]
        tempered = self._coldness * float(gradient[-1])
        return value - power * tempered, tempered, gradient[:-1]

    def base_gradient(self, position: Floats) -> tuple[float, Floats]:
        return self._prior.log_density_gradient(position)


class BridgeStanTarget(Target):
    """A `bridgestan.StanModel`, taken whole. Threads take turns, since it may not be built to be shared."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._turn = threading.Lock()
        self.size = int(model.param_unc_num())
        # The model does not give up its source, so its values at a few points stand for it.
        probes = np.random.default_rng(0).normal(size=(8, self.size))
        self.identity = _digest(model.name(), *(repr(self.log_density(probe)) for probe in probes))

    def log_density(self, position: Floats) -> float:
        try:
            with self._turn:
                return finite(self._model.log_density(position))
        except RuntimeError:
            return -math.inf

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        return self._gradient(position, jacobian=True)

    def log_jacobian_gradient(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = self._gradient(position, jacobian=True)
        if value == -math.inf:
            return value, gradient
        bare, bare_gradient = self._gradient(position, jacobian=False)
        if bare == -math.inf:
            raise InputError(
                "This BridgeStan model cannot leave out the Jacobian, as MAP must. "
                "Pass its Stan file and data instead."
            )
        return value - bare, gradient - bare_gradient

    def _gradient(self, position: Floats, jacobian: bool) -> tuple[float, Floats]:
        try:
            with self._turn:
                value, gradient = self._model.log_density_gradient(position, jacobian=jacobian)
        except RuntimeError:
            return -math.inf, np.zeros(self.size)
        usable = math.isfinite(value) and np.isfinite(gradient).all()
        return (value, gradient) if usable else (-math.inf, np.zeros(self.size))


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def _transforms_only(program: StanProgram) -> str:
    """The program cut short after its parameters, so that its density is the log Jacobian and no more."""
    if program.blocks:
        return replace(program.blocks, transformed=[], model=[], generated=[]).text()
    code = program.code  # which its user wrote
    blanked = re.sub(r'"[^"]*"|//[^\n]*|/\*.*?\*/', lambda found: " " * len(found[0]), code, flags=re.DOTALL)
    later = ["model", r"generated\s+quantities"]
    if not re.search(r"\bjacobian\s*\+=|_jacobian\s*\(", blanked):
        later.append(r"transformed\s+parameters")
    block = re.search(rf"\b(?:{'|'.join(later)})\s*\{{", blanked)
    return code[: block.start()] if block else code
