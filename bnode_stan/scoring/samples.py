"""Scores of sampled trajectories: the CRPS at each time, and the energy score of all their times together.

Both are the mean distance from a sample to the observation, less half the mean distance between two samples
(Gneiting and Raftery, 2007).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from bnode_stan.data.frame import TIME
from bnode_stan.draws.summary import LEVELS
from bnode_stan.scoring.quantiles import score_quantiles


def score_samples(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """From rows of `origin, sample, value, observed`, a row for each forecast, with the scores of its quantiles.

    Each row repeats the `energy` of its whole trajectory, whose observed horizons `trajectory` lists.
    """
    forecasts = rows.groupby([*keys, "observed"])["value"]
    quantiles = forecasts.quantile(np.array(LEVELS)).rename_axis([*keys, "observed", "quantile"])
    table = score_quantiles(quantiles.reset_index(), keys)

    # In sorted samples, the sum of all distances is a weighted sum of the samples.
    weight = (2 * forecasts.rank() - 1) / forecasts.transform("size") - 1
    crps = (rows["value"] - rows["observed"]).abs() - weight * rows["value"]
    rows = rows.assign(crps=crps).sort_values(["sample", "horizon"], ignore_index=True)

    energy, horizons = np.empty(len(rows)), np.empty(len(rows), dtype=object)
    for _, path in rows.groupby(["origin", *(key for key in keys if key not in ("horizon", TIME))]):
        energy[path.index] = _energy(path)
        horizons[path.index] = " ".join(map(str, sorted(path["horizon"].unique())))
    terms = rows.assign(energy=energy, trajectory=horizons).groupby(list(keys))
    return table.join(terms.agg({"crps": "mean", "energy": "first", "trajectory": "first"}), on=list(keys))


def _energy(path: pd.DataFrame) -> float:
    """The rows come in order of sample and horizon. It is NaN unless every sample has every horizon."""
    count, steps = path["sample"].nunique(), path["horizon"].nunique()
    if len(path) != count * steps:
        return np.nan
    errors = (path["value"] - path["observed"]).to_numpy().reshape(count, steps)
    return float(np.linalg.norm(errors, axis=1).mean() - pdist(errors).sum() / count**2)
