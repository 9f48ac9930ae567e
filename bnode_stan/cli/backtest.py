"""`bnode backtest`."""

import sys
from pathlib import Path

from bnode_stan.cli.choice import chosen
from bnode_stan.cli.options import MODELLING, READING, SPREADING, Modelling, Reading, Spreading
from bnode_stan.cli.outputs import BACKTEST_FILES, CHECKPOINTS, NOT_TRUSTED, check_folder, write_scores
from bnode_stan.cli.sampler_options import FITTING, Fitting
from bnode_stan.files import csv_text


def backtest(
    data: Path,
    /,
    *,
    out: Path,
    horizon: int = 4,
    origins: int = 10,
    at: str | None = None,
    reading: Reading = READING,
    modelling: Modelling = MODELLING,
    fitting: Fitting = FITTING,
    spreading: Spreading = SPREADING,
) -> int:
    """Forecast from past origins with only the data up to each, and score against a flat baseline.

    Parameters
    ----------
    data
        A table.
    out
        The folder for the forecasts and their scores. A stopped backtest resumes from it.
    horizon
        How many steps each round forecasts.
    origins
        How many origins to spread evenly over the data.
    at
        The origins themselves, joined by commas: the last time that each round sees.
    """
    from bnode_stan.workflow import backtest

    check_folder(out, BACKTEST_FILES, [data, modelling.model])
    model, frame, apart = chosen(data, reading, modelling, fitting, spreading, horizon)
    result = backtest.backtest(
        model,
        frame,
        horizon,
        origins=[time.strip() for time in at.split(",")] if at else origins,
        apart=apart,
        executor=spreading.scheduler,
        checkpoints=out / CHECKPOINTS,
        **fitting.given(),
    )
    write_scores(result.scores, out, result)
    for note in result.scores.notes:
        print(note, file=sys.stderr)
    print(csv_text(result.scores.summary().round(5)), end="")
    return 0 if result.scores.trusted else NOT_TRUSTED
