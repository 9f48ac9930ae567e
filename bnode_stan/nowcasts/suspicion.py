"""Whether daily counts end as they do when the last reports have not yet come in."""

import numpy as np

from bnode_stan.pretrained.panel import DAY, Panel

_LONGEST = 14
_BASELINE = slice(7, 28)  # the days back that show the usual change from week to week


def falling_stretch(panel: Panel) -> int:
    """How many last days fall ever further behind the trend, over all series; or 0 if that is not clear."""
    if panel.period != DAY or not panel.counts or len(panel.ends) < 28:
        return 0
    totals = panel.values[::-1][: _BASELINE.stop + 7].sum(axis=1)
    # Each day beside the same day of the week before, the latest first.
    changes = np.log(totals[:-7] + 0.5) - np.log(totals[7:] + 0.5)
    if np.isnan(changes).any():
        return 0
    usual = changes[_BASELINE]
    behind, noise = np.median(usual) - changes, max(usual.std(), 0.05)
    deepening = behind[0] > behind[1] > behind[2] > noise
    if not (deepening and behind[0] > max(0.5, 4 * noise) and behind[1] > 2 * noise):
        return 0
    return int(np.cumprod(behind[:_LONGEST] > 0).sum())
