"""The samplers on a Stan program that the user wrote."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from bnode_stan.arrays import Floats
from bnode_stan.checks import check
from bnode_stan.draws import summary
from bnode_stan.draws.diagnostics import Diagnostics
from bnode_stan.draws.netcdf import draws_dataset
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import Bridged, InProcess
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods import METHODS, sampling_for
from bnode_stan.fitting.methods.density import DensitySampling
from bnode_stan.fitting.plan import Plan
from bnode_stan.fitting.progress import progress_bar
from bnode_stan.fitting.until_converged import diagnosed, sample_enough
from bnode_stan.results.tempering_groups import ladder_groups
from bnode_stan.samplers.draws import Draws
from bnode_stan.samplers.optimise import best_starts, random_starts
from bnode_stan.samplers.stan_targets import BridgeStanTarget, StanTarget
from bnode_stan.samplers.target import Target

_SAMPLERS = [name for name, method in METHODS.items() if method.any_program]
_Variables = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class StanFit:
    """Draws of a Stan program. `tree` follows ArviZ's conventions, and `tree.to_netcdf` saves it."""

    tree: xr.DataTree
    diagnostics: Diagnostics

    def summary(self) -> pd.DataFrame:
        posterior = self.tree["posterior"].to_dataset()
        return summary.summary(summary.scalars(posterior, map(str, posterior.data_vars)))


def sample_stan(
    program: Any,
    data: Mapping[str, Any] | str | Path | None = None,
    sampler: str = "pt",
    *,
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int | None = None,
    cores: int | None = None,
    seed: int = 1,
    budget: int | None = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> StanFit:
    """Run one of the samplers on your own Stan program, and judge convergence on every parameter.

    The program is one density, so tempering heats its prior too and gives no evidence, and SGLD has no minibatches.

    Parameters
    ----------
    program, data
        A .stan file, with its data as a mapping or a JSON file; or a `bridgestan.StanModel`, which holds its data.
    sampler
        "pt", "adaptive-pt", "rwmh", "sgld" or "map".
    chains, warmup, draws, thin, cores, seed, budget, checkpoints, progress, settings
        As for `fit`.

    Returns
    -------
    A `StanFit`, with the draws in `tree` and their `diagnostics`.
    """
    check("sampler", sampler, _SAMPLERS.__contains__, f"one of {', '.join(_SAMPLERS)} for a Stan program")
    plan = Plan(chains, warmup, draws, thin, cores, seed, budget, checkpoints)
    kind, chosen = sampling_for(sampler, settings)
    assert issubclass(kind, DensitySampling)
    target, constrain, generate = _opened(program, data, seed)
    if target.size == 0:
        raise InputError("The program has no parameters, so there is nothing to sample. Declare some.")

    def examine(drawn: Draws) -> tuple[_Variables, Diagnostics]:
        parameters = constrain(drawn.positions)
        watched = summary.scalars(draws_dataset(parameters), parameters)
        return parameters, diagnosed(drawn, None if kind.one_point else watched)

    with threadpool_limits(1), progress_bar(progress) as report:
        sampling = kind(chosen, plan, report)
        starts = random_starts(target, 4 * chains, np.random.default_rng([seed, 0]))
        if not kind.one_point:
            starts = best_starts(target, starts, chains, sampling.workers)
        run = sampling.on_target(target, starts, sampling.metric(target, starts))
        drawn, parameters, diagnostics = sample_enough(run, sampling, examine)
    # A failure in generated quantities must not take the parameters with it.
    groups = {
        "posterior": draws_dataset(generate(drawn.positions) | parameters),
        "sample_stats": draws_dataset(drawn.statistics),
    }
    if ladder := drawn.tempering:
        groups |= ladder_groups(
            ladder, {} if ladder.rung_positions is None else constrain(ladder.rung_positions)
        )
    return StanFit(xr.DataTree.from_dict(groups), diagnostics)


def _opened(
    program: Any, data: Mapping[str, Any] | str | Path | None, seed: int
) -> tuple[Target, Callable[[Floats], _Variables], Callable[[Floats], _Variables]]:
    """The target, and what turns its positions into parameters, and into all of the program's output."""
    if hasattr(program, "log_density_gradient"):
        if data is not None:
            raise InputError("A BridgeStan model already holds its data. Leave out data.")
        engine = Bridged(program)
        return BridgeStanTarget(program), engine.constrain, lambda x: engine.generate(x, seed)
    check("program", program or 0, lambda x: isinstance(x, str | Path), "a .stan file or a BridgeStan model")
    try:
        code = Path(program).read_text(encoding="utf-8-sig")
        values = json.loads(Path(data).read_bytes()) if isinstance(data, str | Path) else data or {}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename!s:.200}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"The program must be UTF-8 text and its data JSON: {error}.") from None
    check("data", values, lambda x: isinstance(x, Mapping), "a mapping from names to values, or a JSON file")
    bound = StanProgram(code, values)
    own = InProcess(bound)
    return StanTarget(bound), own.constrain, lambda x: own.generate(x, seed)
