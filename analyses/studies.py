"""What the analyses share: their options, runs that can be stopped and continued, and how results are written."""

import argparse
import hashlib
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from loky import ProcessPoolExecutor, as_completed
from matplotlib.figure import Figure

import bnode_stan as bnode

MARKER = "<!-- The rest of this file is written by run.py. -->"
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"
SHORT = {"chains": 1, "warmup": 10, "draws": 10}


@dataclass(frozen=True)
class Study:
    folder: Path
    out: Path
    quick: bool
    cores: int | None
    data: Path | None = None

    @classmethod
    def from_arguments(cls, script: str, description: str | None, needs_data: bool = False) -> "Study":
        folder = Path(script).parent
        parser = argparse.ArgumentParser(description=description)
        if needs_data:
            parser.add_argument("data", type=Path, help="the folder of data that the README lists")
        parser.add_argument("--quick", action="store_true", help="tiny runs, written under out/")
        parser.add_argument("--out", type=Path)
        parser.add_argument("--cores", type=int)
        given = parser.parse_args()
        given.out = given.out or (Path("out") / folder.name if given.quick else folder)
        (given.out / ".checkpoints").mkdir(parents=True, exist_ok=True)
        matplotlib.use("agg")
        return cls(folder, **vars(given))

    def each(self, work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Every task's result, a task to a core. Those kept in .checkpoints are not run again."""
        keys = [hashlib.sha256(repr((work.__name__, task)).encode()).hexdigest()[:20] for task in tasks]
        files = [self.out / ".checkpoints" / key for key in keys]
        with ProcessPoolExecutor(self.cores) as pool:
            waiting = {
                pool.submit(work, *task): f for task, f in zip(tasks, files, strict=True) if not f.exists()
            }
            for done, future in enumerate(as_completed(waiting), 1):
                waiting[future].write_bytes(pickle.dumps(future.result()))
                print(f"{done} of {len(waiting)} runs", flush=True)
        return [pickle.loads(file.read_bytes()) for file in files]

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=70)

    def results(self, tables: dict[str, pd.DataFrame]) -> None:
        """Put each table under its heading at the end of the README."""
        write_results(self.folder / "README.md", self.out / "README.md", tables)


def write_results(source: Path, target: Path, tables: dict[str, pd.DataFrame]) -> None:
    text = source.read_text(encoding="utf-8").split(MARKER)[0] + MARKER + "\n"
    text += "".join(f"\n## {heading}\n\n{markdown(table)}\n" for heading, table in tables.items())
    target.write_text(text, encoding="utf-8")


def markdown(table: pd.DataFrame) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if not isinstance(value, float):
            return str(value)
        return "" if np.isnan(value) else f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"

    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)


def noisy(truth: pd.DataFrame, sd: Any, seed: int) -> pd.DataFrame:
    values = truth.set_index("time")
    return (values + sd * np.random.default_rng(seed).standard_normal(values.shape)).reset_index()


def timed_forecast(
    model: bnode.Model, seen: pd.DataFrame, horizon: int, **options: Any
) -> tuple[Any, Any, float]:
    """A fit on one core, its forecast, and the seconds of CPU that they took."""
    began = time.process_time()
    fit = bnode.fit(model, seen, horizon=horizon, cores=1, progress=False, **options)
    return fit, fit.forecast(horizon), time.process_time() - began


def mixing(draws: np.ndarray) -> tuple[float, float]:
    """The worst R-hat and bulk ESS of (quantities, chains, draws). Draws that never moved have an ESS of 1."""
    draws = np.nan_to_num(draws, nan=1e300, posinf=1e300, neginf=-1e300)
    if (np.ptp(draws, axis=-1) == 0).all(axis=-1).any():
        return np.inf, 1.0
    half = draws.shape[-1] // 2
    split = draws if draws.shape[1] > 1 else draws[..., : 2 * half].reshape(len(draws), 2, half)
    with np.errstate(all="ignore"):
        return float(np.nanmax(array_stats.rhat(split))), float(np.nanmin(array_stats.ess(draws)))


def band(draws: Any) -> np.ndarray:
    """The 2.5, 50 and 97.5% quantiles of (chains, draws, times)."""
    return np.quantile(
        np.nan_to_num(draws, nan=np.inf), [0.025, 0.5, 0.975], axis=(0, 1), method="inverted_cdf"
    )


def draw_band(ax: Any, times: Any, quantiles: np.ndarray, colour: str, label: str | None = None) -> None:
    finite = np.where(np.abs(quantiles) < 1e100, quantiles, np.nan)
    ax.plot(times, finite[1], color=colour, label=label)
    ax.fill_between(times, finite[0], finite[2], color=colour, alpha=0.25, linewidth=0)
