"""CmdStan through cmdstanpy: compiled NUTS, and a second opinion on the density."""

import hashlib
import logging
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from bnode_stan.arrays import Floats
from bnode_stan.engines.install import build_environment, cache_folder, find_cmdstan
from bnode_stan.engines.protocol import (
    NOT_SAMPLED,
    SAMPLER_STATISTICS,
    Block,
    BlockDraws,
    StanProgram,
    explained,
)
from bnode_stan.engines.stanli import InProcess
from bnode_stan.errors import InputError


def require_cmdstan() -> Path:
    if (cmdstan := find_cmdstan()) is None:
        raise InputError("CmdStan is not installed. Run `bnode install-cmdstan`, or use --engine stanli.")
    return cmdstan


@explained("CmdStan could not build the model. Check its compiler, or use --engine stanli. It said")
def executable(code: str) -> Path:
    """The compiled program, cached by its text, the flags in the environment, and which CmdStan built it."""
    import cmdstanpy

    cmdstan = require_cmdstan()
    cmdstanpy.set_cmdstan_path(str(cmdstan))
    logging.getLogger("cmdstanpy").addFilter(_errors_only)
    flags = [os.environ.get(name) for name in ("O", "CXXFLAGS", "STANCFLAGS")]
    key = hashlib.sha256(repr((code, flags, str(cmdstan), cmdstanpy.cmdstan_version())).encode()).hexdigest()[
        :20
    ]
    folder = cache_folder() / "models" / key
    folder.mkdir(parents=True, exist_ok=True)
    built = folder / ("model.exe" if os.name == "nt" else "model")
    if not (folder / "built").exists():
        with FileLock(folder / "lock"), _environment(build_environment(cmdstan)):
            if not (folder / "built").exists():
                (folder / "model.stan").write_text(code, encoding="utf-8")
                cmdstanpy.compile_stan_file(folder / "model.stan", force=True)
                (folder / "built").touch()
    return built


def _errors_only(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


@contextmanager
def _environment(changes: dict[str, str]) -> Iterator[None]:
    before = os.environ.copy()
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)


class Compiled:
    """CmdStan reads and writes constrained values; the in-process engine converts them."""

    def __init__(self, program: StanProgram) -> None:
        self.program = program
        self._transforms = InProcess(program)

    @cached_property
    def _model(self) -> Any:
        import cmdstanpy

        # Generated quantities are run afterwards, in process. Compiling them would only add to the wait.
        blocks = self.program.blocks
        sampled = replace(blocks, generated=[]).text() if blocks else self.program.code
        return cmdstanpy.CmdStanModel(exe_file=executable(sampled))

    def _values(self, position: Floats) -> dict[str, Any]:
        return {name: [] for name in self.program.parameter_names()} | self._transforms.constrain(position)

    def log_density_gradient(self, position: Floats) -> tuple[float, Floats]:
        try:
            row = self._model.log_prob(
                self._values(position), dict(self.program.data), sig_figs=18
            ).to_numpy()[0]
        except RuntimeError:
            return -math.inf, np.zeros_like(position)
        return float(row[0]), row[1:]

    @explained(NOT_SAMPLED)
    def nuts(self, block: Block) -> BlockDraws:
        # With all of warm-up in the last phase, CmdStan tunes the step size alone. An empty window that
        # ended any later than the start would reset the step to 1.
        tuning = {"adapt_delta": block.target_acceptance, "adapt_step_size": block.warmup}
        tuning |= {"adapt_init_phase": 0, "adapt_metric_window": 0}
        with tempfile.TemporaryDirectory() as folder:
            fit = self._model.sample(
                data=dict(self.program.data),
                chains=len(block.starts),
                parallel_chains=block.cores,
                seed=block.seed,
                inits=[self._values(start) for start in block.starts],
                iter_warmup=block.warmup,
                iter_sampling=block.draws,
                adapt_engaged=block.warmup > 0,
                metric=block.metric.kind,
                inv_metric=block.metric.inverse,
                step_size=block.step_size,
                max_treedepth=block.max_depth,
                sig_figs=18,
                show_progress=False,
                output_dir=folder,
                **(tuning if block.warmup else {}),
            )
            columns = fit.method_variables()
            statistics = {name: columns[column].T for column, name in SAMPLER_STATISTICS.items()}
            rows = np.swapaxes(fit.draws(), 0, 1)[..., len(columns) :]
            return BlockDraws(self._transforms.positions(rows), statistics)
