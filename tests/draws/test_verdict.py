"""The checks on plain arrays, and the verdict that they give."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnode_stan.draws.diagnostics import judge
from bnode_stan.draws.replicates import Replicated, verdict_on
from bnode_stan.draws.verdict import Verdict

WEEKS = pd.date_range("2024-01-06", periods=20, freq="7D")
WAVE = 20 + 200 * np.exp(-(((np.arange(20) - 10) / 4) ** 2))


def counts(changes=(), mean=WAVE, seed=0):
    rng = np.random.default_rng(seed)
    observed = rng.poisson(mean).astype(float)
    for index, value in dict(changes).items():
        observed[index] = value
    return Replicated("cases", WEEKS, observed, rng.poisson(mean, (1000, 20)).astype(float))


def test_data_like_their_replicates_are_seldom_doubted_and_hardly_ever_refused():
    states = [verdict_on([counts(mean=WAVE / 10 ** (seed % 4), seed=seed)]).state for seed in range(200)]
    assert states.count("misfit") <= 1
    assert states.count("sound") > 175


@pytest.mark.parametrize(("value", "side"), [(400, "above"), (0, "below")])
def test_a_latest_report_that_the_fit_does_not_follow_is_named(value, side):
    verdict = verdict_on([counts({18: value, 19: np.nan})])
    first = verdict.findings[0]
    assert (first.kind, first.variable, first.time, first.value) == ("latest", "cases", "2024-05-11", value)
    assert (verdict.state, verdict.trusted) == ("latest", True)
    assert f'The latest report of "cases", {value} on 2024-05-11, is far {side}' in str(verdict)
    assert "nothing amiss" not in str(verdict)


def test_a_report_within_the_bands_is_named_if_the_model_takes_it_for_faulty():
    verdict = verdict_on([replace(counts(), faulty=np.arange(20) // 19 * 0.6)])
    assert verdict.state == "latest"
    assert "60% chance" in str(verdict)


def test_an_earlier_outlier_is_named_and_is_no_misfit():
    verdict = verdict_on([counts({4: 900})])
    assert [(x.time, x.value) for x in verdict.findings if x.kind == "outlier"] == [("2024-02-03", 900)]
    assert verdict.state == "doubtful"


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (replace(counts(), observed=2 * WAVE), "outside the fit's 95% band"),
        (
            replace(counts(), observed=WAVE, replicates=np.random.default_rng(0).normal(90, 70, (999, 20))),
            "course",
        ),
        (counts({17: 300, 18: 310, 19: 290}), "none of the last 3"),
    ],
)
def test_a_gross_misfit_is_not_trusted(column, words):
    verdict = verdict_on([counts(), replace(column, series="north")])
    assert (verdict.state, verdict.trusted) == ("misfit", False)
    assert verdict.details[0].startswith('In "north": ')
    assert words in verdict.details[0]


def test_too_few_replicates_do_not_pass_for_a_check():
    assert verdict_on([replace(counts(), replicates=counts().replicates[:50])]).state == "unchecked"


def test_a_verdict_survives_json_and_is_joined_over_series():
    draws = np.random.default_rng(0).normal(size=(4, 500))
    good = verdict_on([counts({19: 0})], replace(judge({"a": draws}), divergences=2, moved_chains=1))
    bad = verdict_on([counts()], replace(judge({"a": draws[:, :30]}), divergences=3))
    joined = Verdict.of_series({"north": good, "south": bad})
    assert Verdict.from_record(json.loads(json.dumps(joined.record()))) == joined
    assert (joined.state, joined.findings[0].series) == ("unconverged", "north")
    assert joined.diagnostics.tail_ess_of == "a in south"
    assert "5 divergent transitions" in str(joined)
    assert "moved 1 stuck chain" in str(joined)
