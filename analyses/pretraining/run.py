"""Train without the diseases, countries and years of the final test, and score forecasts of those."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from analyses.pretraining import corpus, forecasts, tables
from analyses.pretraining.tables import CHRONOS, OURS, WALK
from analyses.pretraining.tasks import Task, joint_tasks, single_tasks
from analyses.pretraining.train import MEMBERS, SEED
from analyses.studies import Study
from bnode_stan.fitting.train import trained_ensemble
from bnode_stan.pretrained.training.member import Recipe
from bnode_stan.samplers.adam import Adam

QUICK = Recipe(windows=300, simulations=1, adam=Adam(20, 2e-3, 0.1), langevin_steps=1)
EPIDEMIC_TASKS = 30


def priors(study: Study, records: list[corpus.Record]) -> list[Path]:
    """The shipped recipe without the test's data, and one member of its twin with no network."""
    recipe, members = (QUICK, 1) if study.quick else (Recipe(), MEMBERS)
    paths = [study.out / ".checkpoints" / name for name in ("held_out.nc", "twin.nc")]
    for path, own, count in zip(paths, (recipe, replace(recipe, bend=0.0)), (members, 1), strict=True):
        if not path.exists():
            sources = corpus.sources(records, without_test=True)
            trained_ensemble(sources, own, [None] * count, SEED, cores=study.cores).save(path)
    return paths


def several(forecaster: str, tasks: list[Task], *more: Path) -> list:
    return [getattr(forecasts, forecaster)(task, *more) for task in tasks]


def each(study: Study, forecaster: str, tasks: list[Task], *more: Path, size: int = 50) -> list:
    """One of the functions of `forecasts` on every task, with a checkpoint for each batch."""
    batches = [(forecaster, tasks[first : first + size], *more) for first in range(0, len(tasks), size)]
    return [result for batch in study.each(several, batches) for result in batch]


def beside_epidemic(study: Study, tasks: list[Task], rows: pd.DataFrame) -> pd.DataFrame:
    """On a few of the weekly counts, since each fit of the epidemic model takes many seconds."""
    weekly = [number for number, task in enumerate(tasks) if (task.spacing, task.kind) == ("week", "counts")]
    sample = np.random.default_rng(2).choice(weekly, EPIDEMIC_TASKS, replace=False)
    fitted = each(study, "epidemic", [tasks[number] for number in sample], size=1)
    scores = {
        number: pd.Series(tables.log_wis(x, tasks[number].future[:, 0], 1), range(1, len(x) + 1))
        for number, x in zip(sample, fitted, strict=True)
    }
    theirs = pd.concat(scores, names=["task", "horizon"]).rename("epidemic").reset_index()
    both = rows.merge(theirs)
    return pd.DataFrame(
        {
            "Steps": f"1 to {reach}",
            "Tasks": len(sample),
            "Epidemic model": own[OURS].mean() / own["epidemic"].mean(),
        }
        for reach in (4, 12)
        for own in [both[both["horizon"] <= reach]]
    )


def main() -> None:
    study = Study.from_arguments(__file__, __doc__, needs_data=True)
    records = corpus.records(study.data)
    held_out, twin = priors(study, records)
    tasks, joint = (
        single_tasks(records, 2 if study.quick else 90),
        joint_tasks(records, 1 if study.quick else 6),
    )
    ours = each(study, "ours", tasks, held_out)
    others = {
        WALK: list(map(forecasts.random_walk, tasks)),
        "Seasonal": list(map(forecasts.seasonal, tasks)),
        "No network": [result["quantiles"] for result in each(study, "ours", tasks, twin)],
    }
    if not study.quick:
        python = os.environ.get("CHRONOS_PYTHON", sys.executable)
        others[CHRONOS] = forecasts.chronos(tasks, study.out / ".checkpoints", python)
    peers = list(others)
    others["No update"] = [result["no update"] for result in ours]
    rows = pd.concat(
        tables.task_rows(number, task, ours[number], {name: x[number] for name, x in others.items()})
        for number, task in enumerate(tasks)
    )
    later = rows["source"].str.endswith("(later year)")
    found = {
        "Our score over each peer's": tables.skill(rows, peers),
        "The same, on unseen diseases and countries alone": tables.skill(rows[~later], peers),
        "Coverage, in percent": tables.coverage(rows),
        "The update": tables.update(rows),
        "Several series": tables.joint(joint, each(study, "together", joint, held_out, size=5)),
        "Verdicts": tables.verdicts(rows),
    }
    if not study.quick:
        found["Our score over that of the earlier default"] = beside_epidemic(study, tasks, rows)
    study.results(found | {"Our score over each peer's, by source": tables.by_source(rows, peers)})


if __name__ == "__main__":
    main()
