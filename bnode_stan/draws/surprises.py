"""Checks of the latest values against the forecasts that the network made one step before each."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from bnode_stan.draws.replicates import Replicated
from bnode_stan.draws.verdict import Finding
from bnode_stan.wording import quoted

_TAIL = 0.005
_LATEST = 2  # values, while it may still be unclear whether a jump was a fault


@dataclass(frozen=True)
class Foreseen(Replicated):
    """The `replicates` are forecasts that had not seen their values. They miss more often than a fit does, and a miss
    does not carry over, since every forecast starts from the latest values. So the tests are not those of a fit.
    """

    def findings(self, among: int = 1) -> list[Finding]:
        seen = self._seen
        if not (self.enough and seen.observed.size):
            return []
        outside, count = int(self._outside(0.025).sum()), len(seen.observed)
        # Misses come in runs, as a wave starts, so the chance of each is taken as three times the nominal one.
        if outside >= count / 2 and among * bdtrc(outside - 1, count, 0.15) < 0.001:
            text = (
                f"{outside} of the last {count} values of {quoted(self.variable)} lie outside the 95% band "
                "that was forecast one step before. Check the data, or write a model for them."
            )
            return [self._finding("misfit", text)]
        far = np.flatnonzero(self._outside(_TAIL))[::-1]
        return [self._far("surprise", index, "expected") for index in far if index >= count - _LATEST]
