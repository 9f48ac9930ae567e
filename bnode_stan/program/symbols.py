"""Stan identifiers for users' names.

An identifier is a one-word prefix and the name's ASCII letters and digits, made unique. No identifier of the
program's own starts with such a prefix, so no name can clash with Stan, with us or with another.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.model.expressions import Expression
from bnode_stan.model.groups import is_matrix
from bnode_stan.model.system import TIME_NAME, System


class Symbols:
    def __init__(self, system: System, several_series: bool) -> None:
        self.system, self.groups = system, system.groups
        self.constants = system.constant_names
        self._stems: dict[str, str] = {}
        self._outputs = {
            name: (network.name, index)
            for network in system.networks
            for index, name in enumerate(network.output_names, 1)
        }
        self.incidences = {flow.incidence: flow.name for flow in system.flows}
        self.several_series, self.dimensions = several_series, system.dimensions(several_series)
        self.per_series = {name for name, along in self.dimensions.items() if along == (SERIES,)}
        # Stems are given out in a fixed order, so that every program of a system agrees on them.
        for name in (
            *system.parameters,
            *system.reported,
            *system.states,
            *self.constants,
            *system.covariates,
            *system.observations,
            *(flow.name for flow in system.flows),
            *(name for network in system.networks for name in (network.name, *network.layer_names)),
        ):
            self.of("x", name)

    def of(self, prefix: str, name: str) -> str:
        if name not in self._stems:
            plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
            base = stem = "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:40].strip("_") or "name"
            taken, number = set(self._stems.values()), 1
            while stem in taken or re.search(r"(^|_)(lp|lpdf|lpmf|lupdf|lupmf|l?c?cdf|rng|jacobian)$", stem):
                number += 1
                stem = f"{base}_{number}"
            self._stems[name] = stem
        return f"{prefix}_{self._stems[name]}"

    def value(self, name: str) -> str:
        """The Stan text that reads the name."""
        if name == TIME_NAME:
            return "t"
        if name in self._outputs:
            network, index = self._outputs[name]
            return f"{self.of('net', network)}[{index}]"
        if name in self.incidences:
            return self.of("total", self.incidences[name])
        system = self.system
        for prefix, group in (
            ("x", system.initial),
            ("p", system.parameters),
            ("c", self.constants),
            ("u", system.covariates),
        ):
            if name in group:
                return self.of(prefix, name)
        return self.of("s", name)

    def size(self, name: str) -> tuple[int, ...]:
        """A name's size in Stan: none, its number of cells, or a matrix's rows and columns."""
        shape = self.groups.shape(name)
        return self.groups.sizes(shape) if is_matrix(shape) or not shape else (self.groups.size(shape),)

    def gathered(self, name: str, by_cell: Mapping[str, Any], leading: int = 0) -> Any:
        """The values of a name's cells as Stan has them, after that many leading axes, such as one of draws."""
        if not (size := self.size(name)):
            return by_cell[name]
        stacked = np.stack([by_cell[cell] for cell in self.groups.cells(name)], axis=leading)
        return stacked.reshape(*stacked.shape[:leading], *size, *stacked.shape[leading + 1 :])

    def rows(self, names: Iterable[str]) -> dict[str, str]:
        """The index of each name in a table that has a row for each of their cells."""
        return {
            name: f"{rows.start + 1}" + f":{rows.stop}" * bool(self.groups.shape(name))
            for name, rows in self.system.rows(names).items()
        }

    def cells_at(self, prefix: str, covariate: str, index: str) -> str:
        """A covariate's value at the index of a table, which has one more leading axis if it has groups."""
        table = self.of(prefix, covariate)
        return f"to_vector({table}[:, {index}])" if self.groups.shape(covariate) else f"{table}[{index}]"

    def fixed(self, trees: Iterable[Expression]) -> list[str]:
        """The parameters, constants and scales that the trees need."""
        return sorted(x for x in self.system.mentioned(*trees) if TIME not in self.dimensions.get(x, ()))
