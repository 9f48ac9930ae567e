import pytest

from bnode_stan.errors import InputError
from bnode_stan.fitting.methods import sampling_for
from bnode_stan.samplers.settings import Hamiltonian, Langevin, Optimise, RandomWalk, Tempering


@pytest.mark.parametrize(
    ("sampler", "options", "expected"),
    [
        ("mle", {"variance": None}, Optimise("mle")),
        ("rwmh", {"variance": 1.5}, RandomWalk(1.5)),
        ("sgld", {"step_size": 0.035, "offset": 0.25, "decay": 0.65}, Langevin(0.035, 0.25, 0.65)),
        ("pt", {}, Tempering()),
        ("pt", {"powers": [1, 0.1], "variance": 0.1}, Tempering(RandomWalk(0.1), powers=(1.0, 0.1))),
        ("pt", {"max_steps": 5}, Tempering(Hamiltonian(max_steps=5))),
        ("pt", {"kernel": "hmc", "target_acceptance": 0.7}, Tempering(Hamiltonian(target_acceptance=0.7))),
        ("pt", {"kernel": RandomWalk(2)}, Tempering(RandomWalk(2))),
        (
            "adaptive-pt",
            {"rungs": 10, "swap_target": 0.24},
            Tempering(None, "adaptive", rungs=10, swap_target=0.24),
        ),
    ],
)
def test_flat_options_become_settings(sampler, options, expected):
    assert sampling_for(sampler, options)[1] == expected


@pytest.mark.parametrize(
    ("sampler", "options", "message"),
    [
        ("gibbs", {}, "one of nuts, rwmh"),
        ("rwmh", {"rungs": 3}, "rwmh cannot take rungs. Its settings are adapt,"),
        ("rwmh", {"variance": float("nan")}, "variance is nan. Input should be a finite number"),
        ("rwmh", {"variance": "wide"}, "should be a valid number"),
        ("sgld", {"decay": 2}, "less than or equal to 1"),
        ("pt", {"kernel": "nuts"}, '"rwmh" or "hmc"'),
        ("pt", {"kernel": "hmc", "variance": 1}, "cannot take variance"),
        ("pt", {"target_acceptance": 0.7}, "Name the kernel"),
        ("pt", {"powers": [0.1, 1]}, "fall from 1"),
        ("pt", {"powers": [1, 0.1], "rungs": 3}, "one or the other"),
        ("pt", {"swaps": "all"}, "should be 'even-odd'"),
        ("pt", {"rungs": 1}, "rungs is 1. Input should be greater than or equal to 2"),
    ],
)
def test_bad_settings_name_the_remedy(sampler, options, message):
    with pytest.raises(InputError, match=message):
        sampling_for(sampler, options)
