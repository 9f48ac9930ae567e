"""Rebuild the hubs' weights that ship with the package: a set for each season, from the data before it."""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from analyses.pretraining import corpus
from analyses.pretraining.train import MEMBERS, SEED
from bnode_stan.fitting.train import trained_ensemble
from bnode_stan.hub.tuning import as_counts, tuned, with_blind_twins
from bnode_stan.hub.weights import FOLDER
from bnode_stan.pretrained.network import Prior, load_prior
from bnode_stan.pretrained.panel import DAY, WEEK, Panel
from bnode_stan.pretrained.training.archive import summed
from bnode_stan.pretrained.training.member import Recipe

EARLY = Path(__file__).with_name(".checkpoints") / "early.nc"
FIRST, LATEST = "2023-08-01", "2025-09-01"
SETS = [("seasonal", FIRST), *product(("seasonal", "covid"), ("2024-08-01", LATEST))]
WINDOWS = 72_000
_RESPIRATORY = ("influenza", "covid", "rsv")


def _days(day: str) -> float:
    return float(np.datetime64(day).astype(int))


def early_prior(records: list[corpus.Record]) -> Prior:
    """The pretrained forecaster, trained afresh on the data before the first season that is scored."""
    if not EARLY.exists():
        sources = corpus.sources(records, before=_days(FIRST))
        trained_ensemble(sources, Recipe(), [None] * MEMBERS, SEED).save(EARLY)
    return load_prior(EARLY)


def panels(records: list[corpus.Record], before: str, rng: np.random.Generator) -> dict[str, list[Panel]]:
    """The weekly respiratory series up to a day, by kind."""
    found: dict[str, list[Panel]] = {}
    for whole in records:
        if whole.disease.startswith(_RESPIRATORY) and whole.panel.period <= WEEK:
            record = whole.part(np.ones(len(whole.places), dtype=bool), _days(before))
            for kind, panel in _kinds(record, rng) if record else ():
                found.setdefault(kind, []).append(panel)
    return found


def _kinds(record: corpus.Record, rng: np.random.Generator) -> list[tuple[str, Panel]]:
    panel, covid = record.panel, "covid" in record.disease
    if record.signal == "percent ILI" or record.source == "us_ilinet":
        pandemic = (panel.ends > _days("2020-03-01")) & (panel.ends < _days("2022-06-01"))
        panel = replace(panel, values=np.where(pandemic[:, None], np.nan, panel.values))
        excess = [("ILI's excess", as_counts(panel, rng, excess=True)) for _ in range(3 * (not panel.counts))]
        return [("ILI", panel), *excess]
    if record.source == "us_hubs":
        own = [panel, *(as_counts(panel, rng) for _ in range(2 * (not panel.counts)))]
        return [(record.signal, x) for x in own] + [("US COVID-19", x) for x in own if covid]
    if covid and "admissions" in record.source:
        return [("COVID-19 admissions", summed(panel, WEEK) if panel.period == DAY else panel)]
    return [] if covid or panel.period == DAY else [("world", panel)]


def shares(disease: str, before: str) -> dict[str, float]:
    """Of the windows. The hubs' own series weigh more with each season that they have."""
    own = (int(before[:4]) - 2022) / 2
    if disease == "covid":
        general = {"COVID-19 admissions": 1, "ILI's excess": 1, "admissions": 1, "share of visits": 1}
        return general | {"US COVID-19": 2.5}
    return {"ILI": 1.5, "ILI's excess": 1.5, "world": 2.5, "admissions": own, "share of visits": own}


def weights(records: list[corpus.Record], disease: str, before: str) -> Prior:
    rng = np.random.default_rng(SEED)
    start, found = load_prior() if before == LATEST else early_prior(records), panels(records, before, rng)
    groups = [(share, found[kind]) for kind, share in shares(disease, before).items()]
    return tuned(with_blind_twins(start), groups, WINDOWS, rng)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data that the README lists")
    everything = corpus.records(parser.parse_args().data)
    for disease, before in SETS:
        weights(everything, disease, before).save(FOLDER / f"{disease}_{before}.nc")
