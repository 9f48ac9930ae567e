import numpy as np
import pytest

from bnode_stan.engines.protocol import BlockDraws
from bnode_stan.samplers.nuts.step_and_depth import depth_for, longest_useful, next_step


def round_of(size=100, **changes):
    found = {
        "step_size": 0.12,
        "acceptance_rate": 0.8,
        "n_steps": 31,
        "tree_depth": 5,
        "diverging": 0,
    } | changes
    return BlockDraws(np.zeros((4, 6, size)), {name: np.broadcast_to(x, (4, 6)) for name, x in found.items()})


@pytest.mark.parametrize(
    ("acceptance", "step"), [(0.8, 0.12), (0.9, 0.12 * 2**0.5), (1, 0.24), ([[1], [1], [1], [0]], 0.06)]
)
def test_the_step_follows_the_acceptance(acceptance, step):
    block = round_of(acceptance_rate=acceptance)
    assert next_step(block, block, 0.8) == pytest.approx(step, rel=0.01)


def test_trees_that_go_round_are_cut_to_the_length_of_those_that_turned():
    time = longest_useful(round_of(n_steps=[31, 511, 31, 255, 63, 511]), 10)
    assert [depth_for(time, step, 10) for step in (0.12, 0.1, 0.06)] == [5, 5, 6]


def test_a_posterior_that_needs_long_trees_keeps_them():
    assert depth_for(longest_useful(round_of(n_steps=255, tree_depth=8), 10), 0.12, 10) == 8


@pytest.mark.parametrize("changes", [{"size": 10}, {"diverging": 1}, {"tree_depth": 10}])
def test_small_models_and_trees_that_diverge_or_were_cut_set_no_limit(changes):
    assert depth_for(longest_useful(round_of(**changes), 10), 0.12, 10) == 10
