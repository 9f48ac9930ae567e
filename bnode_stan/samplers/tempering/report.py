"""How well a tempered run communicated, and the evidence that it gives."""

import math
from dataclasses import dataclass

import numpy as np

from bnode_stan.arrays import Floats


@dataclass(frozen=True)
class TemperingReport:
    """Rungs run from the target to the hottest, and all figures are from after warm-up.

    Attributes
    ----------
    levels, level_name
        Each rung's "power" β or "penalty" λ.
    swap_rates
        The mean probability of a swap between each rung and the next.
    acceptance_rates
        Of the kernel, on each rung.
    round_trips
        (chains, draws): how many states came back to the target rung from the hottest, since the draw before.
    log_evidence, log_evidence_error
        With one Monte Carlo standard error, if the ladder ends at a proper prior and some state has made a
        round trip. With only tens of round trips the error can be too small. At a temperature T, it is the
        evidence of the likelihood to the power 1/T.
    rung_positions
        (chains, draws, rungs, size), if they were kept.
    """

    levels: Floats
    swap_rates: Floats
    acceptance_rates: Floats
    round_trips: Floats
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    rung_positions: Floats | None = None
    level_name: str = "power"

    @property
    def barrier(self) -> float:
        """Λ, the sum of the rates of rejected swaps. It is too low where a swap rate is near 0."""
        return float((1 - self.swap_rates).sum())

    def notes(self) -> tuple[str, ...]:
        figures = (
            f"Tempered on {len(self.levels)} rungs: swap rates {self.swap_rates.min():.2f} to "
            f"{self.swap_rates.max():.2f}, barrier {self.barrier:.1f}, {self.round_trips.sum():,.0f} round trips."
        )
        if self.log_evidence is None:
            return (figures,)
        return figures, f"Log evidence {self.log_evidence:.2f} +/- {self.log_evidence_error:.2g}."

    def problems(self) -> tuple[str, ...]:
        stuck = int((self.round_trips.sum(axis=1) == 0).sum())
        if not stuck:
            return ()
        worst = int(np.nan_to_num(self.swap_rates, nan=1.0).argmin())
        return (
            f"{stuck} of {len(self.round_trips)} chains made no round trip from the target to the hottest "
            f"rung. The lowest swap rate is {self.swap_rates[worst]:.2g}, from the {self.level_name} "
            f"{self.levels[worst]:.3g} to {self.levels[worst + 1]:.3g}. "
            "Take more draws, or use more rungs if that rate is near 0.",
        )


def stepping_stones(powers: Floats, log_likelihoods: Floats) -> tuple[float, float]:
    """The log evidence and its standard error, from (chains, draws, rungs) log likelihoods.

    Each rung's draws give Z(β_k) / Z(β_(k+1)) as the mean of exp((β_k − β_(k+1)) ℓ). The error is by batch
    means of the linearised sum, so that it takes in the correlation over time and between rungs.
    """
    log_weights = -np.diff(powers) * log_likelihoods[..., 1:]
    peaks = log_weights.max(axis=(0, 1))
    if not np.isfinite(peaks).all():
        return -math.inf, math.inf
    weights = np.exp(log_weights - peaks)
    means = weights.mean(axis=(0, 1))
    influence = (weights / means).sum(axis=-1)
    chains, draws = influence.shape
    pieces = np.array_split(influence, min(draws, math.ceil(32 / chains)), axis=1)
    batches = np.concatenate([piece.mean(axis=1) for piece in pieces])
    # Whole chains are batches too, for correlations that outlast a piece.
    errors = [m.std(ddof=1) / math.sqrt(len(m)) for m in (batches, influence.mean(axis=1)) if len(m) > 1]
    error = max(errors, default=math.inf)
    return float((peaks + np.log(means)).sum()), float(error)
