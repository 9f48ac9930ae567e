"""One default fit, as a process of its own: ours.py FOLDER SEED HORIZON [DRAWS]."""

import sys
from pathlib import Path

import numpy as np

import bnode_stan as bnode

folder, seed, horizon = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
draws = int(sys.argv[4]) if sys.argv[4:] else None
model = bnode.Model.from_toml(folder / "model.toml")
frame = bnode.read_table(folder / "data.csv")
fit = bnode.fit(model, frame, horizon=horizon, seed=seed, draws=draws, progress=False)
drawn = fit.forecast(horizon).draws
np.savez(
    folder / ("first_check.npz" if draws else "ours.npz"),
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
