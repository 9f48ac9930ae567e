"""Every command and its Python twin, as cold processes, on small and large inputs."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bnode_stan as bnode
from analyses.benchmarks.cases import EXAMPLES

SAMPLERS = ["nuts", "rwmh", "sgld", "pt", "adaptive-pt", "sft1", "sft2", "map", "mle"]
FIXED = {"chains": 2, "warmup": 20, "draws": 50, "max_depth": 4}
# Times, series, states and hidden units. The largest take minutes by default, so they get a fixed, short run.
SIZES = [(10, 1, 2, 4), (30, 25, 2, 16), (50, 1, 20, 16)]
LARGEST = [(50, 1, 2, 1000), (10_000, 1, 2, 4), (30, 500, 2, 4)]
STAGES = """
import json, sys, time
import bnode_stan as bnode
seconds = {}
def stage(name, call):
    began = time.perf_counter()
    result = call()
    seconds[name] = time.perf_counter() - began
    return result
model, frame = stage("read", lambda: (bnode.Model.from_toml(sys.argv[1]), bnode.read_table(sys.argv[2])))
fit = stage("fit", lambda: bnode.fit(model, frame, progress=False, **json.loads(sys.argv[3])))
forecast = stage("forecast", lambda: fit.forecast(4))
axes = stage("plot", forecast.plot)
stage("save", lambda: fit.save("twin.nc"))
stage("load", lambda: bnode.load("twin.nc"))
print(json.dumps(seconds))
"""
# A child's peak memory starts from its parent's, so a bare Python stands between.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, status)
"""


def process(folder: Path, *arguments: Any) -> tuple[float, float, int, str]:
    """Python's seconds, peak megabytes, exit status and output."""
    command = [sys.executable, "-c", METER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, megabytes, status = map(float, last.split())
    if status not in (0, 3):
        raise RuntimeError(done.stderr)
    return seconds, megabytes, int(status), output


def waves(times: int, series: int, states: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(times), range(series)], names=["time", "series"]).to_frame(
        index=False
    )
    angle = frame["time"] / max(8, times / 20) + frame["series"]
    columns = {f"x{i}": np.sin(angle + i) + rng.normal(0, 0.1, len(frame)) for i in range(states)}
    return frame.assign(**columns).round(4).drop(columns=["series"] * (series == 1))


def fitted(folder: Path, name: str, model: Path, data: Path, options: dict[str, Any]) -> dict[str, Any]:
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    command = [
        "forecast",
        data,
        "--model",
        model,
        "--horizon",
        4,
        "--out",
        tempfile.mkdtemp(dir=folder),
        *flags,
    ]
    seconds, megabytes, status, _ = process(folder, "-m", "bnode_stan", *command)
    _, twin_megabytes, _, stages = process(folder, "-c", STAGES, model, data, json.dumps(options))
    row = {"Fit": name, "Converged": status == 0, "Command, s": seconds, "MB": megabytes}
    return row | json.loads(stages) | {"Python, MB": twin_megabytes}


def fits(quick: bool) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, lynx = Path(scratch), (EXAMPLES / "lynx_hare.toml", EXAMPLES / "lynx_hare.csv")
        rows = [
            fitted(folder, f"Lynx-hare, {sampler}", *lynx, {"sampler": sampler})
            for sampler in (["map"] if quick else SAMPLERS)
        ]
        if not quick:
            bnode.fit(
                bnode.Model.from_toml(lynx[0]), bnode.read_table(lynx[1]), engine="cmdstan", **FIXED
            )  # compiles
            rows.append(fitted(folder, "Lynx-hare, cmdstan", *lynx, {"engine": "cmdstan"}))
        for times, series, states, hidden in SIZES[:1] if quick else SIZES + LARGEST:
            options = FIXED if quick or (times, series, states, hidden) in LARGEST else {}
            model = bnode.neural_ode([f"x{i}" for i in range(states)], hidden=[hidden], noise=0.1)
            (folder / "model.toml").write_text(model.to_toml(), encoding="utf-8")
            waves(times, series, states).to_csv(folder / "data.csv", index=False)
            weights = hidden * (2 * states + 1) + states
            name = (
                f"{times:,} times × {series} series, {states} states, {weights:,} weights"
                + ", short" * bool(options)
            )
            rows.append(fitted(folder, name, folder / "model.toml", folder / "data.csv", options))
        return rows


def _hub(data: Path) -> dict[str, tuple[str, str]]:
    vintages, places, tasks = (
        data.absolute() / "flusight" / x for x in ("vintages.parquet", "locations.csv", "tasks.json")
    )
    file = "hub/a-b/2025-01-11-a-b.csv"
    return {
        "hub train, 53 locations": (
            f"hub train {vintages} --locations {places} --as-of 2024-11-23 --out hub.nc",
            f"bnode.train_hub('{vintages}', locations='{places}', as_of='2024-11-23')",
        ),
        "hub forecast": (
            f"hub forecast {vintages} --fit hub.nc --locations {places} --tasks {tasks} --reference-date 2025-01-11"
            " --model-id a-b --out hub",
            f"bnode.forecast_hub('{vintages}', fit=bnode.load_hub_fit('hub.nc'), locations='{places}', tasks='{tasks}',"
            " reference_date='2025-01-11')",
        ),
        "hub validate": (
            f"hub validate {file} --tasks {tasks} --locations {places}",
            f"bnode.validate_hub('{file}', tasks='{tasks}', locations='{places}')",
        ),
    }


def commands(quick: bool, data: Path | None) -> list[dict[str, Any]]:
    built_in, school = (
        "--prevalence --population 763",
        "bnode.epidemic('in_bed', population=763, prevalence=True)",
    )
    table, sir = "bnode.read_table('school.csv')", "bnode.Model.from_toml('sir.toml')"
    pairs = {
        "`--help`, and `import bnode_stan`": ("--help", ""),
        "read, 9 rows": ("read school.csv", table),
        "read, 500 times × 500 series": ("read large.csv", "bnode.read_table('large.csv')"),
        "simulate": ("simulate --model sir.toml --times 0,1,2", f"{sir}.simulate([0, 1, 2])"),
        "export": (f"export school.csv {built_in} --out stan", f"bnode.export({school}, {table}, 'stan')"),
        "forecast, the README's example": (
            f"forecast school.csv {built_in} --horizon 5 --out out",
            f"bnode.fit({school}, {table}, horizon=5).forecast(5).plot()",
        ),
        "forecast from its saved fit": (
            "forecast out/fit.nc --horizon 5 --out again",
            "bnode.load('out/fit.nc').forecast(5).plot()",
        ),
        "backtest, 2 origins": (
            "backtest school.csv --model sir.toml --horizon 2 --origins 2 --out back",
            f"bnode.backtest({sir}, {table}, 2, origins=2)",
        ),
        "score": (
            "score back/forecasts.csv --truth school.csv",
            "bnode.score('back/forecasts.csv', 'school.csv')",
        ),
    } | (_hub(data) if data else {})
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("school.csv", "sir.toml"):
            (folder / name).write_bytes((EXAMPLES / name).read_bytes())
        waves(500, 500, 1).to_csv(folder / "large.csv", index=False)
        for name, (command, twin) in list(pairs.items())[: 2 if quick else None]:
            both = (
                process(folder, "-m", "bnode_stan", *command.split()),
                process(folder, "-c", f"import bnode_stan as bnode\n{twin}"),
            )
            rows.append(
                {
                    "Command": name,
                    "Seconds": both[0][0],
                    "MB": both[0][1],
                    "Python, s": both[1][0],
                    "Python, MB": both[1][1],
                }
            )
    return rows
