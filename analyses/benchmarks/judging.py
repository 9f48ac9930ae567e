"""The one test of convergence that every contestant meets."""

import numpy as np
from arviz_stats.base import array_stats


def worst(trends: np.ndarray, named: np.ndarray) -> tuple[float, float]:
    """R-hat and bulk ESS, over ten times of (chains, draws, times, columns) and over (chains, draws, parameters)."""
    times = np.unique(np.linspace(trends.shape[2] - 1, 0, 10).round().astype(int))
    draws = np.moveaxis(
        np.concatenate([trends[:, :, times].reshape(*trends.shape[:2], -1), named], axis=-1), -1, 0
    )
    draws = np.nan_to_num(draws)
    with np.errstate(all="ignore"):
        return float(np.max(array_stats.rhat(draws))), float(np.min(array_stats.ess(draws)))


def converged(trends: np.ndarray, named: np.ndarray) -> bool:
    r_hat, ess = worst(trends, named)
    return r_hat <= 1.02 and ess >= 400
