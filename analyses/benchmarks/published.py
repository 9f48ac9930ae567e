"""Published models with default settings, in seconds of CPU on one core. DATA/published holds their data."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from cmdstanpy import CmdStanModel

import bnode_stan as bnode
from analyses.studies import noisy
from bnode_stan.engines.cmdstan import executable

MODELS = Path(__file__).with_name("models")
BOEHM_BEST = -138.222
SCHMID_BETA = "0.4 + 0.3 * cos(1.5 * (sqrt(1 + 4 * t) - 1) + 0.7853982)"
Rows = list[dict[str, Any]]


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and the seconds of CPU of this process and its children."""
    began = sum(os.times()[:4])
    return work(*arguments, **options), sum(os.times()[:4]) - began


def ours(model: bnode.Model, frame: pd.DataFrame, **options: Any) -> tuple[Any, float]:
    return timed(bnode.fit, model, frame, cores=1, progress=False, **options)


def _mixing(who: str, draws: np.ndarray, seconds: float) -> dict[str, Any]:
    """From (parameters, chains, draws)."""
    ess, r_hat = array_stats.ess(draws).min(), array_stats.rhat(draws).max()
    return {"Fit": who, "CPU s": seconds, "R-hat": r_hat, "ESS": ess, "ESS/s": ess / seconds}


def swiss(data: Path) -> Rows:
    model, table = bnode.Model.from_toml(MODELS / "swiss.toml"), pd.read_csv(data / "published" / "swiss.csv")
    fit, seconds = ours(model, bnode.read_table(table), draws=250)
    drawn = np.array([fit.tree["posterior"][name] for name in model.parameters])
    survey = table.dropna().iloc[0]
    given = {"n": len(table) + 1, "cases": table["cases"], "survey_day": int(survey["t"])}
    peer = CmdStanModel(exe_file=executable((MODELS / "swiss.stan").read_text(encoding="utf-8")))
    theirs, their_seconds = timed(
        peer.sample,
        given | {"positive": int(survey["sero_pos"])},
        inits=[dict(zip(model.parameters, start, strict=True)) for start in drawn[..., -1].T[:2]],
        chains=2,
        parallel_chains=1,
        iter_warmup=150,
        iter_sampling=150,
        seed=1,
        show_progress=False,
    )
    their_draws = np.array([theirs.stan_variable(name).reshape(2, -1) for name in model.parameters])
    gap = (np.abs(drawn.mean((1, 2)) - their_draws.mean((1, 2))) / drawn.std((1, 2))).max()
    return [_mixing("Ours", drawn, seconds), _mixing("CmdStan", their_draws, their_seconds) | {"Gap": gap}]


def boehm(data: Path, python: str = sys.executable, seeds: Sequence[int] = (1,)) -> Rows:
    file, rows = data / "published" / "boehm.csv", []
    for seed in seeds:
        fit, seconds = ours(
            bnode.Model.from_toml(MODELS / "boehm.toml"), bnode.read_table(file), sampler="mle", seed=seed
        )
        rows.append(
            {
                "Fit": f"Ours, seed {seed}",
                "CPU s": seconds,
                "Best": f"{fit.tree['sample_stats']['lp'].item():.3f}",
            }
        )
    command = [python, Path(__file__).with_name("pypesto_peer.py"), file, "50"]
    seconds, ends = json.loads(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    )
    found = int((np.array(ends) > BOEHM_BEST - 0.1).sum())
    return [
        *rows,
        {
            "Fit": f"pyPESTO, 50 starts, of which {found} reach it",
            "CPU s": seconds,
            "Best": f"{max(ends):.3f}",
        },
    ]


def schmid_fit(seed: int, **options: Any) -> tuple[pd.DataFrame, Any, float]:
    """The 95% band of beta beside its true value and the true states, with the fit and its seconds."""
    seir = {"t0": 0, "initial": {"S": 995, "E": 4, "I": 1, "R": 0}}
    seir["flows"] = {"S -> E": "beta * S * I / 1000", "E -> I": "0.33 * E", "I -> R": "0.05 * I"}
    truth = bnode.Model(**seir, derived={"beta": SCHMID_BETA}).simulate(np.linspace(0, 130, 31)[1:])
    model = bnode.Model(
        **seir,
        networks={"contact": {"inputs": ["t"], "hidden": [6, 6]}},
        derived={"beta": "0.3 * exp(contact)"},
        parameters={"sd": "lognormal(log(10), 1)"},
        # The default noise on measured flows is too small and too coarse for so fast a beta.
        process_noise={"size": "lognormal(log(0.3), 0.5)", "step": 130 / 60},
        observe={"I": "normal(I, sd)", "R": "normal(R, sd)"},
    )
    fit, seconds = ours(model, noisy(truth[["time", "I", "R"]], 10, seed), seed=seed, **options)
    band = bnode.derive(fit, {"rate": "flow(S, E) * 1000 / (S * I)"}).quantiles([0.025, 0.975])
    band = band.pivot(index="time", columns="quantile", values="value").to_numpy()[: len(truth)]
    return truth.assign(low=band[:, 0], high=band[:, 1]), fit, seconds


def schmid(seeds: Sequence[int] = (1,)) -> Rows:
    rows = []
    for seed in seeds:
        band, fit, seconds = schmid_fit(seed)
        told = band[band["S"] > 50]  # later there is hardly anyone left to infect
        held = f"{told['beta'].between(told['low'], told['high']).sum()} of {len(told)}"
        rows.append(
            {
                "Seed": seed,
                "CPU s": seconds,
                "Converged": fit.diagnostics.converged,
                "Bands that hold β": held,
            }
        )
    return rows
