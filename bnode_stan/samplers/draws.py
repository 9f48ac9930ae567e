"""What every sampler gives back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bnode_stan.arrays import Floats

if TYPE_CHECKING:
    from bnode_stan.samplers.tempering.report import TemperingReport


@dataclass(frozen=True)
class Draws:
    """Draws from the target; of a tempered run, from its first rung.

    Attributes
    ----------
    positions
        (chains, draws, size), unconstrained.
    statistics
        Each (chains, draws), under ArviZ's names where it has one. `failures` and `evaluations` count
        over all rungs and all iterations since the draw before.
    failures, evaluations
        Totals, with warm-up. A failure is a proposal rejected for a failed solve, a NaN or -inf.
    problems
        Reasons, which R-hat cannot see, to call the run not converged.
    divergences, moved_chains
        Of NUTS: its divergent transitions after warm-up, and the stuck chains that warm-up moved to the best one.
    approximate
        The draws are biased however many there are.
    """

    positions: Floats
    statistics: dict[str, Floats]
    failures: int
    evaluations: int
    problems: tuple[str, ...] = ()
    approximate: bool = False
    tempering: "TemperingReport | None" = None
    divergences: int = 0
    moved_chains: int = 0
