"""A DataTree and a JSON record in one netCDF file. It holds no pickle, and is written whole or not at all."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bnode_stan.arrays import Floats
from bnode_stan.errors import InputError
from bnode_stan.files import write_bytes

FORMAT_VERSION = 2


def save_tree(tree: xr.DataTree, kind: str, record: dict[str, Any], path: Path) -> None:
    """`kind` says what the file holds, such as "fit"."""
    stamped = tree.copy()
    stamped.attrs = tree.attrs | {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "record": json.dumps(record),
    }
    # Built in memory, since HDF5 does not survive a write that fails.
    write_bytes(stamped.to_netcdf(engine="h5netcdf"), path)


def load_tree(path: Path, kind: str) -> tuple[xr.DataTree, dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
        version, found = int(tree.attrs["format_version"]), tree.attrs["kind"]
        record = json.loads(tree.attrs.pop("record"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by bnode_stan. Fit again.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a later bnode_stan. Upgrade to open it.")
    if found != kind:
        raise InputError(f"{path} holds a {found}, and this needs a {kind}.")
    return tree, record


@contextmanager
def restoring(path: Path) -> Iterator[None]:
    """Name the file if what was loaded from it turns out to be wrong, or to lack a part."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
        lacking = (
            f"it lacks {error.args[0]!s:.80}" if isinstance(error, KeyError) else "part of the fit is missing"
        )
        raise InputError(f"{path} is damaged: {lacking}. Fit again.") from error


def tree_name(name: str) -> str:
    """A slash would part the name into groups, so it becomes the division slash; control characters go."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", name).replace("/", "\u2215")


def arrays_dataset(arrays: Mapping[str, Floats], leading: Mapping[str, np.ndarray]) -> xr.Dataset:
    """Arrays whose first dimensions are the labelled ones. The rest are named as ArviZ names them."""
    return xr.Dataset(
        {
            name: ([*leading, *(f"{name}_dim_{i}" for i in range(x.ndim - len(leading)))], x)
            for name, x in arrays.items()
        },
        leading,
    )


def draws_dataset(arrays: Mapping[str, Floats]) -> xr.Dataset:
    chains, draws = next(iter(arrays.values())).shape[:2]
    return arrays_dataset(arrays, {"chain": np.arange(chains), "draw": np.arange(draws)})
