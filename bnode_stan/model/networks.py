"""Neural networks: their shapes, and the priors on their weights."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import Expression
from bnode_stan.model.schema import Layers, WeightFamily


@dataclass(frozen=True, eq=False)
class WeightPrior:
    """The prior on one layer: each weight is its `mean`, plus its `spread` times a standard draw of the family.

    Both are arrays shaped like the layer, and reach Stan as data, so other values need no other program.
    """

    family: WeightFamily
    mean: Floats
    spread: Floats
    p: float = 2.0  # the exponent of p_norm

    def draw(self, count: int, rng: Generator) -> Floats:
        shape = (count, *self.mean.shape)
        if self.family == "flat":
            raise InputError("A flat prior on weights cannot be drawn from. Give the network a proper prior.")
        if self.family == "p_norm":
            sizes = rng.gamma(1 / self.p, size=shape) ** (1 / self.p)
            return np.asarray(self.mean + self.spread * sizes * rng.choice([-1, 1], shape))
        return (rng.laplace if self.family == "laplace" else rng.normal)(self.mean, self.spread, shape)


@dataclass(frozen=True)
class Network:
    name: str
    inputs: tuple[Expression, ...]
    outputs: int
    layers: Layers
    given_priors: tuple[
        WeightPrior, ...
    ] = ()  # one for each layer, in place of those that `layers` describes
    input_labels: tuple[str, ...] = ()  # as the model wrote them, with a label for each cell that is read
    output_group: str = ""  # whose labels the outputs stand for, in which case they are one name
    copy_of: str = ""  # in a written-out system, the network whose weights and scales this has

    @property
    def owner(self) -> str:
        return self.copy_of or self.name

    @property
    def priors(self) -> dict[str, WeightPrior]:
        """Each layer's prior, under the layer's name."""
        family, spread, p = self.layers.prior, self.layers.prior_scale, self.layers.p
        usual = (WeightPrior(family, np.zeros(shape), np.full(shape, spread), p) for shape in self.shapes)
        return dict(zip(self.layer_names, self.given_priors or usual, strict=True))

    @property
    def output_names(self) -> list[str]:
        indices = [self.output_group] if self.output_group else map(str, range(self.outputs))
        return [f"{self.name}[{index}]" for index in indices]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's weights, a row for each unit, with the biases in the last column."""
        widths = [len(self.inputs), *self.layers.hidden, self.outputs]
        return [(units, inputs + 1) for inputs, units in pairwise(widths)]

    @property
    def layer_names(self) -> list[str]:
        return [f"{self.owner}.layer{number}" for number in range(1, len(self.shapes) + 1)]
