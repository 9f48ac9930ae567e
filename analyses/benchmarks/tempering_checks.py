"""The samplers against known answers, and on a network. See tempering.md."""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import tempering_cases as cases
from scipy.stats import norm
from tempering_cases import record, timed_fit

from bnode_stan.engines.stanli import InProcess
from bnode_stan.samplers.runner import Run

SHORT = {"draws": 400, "warmup": 600, "rungs": 6, "hottest_power": 0.3}
LYNX_RUNS = {
    "rwmh": ("rwmh", {}),
    "rwmh without jumps": ("rwmh", {"jumps": 0}),
    "sgld": ("sgld", {}),
    "pt": ("pt", {}),
    "adaptive-pt": ("adaptive-pt", {}),
    **{
        f"pt {kernel} {swaps}": ("pt", SHORT | {"kernel": kernel, "swaps": swaps})
        for kernel in ("rwmh", "hmc")
        for swaps in ("even-odd", "neighbour", "random")
    },
    "sft1": ("sft1", {"chains": 2, "warmup": 1000, "draws": 500}),
    "sft2": ("sft2", {"chains": 2, "warmup": 1000, "draws": 500}),
}
NETWORK_RUNS = {
    "nuts, process noise": ("nuts", True, {"draws": 200}),
    "sgld, process noise": ("sgld", True, {"draws": 200, "chains": 4}),
    "pt, exact": ("pt", False, {"draws": 50, "warmup": 60, "rungs": 3, "max_steps": 16}),
    "sft1, exact": ("sft1", False, {"draws": 50, "warmup": 60, "rungs": 3, "max_steps": 16}),
    "sft2, exact": ("sft2", False, {"draws": 50, "warmup": 60, "rungs": 3, "max_steps": 16}),
}


def verdict(fit):
    found = fit.diagnostics
    row = {"converged": found.converged, "r_hat": found.r_hat, "ess": found.ess}
    if "tempering" in fit.tree:
        ladder = fit.tree["tempering"]
        row |= {"rungs": ladder.sizes["rung"], "round_trips": int(ladder["round_trips"].sum())}
    return row


def lynx(data, chosen):
    """Errors of the means and sds, in the combined Monte Carlo errors of the fit and of posteriordb."""
    from arviz_stats.base import array_stats

    known = pd.read_csv(data / "posteriordb" / "reference_summary.csv")[:8]
    for name in chosen or LYNX_RUNS:
        sampler, settings = LYNX_RUNS[name]
        fit, spent = timed_fit(cases.lynx_hare(data, solver="rk4", step=0.25), sampler, **settings)
        draws = np.array([fit.tree["posterior"][parameter] for parameter in cases.LYNX_PARAMETERS])
        row = {"run": name}
        for moment, found in ("mean", draws.mean(axis=(1, 2))), ("sd", draws.std(axis=(1, 2))):
            error = np.hypot(array_stats.mcse(draws, method=moment), known[f"mcse_{moment}"])
            row[f"worst_{moment}_z"] = (abs(found - known[moment]) / error).max()
            row[f"worst_{moment}_error_in_sds"] = (abs(found - known[moment]) / known["sd"]).max()
        record("lynx_hare", "run", row | verdict(fit) | spent)


def weights(_, chosen):
    """Default settings. The likelihood is even and narrow, so the prior at ±3 sets the weights."""
    priors = {"uniform(-15, 15)": 0.5, "normal(2, 3)": 1 / (1 + norm.pdf(-3, 2, 3) / norm.pdf(3, 2, 3))}
    for sampler in chosen or ("pt", "adaptive-pt", "sft1"):
        for prior, right in priors.items():
            fit, spent = timed_fit(cases.two_modes(prior), sampler)
            row = {"sampler": sampler, "prior": prior, "right": right}
            row["found"] = float((fit.tree["posterior"]["c"] > 0).mean())
            record("weights", ["sampler", "prior"], row | verdict(fit) | spent)


def hidden(_, chosen):
    """Five unknowns and the noise from V alone, from starts drawn from the priors."""
    truth = {"a": 0.2, "b": 0.2, "c": 3, "V0": -1, "R0": 1, "sd": 0.5}
    for sampler in chosen or ("sft1", "sft2"):
        fit, spent = timed_fit(cases.voltage_only(), sampler, start="prior", chains=2, warmup=600, draws=500)
        for name, value in truth.items():
            found = fit.summary().loc[name]
            row = {"sampler": sampler, "parameter": name, "truth": value, "mean": found["mean"]}
            record("hidden", ["sampler", "parameter"], row | {"sd": found["sd"]} | verdict(fit) | spent)


def network(_, chosen):
    """`outside_stan` is the share of the chains' CPU time that is not in the engine's density calls."""
    for name in chosen or NETWORK_RUNS:
        sampler, noisy, settings = NETWORK_RUNS[name]
        case = cases.predator_prey_network(**({} if noisy else {"process_noise": False}))
        clock = Clock()
        with (
            clock.on(Run, "draws"),
            clock.on(InProcess, "log_density"),
            clock.on(InProcess, "log_density_gradient"),
        ):
            fit, spent = timed_fit(case, sampler, **{"chains": 2} | settings)
        path = fit.tree["posterior"].to_dataset()[["x1", "x2"]].mean(["chain", "draw"]).to_dataarray()
        row = {
            "run": name,
            "rms_residual": np.sqrt(np.mean(np.square(path.T - case[1][["x1", "x2"]].to_numpy()))),
        }
        row["outside_stan"] = np.nan if sampler == "nuts" else 1 - clock.inside / clock.whole
        record("network", "run", row | {"rms_residual": float(row["rms_residual"])} | verdict(fit) | spent)


class Clock:
    """Adds up the CPU time of the outermost timed calls, and of the timed calls within a run."""

    def __init__(self):
        self.whole, self.inside, self._running = 0.0, 0.0, False

    def on(self, owner, name):
        original = getattr(owner, name)

        def timed(*arguments):
            self._running |= owner is Run
            started = time.thread_time()
            result = original(*arguments)
            if owner is Run:
                self.whole, self._running = self.whole + time.thread_time() - started, False
            elif self._running:
                self.inside += time.thread_time() - started
            return result

        return patch.object(owner, name, timed)


def main():
    checks = {check.__name__: check for check in (lynx, weights, hidden, network)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with classic/ and posteriordb/")
    parser.add_argument("check", choices=checks)
    parser.add_argument("runs", nargs="*", help="by default all")
    options = parser.parse_args()
    checks[options.check](options.data, options.runs)


if __name__ == "__main__":
    main()
