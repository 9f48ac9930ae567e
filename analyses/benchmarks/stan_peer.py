"""A compiled program on CmdStan's defaults: stan_peer.py FOLDER EXECUTABLE SEED HORIZON."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel

from analyses.benchmarks.judging import converged

folder, seed, horizon = Path(sys.argv[1]), int(sys.argv[3]), int(sys.argv[4])
table = pd.read_csv(folder / "data.csv").drop(columns="time").convert_dtypes()
data = {"n": len(table), "horizon": horizon, **table.to_dict("list")}
inits = 1.0 if "in_bed" in data else None  # from the default range, the SIR's solver can stop a chain
fit = CmdStanModel(exe_file=sys.argv[2]).sample(data, seed=seed, inits=inits, show_progress=False)
drawn = {name: fit.stan_variable(name) for name in ("trends", "named")}
drawn = {name: values.reshape(4, -1, *values.shape[1:]) for name, values in drawn.items()}
print(converged(**drawn))
np.savez(folder / "stan.npz", **drawn)
