"""From the model's names to Stan's, and from those to the coordinates that a sampler moves."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bnode_stan.arrays import Floats, Integers, Mask
from bnode_stan.engines.metric import SHARED
from bnode_stan.problem.problem import Problem
from bnode_stan.problem.sketch import Sketch
from bnode_stan.program.fit import parameters
from bnode_stan.program.parts import Parts

Values = dict[str, Any]  # under Stan's names


class ParameterLayout:
    """`stan_names` has Stan's name for each named parameter, and for each layer of each network."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._parts, system = problem, Parts.of(problem), problem.system
        self.symbols = self._parts.symbols
        self.stan_names = {name: self.symbols.value(name) for name in system.parameters}
        self.stan_names |= {layer: self.symbols.of("w", layer) for layer in system.weight_priors}

    def named(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """The named parameters among Stan's values, under the model's names."""
        return {name: values[self.stan_names[name]] for name in self._problem.system.parameters}

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        series, intervals = self._problem.data.n_series, len(self._problem.knots)
        sizes = {
            "n_series": series,
            "n_intervals": intervals,
            "n_columns": series * intervals,
            "free_power": 0,
        }
        return {
            item.name: tuple(sizes[n] if isinstance(n, str) else n for n in item.shape)
            for item in parameters(self._parts)
        }

    def labels(self, chosen: Values, otherwise: Any = False) -> NDArray[Any]:
        """A label for each coordinate. A chosen parameter has one label, or an array that broadcasts to its shape."""
        each = [np.broadcast_to(chosen.get(name, otherwise), shape) for name, shape in self._shapes.items()]
        return np.concatenate([x.ravel(order="F") for x in each])

    def mask(self, names: Iterable[str]) -> Mask:
        """The coordinates of these parameters and layers. Any other name is ignored."""
        return self.labels({self.stan_names[name]: True for name in names if name in self.stan_names})

    def groups(self) -> list[Integers]:
        """The coordinates of each named parameter. All others are standardised, so only these may have any size."""
        return [np.flatnonzero(self.mask([name])) for name in self._problem.system.parameters]

    def loose(self) -> Mask:
        """The weights that the networks' symmetries move, which are all but the output biases."""
        chosen: Values = {}
        for network in self._problem.system.networks:
            if network.layers.hidden:
                *hidden, last = (self.stan_names[layer] for layer in network.layer_names)
                chosen |= dict.fromkeys([*hidden, self.symbols.of("residual", network.name)], True)
                chosen[last] = np.arange(network.shapes[-1][1]) < network.layers.hidden[-1]
        return self.labels(chosen)

    def series(self) -> Integers:
        """The number of the series that each coordinate belongs to, or SHARED."""
        problem = self._problem
        own = [self.stan_names[name] for name in problem.system.parameters if problem.shape_of(name)]
        numbers = dict.fromkeys(own, np.arange(problem.data.n_series))
        return self.labels(numbers | self._parts.path.series_of(problem), SHARED)

    def guesses(self, sketch: Sketch, count: int, rng: Generator, reach: float = 0.96) -> list[Values]:
        """Values for every Stan parameter. The named ones cover the middle `reach` of their priors evenly."""
        problem, path = self._problem, self._parts.path
        near_data = path.guess(problem, sketch)
        found: list[Values] = [{"tempering_power": [], **near_data} for _ in range(count)]
        for name, prior in problem.system.parameters.items():
            levels = 0.5 + reach * ((rng.permutation(count) + rng.random(count)) / count - 0.5)
            for values, value in zip(found, prior.quantile(levels[:, None], problem.known), strict=True):
                values[self.stan_names[name]] = np.resize(value, problem.shape_of(name))
        last_layers = {network.layer_names[-1] for network in problem.system.networks}
        layers = list(zip(problem.system.weight_priors.items(), path.parameters(), strict=False))
        for values in found:
            for (layer, weights), declared in layers:
                # The last layer starts near its prior's mean, where the network changes least.
                spread = 0.01 if layer in last_layers else weights.spread
                values[declared.name] = weights.mean + spread * rng.standard_normal(weights.mean.shape)
        return found
