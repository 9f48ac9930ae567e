"""The ways in which a path's unknowns can be laid out as Stan parameters. Each has a writer in program/paths/.

A parameterisation changes how fast the chains mix, and never the posterior.
"""

from dataclasses import dataclass

from bnode_stan.arrays import Floats
from bnode_stan.model.networks import Network
from bnode_stan.model.system import Flow, System

LEAST_PINNING_COUNT = 5


@dataclass(frozen=True)
class Exact:
    """With no process noise, the path follows from the parameters, and has no unknowns of its own."""


@dataclass(frozen=True, eq=False)
class Segments:
    """With noise on the states, the states at the end of each interval are parameters.

    The last layer of the `whitened` network is sampled as the residual of a regression on the segments, or on the
    combinations of them in the columns of `basis`.
    """

    whitened: Network | None = None
    basis: Floats | None = None


@dataclass(frozen=True, eq=False)
class FlowNoise:
    """With noise on flows, each flow has a parameter for each interval, which is by default its standardised noise.

    For a `centred` flow it is instead what the data determine. That is its log amount if a `column` counts it, with
    about the given `amounts` in each (interval, series), and otherwise its log hazard.
    """

    centred: tuple[Flow, ...] = ()
    column: str | None = None
    amounts: Floats | None = None

    @property
    def pinned(self) -> Floats:
        """1 where the amount is sampled. Where its guess is 0, the noise stays standardised.

        Small counts are pinned too, as an amount that follows a run of standardised noise is very hard to sample.
        """
        assert self.amounts is not None
        return (self.amounts > 0).astype(float)


Parameterisation = Exact | Segments | FlowNoise


def plain(system: System) -> Parameterisation:
    """The parameterisation with no change of variables, which needs no look at the data."""
    return Segments() if system.noisy_states else FlowNoise() if system.noise else Exact()
