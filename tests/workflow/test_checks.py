"""Predictive checks, priors against posteriors, calibration and comparisons."""

import numpy as np
import pandas as pd
import pytest
from models import decay, decay_data, school
from scipy import stats

import bnode_stan as bnode
from bnode_stan.workflow import calibrate
from bnode_stan.workflow.compare import _error_of_mean


def long_decay(k=0.2, sd=0.3):
    time = np.arange(30) / 2
    return pd.DataFrame(
        {"time": time, "y": 10 * np.exp(-k * time) + np.random.default_rng(0).normal(0, sd, 30)}
    )


def line(sd):
    """y = slope * t with a normal prior, whose posterior and evidence are known."""
    return bnode.Model(
        parameters={"slope": f"normal(0, {sd})"},
        initial={"y": 0},
        equations={"y": "slope"},
        observe={"y": "normal(y, 1)"},
    )


LINE_DATA = pd.DataFrame({"time": np.arange(6.0), "y": [0.3, 0.8, 2.4, 2.6, 4.5, 4.9]})


def test_prior_draws_have_the_priors_spread():
    check = bnode.prior_check(line(2), LINE_DATA, draws=4000)
    assert check.draws["y"].std(["chain", "draw"]).to_numpy() == pytest.approx(
        np.hypot(2 * np.arange(6), 1), rel=0.05
    )
    assert not check.findings()
    assert len(check.plot()) == 2


def test_a_prior_that_cannot_give_the_data_is_named():
    assert 'The data of "y" are higher' in " ".join(bnode.prior_check(line(0.01), LINE_DATA).findings())


def test_a_prior_check_takes_networks_dates_and_series():
    frame = pd.concat([school().assign(series=name) for name in ("north", "south")])
    table = bnode.prior_check(
        bnode.epidemic("in_bed", population=763, prevalence=True), frame, draws=300
    ).table
    assert list(table["series"]) == ["north", "south"]
    assert (table["cov95"] > 0.7).all()


def test_a_posterior_check_passes_the_true_model_and_fails_a_wrong_one():
    assert not bnode.posterior_check(bnode.fit(decay(), long_decay())).findings()
    wrong = decay(
        equations={"y": "-k"},
        parameters={"k": "normal(0, 1)", "sd": "lognormal(0, 1)"},
        observe={"y": "normal(y, sd)"},
    )
    assert "stay on one side" in " ".join(bnode.posterior_check(bnode.fit(wrong, long_decay())).findings())


def test_prior_against_posterior_matches_the_known_answer():
    model = line(2).replace(parameters={"slope": "normal(0, 2)", "unused": "normal(0, 1)"})
    updating = bnode.prior_vs_posterior(bnode.fit(model, LINE_DATA, draws=1000))
    precision = 1 / 4 + 55
    mean = LINE_DATA["time"] @ LINE_DATA["y"] / precision
    assert updating.table["narrowing"].tolist() == pytest.approx([1 - 0.5 / np.sqrt(precision), 0], abs=0.08)
    assert updating.table.loc["slope", "prior_level"] == pytest.approx(stats.norm(0, 2).cdf(mean), abs=0.01)
    assert not updating.findings()
    assert len(updating.plot()) == 2
    assert (
        '"slope" far above'
        in bnode.prior_vs_posterior(bnode.fit(line(0.05), LINE_DATA.assign(y=10))).findings()[0]
    )


QUICK = {"chains": 1, "warmup": 30, "draws": 100, "cores": 1}


def test_calibration_passes_a_right_fit_and_fails_an_overconfident_one():
    right = bnode.calibrate(line(2), LINE_DATA, 40, **QUICK)
    assert right.table.loc["slope", "p_uniform"] > 0.01
    assert right.table.loc["slope", "cov90"] > 0.75
    assert len(right.plot()) == 2 * len(right.table)
    cold = bnode.calibrate(line(2), LINE_DATA, 20, temperature=0.01, **QUICK)
    assert cold.table.loc["slope", "cov90"] < 0.4


