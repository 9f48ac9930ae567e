"""The network's shape, and draws of its weights: the posterior of training, and the prior of each forecast."""

from dataclasses import asdict, astuple, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.random import Generator

from bnode_stan.arrays import Floats, Integers
from bnode_stan.draws.netcdf import load_tree, save_tree
from bnode_stan.errors import InputError
from bnode_stan.pretrained.library import stan

SHIPPED = Path(__file__).with_name("prior.nc")
_KIND = "trained prior"
WEIGHT_UNIT = 2.0**-11
"""Weights are stored as whole multiples of this, so that R and Python read the very same numbers."""
_QUIET_LAYERS = (5, 7, 8)  # the field's output and the observation model's, which start near zero


@dataclass(frozen=True)
class Shape:
    """The sizes of the network, in the order that Stan takes them. `inputs.stan` fixes the numbers of inputs."""

    inputs: int = 334
    units: int = 128
    states: int = 18
    field_units: int = 24
    calendar: int = 26
    observation_units: int = 32

    @cached_property
    def sizes(self) -> Integers:
        return np.array(astuple(self))

    @cached_property
    def layers(self) -> Integers:
        """The rows and columns of each layer's weights."""
        return np.asarray(stan("layer_shapes", shape=self.sizes))

    @property
    def n_weights(self) -> int:
        return int(self.layers.prod(axis=1).sum())

    def random_weights(self, rng: Generator) -> Floats:
        """A start for training, at which the forecast is about the present level."""
        return np.concatenate(
            [
                rng.uniform(-1, 1, rows * columns)
                / np.sqrt(columns)
                * (0.1 if number in _QUIET_LAYERS else 1)
                for number, (rows, columns) in enumerate(self.layers, 1)
            ]
        )


@dataclass(frozen=True, eq=False)
class Prior:
    """Draws of the network's weights, from the members of an ensemble."""

    weights: Floats
    """(members, draws, weights)."""
    shape: Shape
    bend: float = 1.0
    """1, or 0 for the same model with no network."""

    @property
    def draws(self) -> Floats:
        return self.weights.reshape(-1, self.weights.shape[-1])

    def predicted(self, inputs: Floats, times: Floats) -> Floats:
        """The observation model for rows of inputs: (draws, 11, horizons × windows). `times` are in blocks."""
        fixed = {"inputs": inputs, "times": times, "shape": self.shape.sizes, "bend": self.bend, "last": 4.0}
        return np.array([stan("predicted", weights=weights, **fixed) for weights in self.draws])

    def save(self, path: str | Path) -> None:
        """Write a netCDF file, which `--prior` and `forecaster(prior=...)` read."""
        tree, record = self.stored()
        save_tree(tree, _KIND, record, Path(path))

    def stored(self) -> tuple[xr.DataTree, dict[str, Any]]:
        whole = np.round(self.weights / WEIGHT_UNIT).clip(-32767, 32767).astype(np.int16)
        tree = xr.DataTree(xr.Dataset({"weights": (("member", "draw", "weight"), whole)}))
        return tree, {"shape": asdict(self.shape), "bend": self.bend}

    @classmethod
    def restored(cls, tree: xr.DataTree, record: dict[str, Any]) -> Self:
        """From what `stored` gives. Weights of another kind of network raise ValueError."""
        shape, weights = Shape(**record["shape"]), tree["weights"].to_numpy() * WEIGHT_UNIT
        known = (shape.inputs, shape.calendar) == (Shape.inputs, Shape.calendar)
        if not (
            known and weights.size and weights.shape[2:] == (shape.n_weights,) and np.isfinite(weights).all()
        ):
            raise ValueError
        return cls(weights, shape, float(record["bend"]))


def load_prior(path: str | Path | None = None) -> Prior:
    """The prior in a file that `train` wrote, or with no path the one that ships with the package."""
    return _shipped() if path is None else _read(Path(path).expanduser())


@cache
def _shipped() -> Prior:
    return _read(SHIPPED)


def _read(path: Path) -> Prior:
    tree, record = load_tree(path, _KIND)
    try:
        return Prior.restored(tree, record)
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is damaged, or its network is not of this version's kind. Train it again."
        ) from None
