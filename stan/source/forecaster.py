"""Write stan/forecaster.stan from the package's Stan functions, and its weights from the shipped prior."""

import json
import textwrap
from pathlib import Path
from string import Template

import numpy as np

from bnode_stan.pretrained.library import stan_file
from bnode_stan.pretrained.network import WEIGHT_UNIT, load_prior
from bnode_stan.pretrained.panel import MOST_STEPS
from bnode_stan.pretrained.tables import EARLIEST_ORIGIN, LEAST_VALUES, LONGEST_SILENCE

SOURCE = Path(__file__).parent
STAMP = "// Written by `make stan` in bnode_stan (BSD-3-Clause). It needs nothing but Stan 2.36 or later.\n"


def program() -> str:
    functions = "\n".join(map(stan_file, ("inputs", "network", "hindsight", "update", "paths")))
    posterior = stan_file("posterior")
    return STAMP + Template((SOURCE / "forecaster.template").read_text(encoding="utf-8")).substitute(
        functions=textwrap.indent(functions, "  ").rstrip(),
        update=posterior[posterior.index("parameters {") :].rstrip(),
        most_steps=MOST_STEPS,
        least_values=LEAST_VALUES,
        longest_silence=LONGEST_SILENCE,
        earliest_origin=EARLIEST_ORIGIN,
        weight_units=round(1 / WEIGHT_UNIT),
    )


def weights() -> str:
    prior = load_prior()
    n_networks, n_weights = prior.draws.shape
    data = {
        "shape": prior.shape.sizes.tolist(),
        "n_networks": n_networks,
        "n_weights": n_weights,
        "weights": np.round(prior.draws / WEIGHT_UNIT).astype(int).tolist(),
    }
    return json.dumps(data, separators=(",", ":")) + "\n"


def files() -> dict[str, str]:
    return {"forecaster.stan": program(), "forecaster.weights.json": weights()}


if __name__ == "__main__":
    for file, content in files().items():
        (SOURCE.parent / file).write_text(content, encoding="utf-8")
