"""Our default fit beside each peer: cold processes, one after the other, on the same cores."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from analyses.benchmarks.cases import Case, case
from analyses.benchmarks.judging import converged, worst
from bnode_stan.engines.cmdstan import executable

FIELDS = ["lotka_volterra", "seir", "brusselator"]  # which also meet the textbook model
PEERS = dict.fromkeys([*FIELDS, "van_der_pol", "exact"], "neural") | {
    "epidemic": "epidemic",
    "lynx_hare": "stan",
    "sir": "stan",
}
PATIENCE = 6  # times our own time, after which a peer on the same density is stopped
RATE_SECONDS = 40  # for a peer that is judged by its ESS a second
FIRST_CHECK = 250  # draws a chain, at which a default fit is first judged
# A chain has a core, so XLA's own threads would only get in its way.
ONE_THREAD = {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}


def timed(module: str, *arguments: Any) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", f"analyses.benchmarks.{module}", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began


def figures(chosen: Case, file: Path, seconds: float) -> dict[str, Any]:
    """`gap` is the largest difference from our means, in our sds. `rmse` is of the median trend, on held-out data."""
    if not file.exists():
        return {"seconds": seconds, "converged": False}
    drawn, ours = np.load(file), np.load(file.with_name("ours.npz"))
    r_hat, ess = worst(drawn["trends"], drawn["named"])
    gaps = [
        np.abs(drawn[x].mean(axis=(0, 1)) - ours[x].mean(axis=(0, 1))) / ours[x].std(axis=(0, 1))
        for x in ("trends", "named")
    ]
    held = chosen.data[list(chosen.model.system.observations)][-chosen.horizon :].to_numpy()
    return {
        "seconds": seconds,
        "converged": converged(drawn["trends"], drawn["named"]),
        "r_hat": r_hat,
        "ess": ess,
        "gap": max(gap.max(initial=0) for gap in gaps),
        "rmse": np.sqrt(np.mean((np.median(drawn["trends"], axis=(0, 1)) - held) ** 2))
        if chosen.held_out
        else np.nan,
    }


def race(name: str, seed: int, peer: str) -> list[dict[str, Any]]:
    chosen = case(name, seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "model.toml").write_text(chosen.model.to_toml(), encoding="utf-8")
        chosen.seen.to_csv(folder / "data.csv", index=False)
        times = {"ours": timed("ours", folder, seed, chosen.horizon)}
        if peer == "stan":
            built = executable(Path(__file__).with_name(f"{name}.stan").read_text(encoding="utf-8"))
            times[peer] = timed("stan_peer", folder, built, seed, chosen.horizon)
        else:
            from analyses.benchmarks.handover import checked

            by_rate = peer == "textbook" or name == "exact"
            if not by_rate and np.load(folder / "ours.npz")["trends"].shape[1] > FIRST_CHECK:
                times["first_check"] = timed("ours", folder, seed, chosen.horizon, FIRST_CHECK)
            given = checked(chosen, seed, float(np.load(folder / "ours.npz")["step"]), PEERS[name])
            (folder / "given.pickle").write_bytes(pickle.dumps(given | {"needs_draws": by_rate}))
            allowed = RATE_SECONDS if by_rate else PATIENCE * times["ours"]
            times[peer] = timed("jax_peer", folder, peer, time.time() + allowed)
        return [
            {"problem": name, "seed": seed, "fit": fit, **figures(chosen, folder / f"{fit}.npz", seconds)}
            for fit, seconds in times.items()
        ]
