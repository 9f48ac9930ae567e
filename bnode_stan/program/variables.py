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
    """`stan_names` has Stan's name for each named parameter, and for each layer of each network.

    Those are the names of the system with its groups. Values come and go under the names of their cells.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._parts, system = problem, Parts.of(problem), problem.system.grouped
        self.symbols = self._parts.symbols
        self.stan_names = {name: self.symbols.value(name) for name in system.parameters}
        self.stan_names |= {layer: self.symbols.of("w", layer) for layer in system.weight_priors}

    def named(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """The named parameters among Stan's values, under the model's names."""
        found: dict[str, Floats] = {}
        for name in self._parts.system.parameters:
            cells, value = self.symbols.groups.cells(name), np.asarray(values[self.stan_names[name]])
            if size := self.symbols.size(name):
                own = self._problem.shape_of(cells[0])
                leading = value.shape[: value.ndim - len(size) - len(own)]
                by_cell = np.moveaxis(value.reshape(*leading, len(cells), *own), len(leading), 0)
                found.update(zip(cells, by_cell, strict=True))
            else:
                found[name] = value
        return found

    def stan_values(self, named: Mapping[str, Any], leading: int = 0) -> Values:
        """The way back, for values of all the named parameters with that many leading axes."""
        parameters = self._parts.system.parameters
        return {self.stan_names[name]: self.symbols.gathered(name, named, leading) for name in parameters}

    def overlaid(self, values: Values, named: Mapping[str, Any]) -> Values:
        """Stan's values of one point, with those of some named parameters replaced."""
        return values | self.stan_values({**self.named(values), **named})

    def columns(self, output: Mapping[str, Floats], prefix: str) -> dict[str, Floats]:
        """For each observed column of the frame, its part of the variable with the prefix, if there is one."""
        found: dict[str, Floats] = {}
        for column in self._parts.columns:
            cells = self._parts.system.cells_of(column.name)
            if (values := output.get(column.of(prefix))) is not None:
                found |= {cell: values[..., first :: len(cells)] for first, cell in enumerate(cells)}
        return found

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
        chosen = set(names)
        cells = {x: np.full(self._problem.shape_of(x), x in chosen) for x in self._problem.system.parameters}
        layers = {self.stan_names[layer]: layer in chosen for layer in self._problem.system.weight_priors}
        return self.labels(self.stan_values(cells) | layers)

    def groups(self) -> list[Integers]:
        """The coordinates of each named parameter. All others are standardised, so only these may have any size."""
        named = (self.stan_names[name] for name in self._parts.system.parameters)
        return [np.flatnonzero(self.labels({name: True})) for name in named]

    def loose(self) -> Mask:
        """The weights that the networks' symmetries move, which are all but the output biases."""
        chosen: Values = {}
        for network in self._parts.system.networks:
            if network.layers.hidden:
                *hidden, last = (self.stan_names[layer] for layer in network.layer_names)
                chosen |= dict.fromkeys([*hidden, self.symbols.of("residual", network.name)], True)
                chosen[last] = np.arange(network.shapes[-1][1]) < network.layers.hidden[-1]
        return self.labels(chosen)

    def series(self) -> Integers:
        """The number of the series that each coordinate belongs to, or SHARED."""
        problem = self._problem
        own = [self.stan_names[x] for x in self._parts.system.parameters if x in self.symbols.per_series]
        numbers = dict.fromkeys(own, np.arange(problem.data.n_series))
        return self.labels(numbers | self._parts.path.series_of(problem), SHARED)

    def guesses(self, sketch: Sketch, count: int, rng: Generator, reach: float = 0.96) -> list[Values]:
        """Values for every Stan parameter. The named ones cover the middle `reach` of their priors evenly."""
        problem, path = self._problem, self._parts.path
        near_data = path.guess(problem, sketch)
        found: list[Values] = [{"tempering_power": [], **near_data} for _ in range(count)]

        def levels(_: str) -> Floats:
            return 0.5 + reach * ((rng.permutation(count) + rng.random(count)) / count - 0.5)[:, None]

        drawn = problem.system.prior_quantiles(levels, problem.known)
        for index, values in enumerate(found):
            values |= self.stan_values({x: np.resize(drawn[x][index], problem.shape_of(x)) for x in drawn})
        last_layers = {network.layer_names[-1] for network in problem.system.networks}
        layers = list(zip(problem.system.weight_priors.items(), path.parameters(), strict=False))
        for values in found:
            for (layer, weights), declared in layers:
                # The last layer starts near its prior's mean, where the network changes least.
                spread = 0.01 if layer in last_layers else weights.spread
                values[declared.name] = weights.mean + spread * rng.standard_normal(weights.mean.shape)
        return found
