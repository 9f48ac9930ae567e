"""One default fit, as a process of its own: ours.py FOLDER SEED HORIZON."""

import sys
from pathlib import Path

import numpy as np

import bnode_stan as bnode

folder, seed, horizon = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
model = bnode.Model.from_toml(folder / "model.toml")
fit = bnode.fit(model, bnode.read_table(folder / "data.csv"), horizon=horizon, seed=seed, progress=False)
drawn = fit.forecast(horizon).draws
np.savez(
    folder / "ours.npz",
    trends=np.stack([drawn[f"{column}_trend"] for column in model.system.observations], axis=-1),
    named=np.moveaxis(
        np.reshape(
            [fit.tree["posterior"][x] for x in fit.model.system.parameters], (-1, 4, drawn.sizes["draw"])
        ),
        0,
        -1,
    ),
    step=fit.stepping.step,
)
