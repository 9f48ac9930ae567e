"""Drawing joint paths from a projection. Stan shapes them; this supplies the standard normal draws."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from bnode_stan.arrays import Floats
from bnode_stan.pretrained.library import stan
from bnode_stan.pretrained.projection import Projection

_MOST_AT_ONCE = 1_000_000  # values, which keeps Stan's intermediate results small


@dataclass(frozen=True)
class Adjustments:
    """Draws of the update's parameters, which `update.stan` explains."""

    bias: Floats
    """(draws, series), like `momentum` and `spread`."""
    momentum: Floats
    spread: Floats
    correlation: Floats | None = None
    """(draws, horizons), between the errors of any two series. None for a lone series."""


@dataclass(frozen=True)
class Scale:
    """What the values are: see `Panel`. `lengths` has each period's length over the usual one."""

    counts: bool
    ceiling: float
    lengths: Floats


def draw_paths(
    projection: Projection, adjusted: Adjustments, times: Floats, scale: Scale, rng: Generator
) -> Floats:
    """(draws, times, series): one path for each draw of the adjustments. `times` are the horizons, in blocks.

    The paths take the draws of the weights in turn.
    """
    n_weights, _, n_times, n_series = projection.rows.shape
    n_draws = len(adjusted.bias)
    paths = np.empty((n_draws, n_times, n_series))
    for turn in range(min(n_weights, n_draws)):
        draws = slice(turn, None, n_weights)
        count = len(paths[draws])
        lasting, fresh = rng.standard_normal((2, count, n_times))
        for series in np.array_split(
            np.arange(n_series), min(-(-paths[draws].size // _MOST_AT_ONCE), n_series)
        ):
            model = {"model_rows": projection.rows[turn][..., series].reshape(11, -1).astype(float)}
            own = rng.standard_normal((2, count, n_times * len(series)))
            errors = stan("errors_over_time", **model, times=times, lasting=own[0], fresh=own[1])
            if adjusted.correlation is not None:
                shared = {
                    "correlation": adjusted.correlation[draws, :n_times],
                    "lasting": lasting,
                    "fresh": fresh,
                }
                errors = stan("errors_together", **model, own=errors, times=times, **shared)
            values = stan(
                "path_values",
                **model,
                errors=_evenly_spread(errors, (turn + 0.5) / n_weights),
                **{
                    name: getattr(adjusted, name)[draws][:, series] for name in ("bias", "momentum", "spread")
                },
                sizes=projection.sizes[:, series].ravel(),
                level=projection.level[:, series].ravel(),
                length=scale.lengths.repeat(len(series)),
                counts=int(scale.counts),
                ceiling=scale.ceiling,
            )
            paths[draws][..., series] = values.reshape(count, n_times, -1)
    return paths


def _evenly_spread(normals: Floats, offset: float) -> Floats:
    """Each column's draws replaced, rank for rank, by even quantiles of the standard normal distribution.

    This is Latin hypercube sampling. It keeps how the columns depend on one another, and takes nearly all the Monte
    Carlo error out of a forecast's quantiles.
    """
    even = np.empty_like(normals)
    np.put_along_axis(
        even, normals.argsort(axis=0), ndtri((np.arange(len(normals)) + offset) / len(normals))[:, None], 0
    )
    return even
