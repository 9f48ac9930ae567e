"""stan/forecaster.stan and its two scripts give the package's forecast."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cmdstanpy import CmdStanModel
from filelock import FileLock

import bnode_stan as bnode
from bnode_stan.draws.summary import LEVELS
from bnode_stan.engines.cmdstan import require_cmdstan
from bnode_stan.engines.install import build_environment
from bnode_stan.pretrained.projection import Reader
from bnode_stan.pretrained.tables import laid_out
from stan.forecast import forecaster_data
from stan.source import forecaster
from tests.stan.test_scripts import built_before, interpreter

STAN = Path(__file__).parents[2] / "stan"
LANGUAGES = ["py", pytest.param("R", marks=pytest.mark.r)]
HORIZON = 6


def waves(n_times, step, year, sizes):
    """Yearly waves of counts with a column for each size. Some rows are absent, and some cells are blank."""
    rng, time = np.random.default_rng(n_times), np.arange(n_times)[:, None]
    shared = 1.5 * np.sin(2 * np.pi * time / year) + 0.2 * rng.normal(size=time.shape)
    table = pd.DataFrame(rng.poisson(np.exp(shared) * sizes), dtype=float).add_prefix("place ")
    table.iloc[n_times // 2, 0] = np.nan
    table.insert(0, "date", pd.date_range(end="2024-02-03", periods=n_times, freq=step))
    return table.drop(index=n_times // 3) if n_times > 9 else table


def examples():
    """Each table with its ceiling."""
    several, daily, rates = (
        waves(600, "7D", 52.2, [400, 60, 3]),
        waves(200, "D", 365, [80]),
        waves(70, "7D", 52.2, [20]),
    )
    several.iloc[-2:, 2] = np.nan
    daily.loc[daily["date"].dt.day_of_week == 6, "place 0"] //= 3
    rates["place 0"] = 100 * rates["place 0"] / (rates["place 0"] + 7)
    blank_ends = waves(40, "7D", 52.2, [30])
    blank_ends.iloc[[0, -1], 1] = np.nan
    return {
        "daily": (daily, 0),
        "weekly": (blank_ends, 0),
        "short": (waves(5, "7D", 52.2, [30]), 0),
        "monthly": (waves(90, "MS", 12, [2000, 500]), 0),
        "several": (several, 0),
        "rates": (rates, 0),
        "percent": (rates, 100),
    }


def in_package(name):
    """The package's forecaster and its frame."""
    table, ceiling = examples()[name]
    frame = table.melt("date", var_name="series", value_name="cases").rename(columns={"date": "time"})
    return bnode.forecaster("cases", kind="percent" if ceiling else None), frame


def stan_data(name, horizon=HORIZON):
    table, ceiling = examples()[name]
    return forecaster_data(table, horizon, ceiling)[0]


@pytest.fixture(scope="module")
def folder():
    """The files as a user would copy them. The program is compiled once."""
    folder, cmdstan = built_before("forecaster"), require_cmdstan()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (build_environment(cmdstan) | {"CMDSTAN": str(cmdstan)}).items():
            patch.setenv(name, value)
        with FileLock(folder / "lock"):
            for name in "forecaster.stan", "forecaster.weights.json", "forecast.py", "forecast.R":
                if not (folder / name).exists() or (folder / name).read_bytes() != (STAN / name).read_bytes():
                    shutil.copy(STAN / name, folder)
            CmdStanModel(stan_file=folder / "forecaster.stan")
        yield folder


def sample(folder, data, **settings):
    model = CmdStanModel(stan_file=folder / "forecaster.stan")
    return model.sample(data, chains=1, seed=1, sig_figs=15, show_progress=False, **settings)


def run_script(folder, language, *arguments, name="forecast"):
    command = [*interpreter(language), folder / f"{name}.{language}", *map(str, arguments)]
    if language == "py":  # as `python forecast.py` does, so that it runs as a script
        command[2] = command[2].replace("sys.argv[0])", "sys.argv[0], run_name='__main__')")
    return subprocess.run(command, capture_output=True, text=True)


def assert_quantiles_of(draws, quantiles, n_behind):
    """The `quantiles` (levels, ...), which came from `n_behind` draws, fit the `draws` (draws, ...)."""
    for level, value in zip(LEVELS, quantiles, strict=True):
        error = 4.5 * np.sqrt(level * (1 - level) * (1 / len(draws) + 1 / n_behind))
        assert ((draws < value * (1 - 1e-8)).mean(axis=0) < level + error).all(), level
        assert ((draws <= value * (1 + 1e-8)).mean(axis=0) > level - error).all(), level


def packages_forecast(name):
    return bnode.fit(*in_package(name), draws=1000).forecast(HORIZON)


def paths_of(forecast):
    """(draws, times, series)."""
    drawn = forecast.draws["cases"].to_numpy()
    return drawn.reshape(drawn.shape[0] * drawn.shape[1], HORIZON, -1)


def test_the_files_are_what_make_stan_writes():
    stale = [name for name, text in forecaster.files().items() if (STAN / name).read_text("utf-8") != text]
    assert not stale, "Run make stan."


