"""Rebuild the weights that ship with the package, from all of the data."""

import argparse
from pathlib import Path

from analyses.pretraining import corpus
from bnode_stan.fitting.train import trained_ensemble
from bnode_stan.pretrained.network import SHIPPED
from bnode_stan.pretrained.training.member import Recipe

MEMBERS, SEED = 2, 1

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data that the README lists")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--scheduler", help="a Dask scheduler's address")
    given = parser.parse_args()
    sources = corpus.sources(corpus.records(given.data))
    trained_ensemble(sources, Recipe(), [None] * MEMBERS, SEED, given.scheduler, given.cores).save(given.out)
