import numpy as np
import pandas as pd
import pytest
from models import decay, decay_data

import bnode_stan as bnode
from bnode_stan.cli.sampler_options import Fitting
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.warm_starts import starting_points
from bnode_stan.problem.bind import bind
from bnode_stan.program.fit import fit_program
from bnode_stan.samplers.threads import Workers

PRIORS = {"k": "normal(0, 1)", "y0": "loguniform(1, 100)"}


def starts(model, frame, start):
    problem, positions = starting_points(bind(model, frame), start, 2, np.random.default_rng(0), Workers(1))
    return InProcess(fit_program(problem)).constrain(positions)


@pytest.mark.parametrize("noise", [False, True])
def test_chains_start_at_the_given_values_and_the_rest_are_optimised(noise):
    model = decay(parameters=PRIORS, initial={"y": "y0"}, process_noise=noise)
    found = starts(model, decay_data(), {"k": 0.55})
    np.testing.assert_allclose(found["p_k"], 0.55)
    np.testing.assert_allclose(found["p_y0"], 10.3, atol=0.4)


def test_each_series_may_have_its_own_start():
    frame = pd.concat([decay_data().assign(series=name) for name in "ab"])
    found = starts(decay(parameters=PRIORS, initial={"y": "y0"}), frame, {"k": 0.4, "y0": [8, 12]})
    np.testing.assert_allclose(found["p_y0"], [[8, 12]] * 2)


def test_a_start_picks_the_mode():
    model = decay(parameters={"k": "normal(0, 1)"}, equations={"y": "-k**2 * y"})
    start = Fitting(start="k = -0.6").given()["start"]
    fitted = bnode.fit(
        model, decay_data(), start=start, chains=2, warmup=100, draws=50, cores=1, progress=False
    )
    assert fitted.tree["posterior"]["k"].max() < -0.6


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"K": 1}, 'no parameter. Did you mean "k"'),
        ({"k": 0}, "between its prior's bounds, 0 and inf"),
        ({"k": np.nan}, "between its prior's bounds"),
        ({"k": [1, 2]}, "Make it a number"),
    ],
)
def test_a_bad_start_is_refused(start, message):
    with pytest.raises(bnode.InputError, match=message):
        starts(decay(), decay_data(), start)


def test_the_option_refuses_what_is_no_number():
    with pytest.raises(bnode.InputError, match="neither a file nor values"):
        Fitting(start="k=0,5").given()