@pytest.mark.parametrize("name", examples())
def test_the_network_and_its_errors_are_the_packages(name, folder):
    model, frame = in_package(name)
    model, frame = model.settled(frame)
    reader = Reader(laid_out(model, frame).panel, model.weights)
    rows, hindsight = reader.ahead().rows, reader.hindsight()
    data = stan_data(name, 52) | {"save_network": 1}
    found = sample(folder, data, iter_warmup=0, iter_sampling=1, adapt_engaged=False).stan_variables()
    np.testing.assert_allclose(found["network_rows"].reshape(rows.shape), rows, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(found["network_sums"][0, 0], hindsight.sums, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(found["network_totals"][0, 0], hindsight.totals, rtol=1e-6, atol=1e-7)


def test_paths_are_joined_over_series_and_times_as_the_packages_are(folder):
    found = sample(folder, stan_data("monthly"), iter_warmup=200, iter_sampling=4000).stan_variables()
    paths = paths_of(packages_forecast("monthly"))
    assert_quantiles_of(paths.sum(axis=2), np.quantile(found["y_total"], LEVELS, axis=0), 4000)
    ranks = [pd.DataFrame(x.reshape(len(x), -1)).corr("spearman") for x in (paths, found["y_forecast"])]
    assert ranks[0].iloc[0, 1] > 0.2
    np.testing.assert_allclose(*ranks, atol=4.5 * np.sqrt(1 / len(paths) + 1 / 4000))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("name", ["daily", "monthly", "several", "percent"])
def test_a_script_gives_the_packages_forecast(name, language, folder, tmp_path):
    table, ceiling = examples()[name]
    table[::-1].to_csv(tmp_path / "data.csv", index=False)
    done = run_script(folder, language, tmp_path / "data.csv", HORIZON, tmp_path, *[ceiling] * bool(ceiling))
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert (tmp_path / "forecast.pdf").stat().st_size > 2000

    keys, forecast = ["quantile", "time", "series"], packages_forecast(name)
    written = pd.read_csv(tmp_path / "forecast.csv", parse_dates=["time"]).sort_values(keys)
    assert list(written) == ["time", "series", "quantile", "value"]
    assert (
        written[keys].to_numpy().tolist() == forecast.quantiles().sort_values(keys)[keys].to_numpy().tolist()
    )
    assert_quantiles_of(
        paths_of(forecast), written["value"].to_numpy().reshape(len(LEVELS), HORIZON, -1), 8000
    )
    assert (written["value"] % 1 == 0).all() == (not ceiling)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_script_with_too_few_draws_exits_with_status_3(language, folder, tmp_path):
    script = (folder / f"forecast.{language}").read_text()
    (folder / f"hasty.{language}").write_text(script.replace("2000", "30"))
    examples()["short"][0].to_csv(tmp_path / "data.csv", index=False)
    done = run_script(folder, language, tmp_path / "data.csv", 1, tmp_path, name="hasty")
    assert (done.returncode, "NOT CONVERGED" in done.stderr) == (3, True), done.stderr[-2000:]


@pytest.mark.r
def test_r_users_can_source_the_script(folder):
    code = f"""source({json.dumps((folder / "forecast.R").as_posix())})
    result <- forecast_series(data.frame(week = as.Date("2024-01-06") + 7 * 0:4, cases = c(1e5, NA, 2e5, 3e5, 4e5)), 1)
    stopifnot(result$converged, result$data$y[2] == -1, result$quantiles$time == "2024-02-10")
    stopifnot(identical(dim(result$fit$draws("y_total")), c(2000L, 4L, 1L)))
    pdf(NULL)
    plot_forecast(result)"""
    done = subprocess.run([*interpreter("R"), "-e", code.replace("\n", ";")], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("last_row", "said"),
    [
        ("2024-02-03,-1,2", "'-1' in column 'a' is not a number from 0 up"),
        ("2024-02-03,<5,2", "'<5' in column 'a'"),
        ("03/02/2024,1,2", "'03/02/2024' in the first column is not a date"),
        ("2024-01-27,1,2", "2024-01-27 has two rows"),
        ("2024-02-04,1,2", "2024-02-04 is not on the same weekday"),
        ("2024-02-03,1,", "Series 2 has fewer than 3 recent values"),
    ],
)
def test_a_script_names_what_is_wrong_with_a_file(last_row, said, language, folder, tmp_path):
    rows = ["date,a,b", "2024-01-06,1,", "2024-01-13,2,", "2024-01-20,3,1", "2024-01-27,4,2", last_row]
    (tmp_path / "data.csv").write_text("\n".join(rows) + "\n")
    done = run_script(folder, language, tmp_path / "data.csv", 4, tmp_path / "out")
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr[-2000:]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"period": 30}, "The period must be 1, 7 or"),
        ({"period": 1}, r"day\[2\] is not one period after"),
        ({"horizon": 53, "day": 7 * np.arange(58)}, "The horizon must be from 1 to 52"),
        ({"day": 20240101 + 7 * np.arange(11)}, "day must count days from 1 January 1970"),
        ({"y": [[1], [2], [-2], [4], [5]]}, "Series 1 is -2 in row 3"),
        ({"y": [[1], [2], [np.nan], [4], [5]]}, "or -1 if it is missing"),
        ({"y": [[1], [2], [2.5], [4], [5]]}, "not a count"),
        ({"ceiling": 1}, "above the ceiling of 1"),
        (
            {"n_times": 17, "day": 7 * np.arange(23), "y": [[1]] * 3 + [[-1]] * 14},
            "no value in its last 14 rows",
        ),
    ],
)
def test_the_program_rejects_bad_data(changes, said, folder):
    with pytest.raises(RuntimeError, match=said):
        sample(folder, stan_data("short") | changes)
