"""Series fitted apart, backtests, and the executors that they run on."""

import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import decay

import bnode_stan as bnode
from bnode_stan.cli import main
from bnode_stan.results.many import thinned

QUICK = {"chains": 2, "warmup": 30, "draws": 40}


def series(rate, times=range(12)):
    noise = np.random.default_rng(0).normal(0, 0.3, len(times))
    return pd.DataFrame({"time": times, "y": 10 * np.exp(-rate * np.array(times)) + noise})


TWO = pd.concat([series(0.1).assign(series="01"), series(0.5, range(9)).assign(series="b")])


def test_series_apart_are_fitted_saved_and_forecast_as_if_alone(tmp_path):
    fits = bnode.fit_apart(decay(), TWO, **QUICK)
    alone = bnode.fit(decay(), series(0.5, range(9)), **QUICK).forecast(2).quantiles()
    table = fits.forecast(2).quantiles()
    assert list(table) == ["time", "series", "variable", "quantile", "value"]
    pd.testing.assert_frame_equal(
        table[table["series"] == "b"].drop(columns="series").reset_index(drop=True), alone
    )
    assert fits.summary()["mean"]["01", "k"] == pytest.approx(0.1, abs=0.02)
    assert fits.tree["posterior"]["y"].dims == ("chain", "draw", "time", "series")
    assert "01: " in str(fits.diagnostics)
    fits.save(tmp_path / "fit.nc")
    loaded = bnode.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.forecast(2).quantiles(), table)
    pd.testing.assert_frame_equal(loaded.summary(), fits.summary())
    assert [ax.get_title() for ax in loaded.forecast(1).plot()] == ["01", "b"]


def test_a_bad_series_is_named_before_any_is_fitted():
    with pytest.raises(bnode.InputError, match=r'series "b".*not above 0'):
        bnode.fit_apart(decay(observe={"y": "lognormal(log(y), 1)"}), TWO.assign(y=[1] * 12 + [0] * 9))


def test_data_after_an_origin_do_not_change_its_forecast():
    dates = pd.date_range("2024-01-06", periods=10, freq="7D")
    frame = pd.DataFrame({"time": dates, "cases": [5, 9, 14, 30, 41, 60, 55, 70, 40, 22]})
    changed = frame.assign(cases=np.where(dates > "2024-02-03", 9999, frame["cases"]))
    first, second = (
        bnode.backtest(bnode.epidemic(population=1e6), data, 2, origins=["2024-02-05"], **QUICK)
        for data in (frame, changed)
    )
    assert first.forecasts["origin"].unique().tolist() == [dates[4]]
    pd.testing.assert_frame_equal(first.forecasts, second.forecasts)
    pd.testing.assert_frame_equal(first.baseline, second.baseline)
    assert first.scores.tasks["observed"].tolist() == [60, 55]
    assert (second.scores.tasks["wis"] > first.scores.tasks["wis"]).all()


def test_the_baseline_is_a_random_walk_in_the_log():
    frame = pd.DataFrame({"time": range(9), "y": np.expm1([3, 2, 3, 2, 3, 2, 3, 2, 3])})
    baseline = bnode.backtest(decay(), frame, 4, origins=[4], **QUICK).baseline.set_index(
        ["horizon", "quantile"]
    )
    expected = np.expm1([3, 3 + 1.959964, 3 + 2 * 1.959964])
    np.testing.assert_allclose(baseline["value"][[(4, 0.5), (1, 0.975), (4, 0.975)]], expected, rtol=1e-5)


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        return super().submit(*arguments)


def test_a_stopped_backtest_resumes(tmp_path):
    def run(frame):
        with Counting(1) as pool:
            result = bnode.backtest(
                decay(), frame, 2, origins=[4, 6, 8], executor=pool, checkpoints=tmp_path, **QUICK
            )
        return result.forecasts, pool.submitted

    whole, _ = run(series(0.2))
    next(tmp_path.iterdir()).unlink()
    resumed, submitted = run(series(0.2))
    assert submitted == 1
    pd.testing.assert_frame_equal(resumed, whole)
    revised = series(0.2).assign(y=lambda frame: frame["y"] + (frame["time"] == 5))
    assert run(revised)[1] == 2


def test_the_command_scores_each_series_and_flags_unconverged_rounds(tmp_path, capsys):
    TWO.to_csv(tmp_path / "data.csv", index=False)
    model = '[parameters]\nk = "lognormal(-1, 1)"\n[initial]\ny = 10\n[equations]\ny = "-k * y"\n'
    (tmp_path / "m.toml").write_text(model + '[observe]\ny = "normal(y, 0.3)"')
    command = (
        f"backtest {tmp_path}/data.csv --model {tmp_path}/m.toml --apart --origins 2 --horizon 2 --cores 1"
    )
    assert main([*command.split(), "--draws", "20", "--out", str(tmp_path / "out")]) == 3
    assert "NOT CONVERGED: 4 rounds" in capsys.readouterr().err
    table = pd.read_csv(tmp_path / "out" / "by_series.csv", dtype={"series": str})
    assert table["series"].tolist() == ["01", "b"]
    assert (table["rel_wis"] < 1).all()


def test_a_backtest_shows_each_rounds_verdict_even_when_it_resumes(tmp_path, capsys):
    frame = series(0.2, range(14))
    frame.loc[7:, "y"] += 8
    frame.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "m.toml").write_text(decay().to_toml())
    command = f"backtest {tmp_path}/data.csv --model {tmp_path}/m.toml --at 5,12 --horizon 1 --cores 1"
    for _ in range(2):
        assert main([*command.split(), "--out", str(tmp_path / "out")]) == 3
        assert (
            "DOES NOT FIT THE DATA: 1 round, marked in the column verdict.\nAt the origin 12: "
            in capsys.readouterr().err
        )
    rounds = pd.read_csv(tmp_path / "out" / "forecasts.csv").drop_duplicates("origin")
    assert rounds[["converged", "verdict"]].to_numpy().tolist() == [[True, "sound"], [True, "misfit"]]
    assert "did not fit their data" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_forecasts_of_series_with_unequal_runs_are_saved_without_blanks():
    fits = [bnode.fit(decay(), series(0.1), horizon=2, chains=2, draws=draws) for draws in (20, 40)]
    apart = bnode.Fits({name: thinned(one, 20) for name, one in zip("ab", fits, strict=True)})
    apart.forecast(2)
    assert apart.tree["predictions"]["y"].notnull().all()


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results(tmp_path):
    from distributed import Client

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", str(Path(sys.executable).with_name("dask"))
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    keys = {"origins": 6, "apart": True, **QUICK}
    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(
                subprocess.Popen([dask, *arguments, *local], stderr=subprocess.DEVNULL, cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=120))
        client.wait_for_workers(2, timeout=120)
        finished_at_kill = []

        def kill_midway():
            deadline = time.monotonic() + 120
            while not list(tmp_path.glob("round-*")) and time.monotonic() < deadline:
                time.sleep(0.02)
            workers[0].kill()
            finished_at_kill.append(len(list(tmp_path.glob("round-*"))))

        killer = threading.Thread(target=kill_midway)
        killer.start()
        shared = bnode.backtest(decay(), TWO, 2, executor=address, checkpoints=tmp_path, **keys)
        killer.join()
    assert 0 < finished_at_kill[0] < len(list(tmp_path.glob("round-*")))
    pd.testing.assert_frame_equal(
        shared.forecasts, bnode.backtest(decay(), TWO, 2, cores=2, **keys).forecasts
    )
