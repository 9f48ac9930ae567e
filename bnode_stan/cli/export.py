"""`bnode export`."""

import sys
from pathlib import Path

from bnode_stan.cli.options import MODELLING, READING, Modelling, Reading
from bnode_stan.cli.outputs import EXPORT_FILES, check_folder, write_export
from bnode_stan.errors import InputError


def export(
    data: Path,
    /,
    *,
    out: Path,
    horizon: int = 0,
    seed: int = 1,
    plain: bool = False,
    reading: Reading = READING,
    modelling: Modelling = MODELLING,
) -> None:
    """Write model.stan, data.json and inits.json, for any Stan interface: of a model file, or of the epidemic model.

    Parameters
    ----------
    data
        A table.
    out
        The folder to write to.
    horizon
        How many steps the program's generated quantities forecast.
    seed
        Decides the starting values.
    plain
        Write the model as a Stan user would, to edit and to run on new data. It has the same posterior.
    """
    from bnode_stan.fitting.export import exported

    if modelling.kind or modelling.prior:
        raise InputError(
            "--kind and --prior are for the pretrained forecaster, whose program is stan/forecaster.stan."
        )
    check_folder(out, EXPORT_FILES, [data, modelling.model])
    write_export(exported(*modelling.with_data(data, reading), horizon, seed, plain), out)
    print(f"Wrote {', '.join(EXPORT_FILES)} to {out}.", file=sys.stderr)
