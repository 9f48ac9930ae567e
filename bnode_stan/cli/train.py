"""`bnode train`."""

import sys
from pathlib import Path
from typing import Literal

from bnode_stan.cli.options import READING, Reading
from bnode_stan.cli.outputs import check_folder
from bnode_stan.errors import InputError


def train(
    files: list[Path],
    /,
    *,
    out: Path,
    kind: Literal["counts", "rates", "percent", "proportion"] | None = None,
    prior: Path | None = None,
    steps: int | None = None,
    seed: int = 1,
    cores: int | None = None,
    scheduler: str | None = None,
    reading: Reading = READING,
) -> None:
    """Continue the pretrained forecaster's training on your own archive, for --prior.

    Parameters
    ----------
    files
        Daily, weekly or monthly tables. Every column of values is used, and every series.
    out
        The file to write, such as prior.nc.
    kind
        What the values are. By default each column's name and values decide.
    prior
        The weights to start from. By default, those that ship with the package.
    steps
        Of the optimiser, for each member of the ensemble. By default the archive's size decides.
    seed
        Decides the training.
    cores
        By default all.
    scheduler
        A Dask scheduler's address, on which the members train. By default, local processes.
    """
    from bnode_stan.fitting import train as training
    from bnode_stan.pretrained.model import are_counts
    from bnode_stan.pretrained.network import load_prior

    check_folder(out.parent, [out.name], [*files, prior])
    if out.exists():
        try:
            load_prior(out)
        except InputError:
            raise InputError(
                f"{out} is not an earlier prior, and would be lost. Choose another --out."
            ) from None
    frames = [reading.table(file, counts=are_counts(kind)) for file in files]
    training.train(
        frames, out, kind=kind, prior=prior, steps=steps, seed=seed, executor=scheduler, cores=cores
    )
    print(f"Wrote {out}. Forecast with --prior, and compare backtests with it and without.", file=sys.stderr)
