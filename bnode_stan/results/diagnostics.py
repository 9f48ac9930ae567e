"""Whether chains have converged, judged on the quantities that users read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.imports import imported

MOST_R_HAT = 1.02  # at an ESS of 400, sound chains pass 1.01 a third of the time
LEAST_ESS = 400


@dataclass(frozen=True)
class Diagnostics:
    """The worst R-hat and bulk ESS, and what they belong to. `problems` is empty if the fit converged."""

    r_hat: float
    r_hat_of: str
    ess: float
    ess_of: str
    chains: int
    draws: int
    evaluations: int = 0
    failures: int = 0
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        verdict = "Converged" if self.converged else "NOT CONVERGED"
        figures = (
            f": R-hat {self.r_hat:.3f} ({self.r_hat_of}), ESS {self.ess:.0f} ({self.ess_of}), "
            f"from {self.chains} x {self.draws} draws"
        )
        return "\n".join([f"{verdict}{figures if self.r_hat_of else ''}.", *self.problems, *self.notes])


def r_hat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """Rank-normalised split R-hat and bulk ESS of (chains, draws, n); NaN for a constant or too few draws."""
    array_stats = imported("arviz_stats.base").array_stats
    r_hat, ess = np.full((2, draws.shape[-1]), np.nan)
    with np.errstate(all="ignore"):
        varies = ~(np.ptp(draws, axis=(0, 1)) <= 1e-11 * np.abs(draws).max(axis=(0, 1)))
        if draws.shape[1] >= 8 and varies.any():
            # A draw that has blown up ranks above all others.
            chosen = np.moveaxis(
                np.nan_to_num(draws[..., varies], nan=1e300, posinf=1e300, neginf=-1e300), -1, 0
            )
            half = chosen.shape[-1] // 2
            split = chosen if len(draws) > 1 else chosen[..., : 2 * half].reshape(-1, 2, half)
            r_hat[varies] = np.nan_to_num(array_stats.rhat(split), nan=np.inf, posinf=np.inf)
            ess[varies] = np.nan_to_num(array_stats.ess(chosen))
    return r_hat, ess


def judge(
    quantities: Mapping[str, Floats],
    *,
    evaluations: int = 0,
    failures: int = 0,
    problems: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    remedy: str = "--sampler pt, tighter priors, a smaller network, or process noise",
) -> Diagnostics:
    """From named (chains, draws) arrays, and any problems that the sampler saw itself.

    `remedy` is what to try if the chains disagree.
    """
    labels, draws = list(quantities), np.stack(list(quantities.values()), axis=-1)
    chains, length = draws.shape[:2]
    r_hat, ess = r_hat_and_ess(draws)
    if np.isnan(r_hat).all():
        stuck = f"{length} draws a chain are too few to judge." if length < 8 else "The chains never moved."
        return Diagnostics(
            np.nan, "", np.nan, "", chains, length, evaluations, failures, (stuck, *problems), notes
        )
    worst, slowest = int(np.nanargmax(r_hat)), int(np.nanargmin(ess))
    if r_hat[worst] > 1.1:
        problems = (
            f"The chains disagree about {labels[worst]}: R-hat should be at most {MOST_R_HAT}. If more --draws "
            f"do not mend that, the posterior has several modes or is too loose: try {remedy}.",
            *problems,
        )
    elif r_hat[worst] > MOST_R_HAT or ess[slowest] < LEAST_ESS:
        wanted = length * max(1.5 * LEAST_ESS / max(ess[slowest], 1), 2)
        problems = (
            f"The chains are too short for R-hat <= {MOST_R_HAT} and ESS >= {LEAST_ESS}. "
            f"Try --draws {float(f'{wanted:.1g}'):.0f}.",
            *problems,
        )
    figures = float(r_hat[worst]), labels[worst], float(ess[slowest]), labels[slowest]
    return Diagnostics(*figures, chains, length, evaluations, failures, problems, notes)
