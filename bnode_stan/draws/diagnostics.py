"""Whether chains have converged, judged on the quantities that users read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bnode_stan.arrays import Floats
from bnode_stan.wording import counted

MOST_R_HAT = 1.02  # at an ESS of 400, sound chains pass 1.01 a third of the time
LEAST_ESS = 400  # in the bulk, and in each tail


@dataclass(frozen=True)
class Diagnostics:
    """The worst R-hat, bulk ESS and tail ESS, and what they belong to. `problems` is empty if the fit converged.

    `divergences` counts NUTS's divergent transitions after warm-up. `moved_chains` counts the chains that
    warm-up found stuck far below the best one, and moved to it.
    """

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
    tail_ess: float = np.nan
    tail_ess_of: str = ""
    divergences: int = 0
    moved_chains: int = 0

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def lines(self) -> list[str]:
        tail = f"tail ESS {self.tail_ess:.0f} ({self.tail_ess_of}), " if self.tail_ess_of else ""
        figures = (
            f": R-hat {self.r_hat:.3f} ({self.r_hat_of}), ESS {self.ess:.0f} ({self.ess_of}), {tail}"
            f"from {self.chains} x {self.draws} draws"
        )
        lines = [f"{'Converged' if self.converged else 'NOT CONVERGED'}{figures if self.r_hat_of else ''}."]
        if self.divergences:
            lines.append(f"NUTS had {counted(self.divergences, 'divergent transition')} after warm-up.")
        if self.moved_chains:
            lines.append(
                f"Warm-up moved {counted(self.moved_chains, 'stuck chain')} to the best one, from a far lower density."
            )
        return [*lines, *self.problems, *self.notes]

    def __str__(self) -> str:
        return "\n".join(self.lines)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """From its fields as JSON holds them."""
        fields: dict[str, Any] = {k: tuple(x) if isinstance(x, list) else x for k, x in record.items()}
        return cls(**fields)


def worst_of(series: Mapping[str, Diagnostics]) -> Diagnostics:
    """For series that were fitted apart."""

    def extreme(figure: str, sign: int) -> dict[str, Any]:
        name = max(series, key=lambda name: sign * np.nan_to_num(getattr(series[name], figure)))
        label = getattr(series[name], f"{figure}_of")
        return {figure: getattr(series[name], figure), f"{figure}_of": label and f"{label} in {name}"}

    counts = ("evaluations", "failures", "divergences", "moved_chains")
    totals: dict[str, Any] = {count: sum(getattr(one, count) for one in series.values()) for count in counts}
    return replace(
        min(series.values(), key=lambda one: one.draws),
        **extreme("r_hat", 1) | extreme("ess", -1) | extreme("tail_ess", -1) | totals,
        problems=tuple(f"{name}: {text}" for name, one in series.items() for text in one.problems),
        notes=tuple(dict.fromkeys(text for one in series.values() for text in one.notes)),
    )


def r_hat_and_ess(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Rank-normalised split R-hat, bulk ESS and tail ESS of (chains, draws, n). NaN for a constant or too few draws."""
    from arviz_stats.base import array_stats

    r_hat, ess, tail_ess = np.full((3, draws.shape[-1]), np.nan)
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
            tail_ess[varies] = np.nan_to_num(array_stats.ess(chosen, method="tail", prob=(0.05, 0.95)))
    return r_hat, ess, tail_ess


def judge(
    quantities: Mapping[str, Floats],
    *,
    evaluations: int = 0,
    failures: int = 0,
    problems: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    remedy: str = "--sampler pt, tighter priors, a smaller network, or process noise",
    least_tail_ess: float = LEAST_ESS,
) -> Diagnostics:
    """From named (chains, draws) arrays, and any problems that the sampler saw itself.

    `remedy` is what to try if the chains disagree.
    """
    labels, draws = list(quantities), np.stack(list(quantities.values()), axis=-1)
    chains, length = draws.shape[:2]
    r_hat, ess, tail_ess = r_hat_and_ess(draws)
    if np.isnan(r_hat).all():
        stuck = f"{length} draws a chain are too few to judge." if length < 8 else "The chains never moved."
        return Diagnostics(
            np.nan, "", np.nan, "", chains, length, evaluations, failures, (stuck, *problems), notes
        )
    worst, slowest, thinnest = int(np.nanargmax(r_hat)), int(np.nanargmin(ess)), int(np.nanargmin(tail_ess))
    least = min(ess[slowest], tail_ess[thinnest] * LEAST_ESS / least_tail_ess)
    if r_hat[worst] > 1.1:
        problems = (
            f"The chains disagree about {labels[worst]}: R-hat should be at most {MOST_R_HAT}. If more --draws "
            f"do not mend that, the posterior has several modes or is too loose: try {remedy}.",
            *problems,
        )
    elif r_hat[worst] > MOST_R_HAT or least < LEAST_ESS:
        wanted = length * max(1.5 * LEAST_ESS / max(least, 1), 2)
        problems = (
            f"The chains are too short for R-hat <= {MOST_R_HAT} and ESS >= {LEAST_ESS} in the bulk and the tails. "
            f"Try --draws {float(f'{wanted:.1g}'):.0f}.",
            *problems,
        )
    figures = float(r_hat[worst]), labels[worst], float(ess[slowest]), labels[slowest]
    tail = float(tail_ess[thinnest]), labels[thinnest]
    return Diagnostics(*figures, chains, length, evaluations, failures, problems, notes, *tail)
