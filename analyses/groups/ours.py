"""One default fit on one core, as a process of its own: ours.py FOLDER SEED."""

import json
import sys
from pathlib import Path

import bnode_stan as bnode

folder = Path(sys.argv[1])
model = bnode.Model.from_toml(folder / "model.toml")
fit = bnode.fit(model, bnode.read_table(folder / "data.csv"), seed=int(sys.argv[2]), cores=1, progress=False)
drawn = {name: fit.tree["posterior"][name].to_numpy().tolist() for name in model.parameters}
print(json.dumps({"converged": fit.diagnostics.converged, "draws": drawn}))