def test_recovery_holds_the_given_truth():
    found = bnode.calibrate(decay(), long_decay(), 3, truth={"k": 0.3}, **QUICK).replicates.query(
        "name == 'k'"
    )
    assert found["truth"].tolist() == [0.3] * 3
    assert found["q50"].to_numpy() == pytest.approx(0.3, abs=0.03)
    assert found["q50"].nunique() == 3


def test_replicates_keep_the_gaps_and_the_prior_of_the_real_data(monkeypatch):
    fits = []
    monkeypatch.setattr(
        calibrate, "fit", lambda *given, **keys: fits.append(bnode.fit(*given, **keys)) or fits[-1]
    )
    frame = school().assign(in_bed=lambda rows: rows["in_bed"].mask(rows.index == 3))
    bnode.calibrate(
        bnode.epidemic("in_bed", population=763, prevalence=True), frame, 2, **QUICK | {"draws": 10}
    )
    assert fits[0].scales == fits[1].scales
    assert fits[0].scales["peak(in_bed)"] == 298
    assert fits[0].frame["in_bed"].isna().tolist() == frame["in_bed"].isna().tolist()
    assert not fits[0].frame.equals(fits[1].frame)


def test_evidence_ranks_models_as_the_exact_answer_does():
    table = bnode.compare({"vague": line(30), "apt": line(1)}, LINE_DATA, "evidence")
    time = LINE_DATA["time"].to_numpy()
    exact = [
        stats.multivariate_normal(cov=np.eye(6) + sd**2 * np.outer(time, time)).logpdf(LINE_DATA["y"])
        for sd in (1, 30)
    ]
    assert list(table.index) == ["apt", "vague"]
    assert (np.abs(table["log_evidence"] - exact) < 4 * table["log_evidence_error"]).all()
    odds = table["probability"].iloc[0] / table["probability"].iloc[1]
    assert np.log(odds) == pytest.approx(exact[0] - exact[1], abs=4 * table["behind_error"].iloc[1])


def test_the_error_of_a_gap_allows_for_rounds_that_overlap():
    shocks = np.random.default_rng(0).normal(size=(500, 43))
    gaps = sum(shocks[:, lag : lag + 40] for lag in range(4))
    claimed = np.sqrt(np.mean([_error_of_mean(row, 3) ** 2 for row in gaps]))
    assert claimed == pytest.approx(gaps.mean(axis=1).std(), rel=0.15)


def test_forecasts_rank_the_true_model_first():
    models = {"straight": decay(equations={"y": "-k"}), "true": decay()}
    table = bnode.compare(models, long_decay(), origins=4, **QUICK)
    assert list(table.index) == ["true", "straight"]
    assert table.loc["straight", "behind"] > table.loc["straight", "behind_error"] > 0


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (decay(observe={"z": "normal(y, 1)"}), "different columns"),
        (decay(window=2), "different rows"),
        (decay(parameters={"k": "flat"}), "flat prior"),
        (decay(observe={"y": "poisson(y)"}), "densities"),
    ],
)
def test_evidence_that_cannot_be_compared_is_refused(other, message):
    with pytest.raises(bnode.InputError, match=message):
        bnode.compare({"one": decay(), "other": other}, decay_data(), "evidence")


def test_a_path_that_process_noise_bends_to_the_data_raises_no_alarm():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": range(150), "y": rng.normal(size=150).cumsum() + rng.normal(0, 0.5, 150)})
    walk = bnode.Model(
        initial={"y": 0},
        equations={"y": 0},
        observe={"y": "normal(y, 0.5)"},
        process_noise=1,
        scales={"rate(y)": 1, "pace()": 1},
    )
    check = bnode.posterior_check(bnode.fit(walk, frame))
    assert check.table["cov50"].item() > 0.65
    assert not check.findings()
