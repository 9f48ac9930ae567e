import numpy as np
import pytest

from bnode_stan.engines.seam import BlockDraws
from bnode_stan.samplers.trajectories import depth_for, next_step, turning_time


def round_of(**changes):
    found = {
        "step_size": 0.12,
        "acceptance_rate": 0.8,
        "n_steps": 31,
        "tree_depth": 5,
        "diverging": 0,
    } | changes
    return BlockDraws(np.zeros((4, 6, 1)), {name: np.broadcast_to(x, (4, 6)) for name, x in found.items()})


@pytest.mark.parametrize(
    ("acceptance", "step"), [(0.8, 0.12), (0.9, 0.12 * 2**0.5), (1, 0.24), ([[1], [1], [1], [0]], 0.06)]
)
def test_the_step_follows_the_acceptance(acceptance, step):
    block = round_of(acceptance_rate=acceptance)
    assert next_step(block, block, 0.8) == pytest.approx(step, rel=0.01)


def test_a_step_just_short_of_the_turn_does_not_double_the_trees():
    turn = turning_time(round_of(), 10)
    assert [depth_for(turn, step, 10) for step in (0.12, 0.1, 0.06)] == [5, 5, 6]


@pytest.mark.parametrize(
    "changes", [{"n_steps": [31, 31, 63, 31, 31, 31]}, {"diverging": 1}, {"tree_depth": 10}]
)
def test_trees_that_differ_diverge_or_were_cut_set_no_limit(changes):
    assert depth_for(turning_time(round_of(**changes), 10), 0.12, 10) == 10
