import itertools
import shutil

import numpy as np
import pytest
from samplers.known_posteriors import blow_up, one_datum, start

from bnode_stan.errors import InputError
from bnode_stan.samplers import runner, threads
from bnode_stan.samplers.settings import Hamiltonian, Langevin, Optimise, RandomWalk, Tempering

SAMPLERS = [
    RandomWalk(),
    Langevin(decay=0.3),
    Langevin(step_size=0.05, precondition=False),
    Tempering(Hamiltonian(max_steps=3), max_rungs=4),
    Tempering(ladder="adaptive", swaps="random", max_rungs=5),
]


def begin(settings, target=None, **options):
    return start(target or blow_up(), settings, **{"seed": 3, "chains": 2, "warmup": 40, "thin": 2} | options)


def assert_same(draws, expected):
    np.testing.assert_equal(
        *({**vars(d), "tempering": d.tempering and vars(d.tempering)} for d in (draws, expected))
    )


@pytest.mark.parametrize("settings", SAMPLERS)
def test_a_run_killed_at_any_checkpoint_resumes_to_the_same_draws(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_BLOCK_SECONDS", 0)
    monkeypatch.setattr(runner, "_CHECKPOINT_SECONDS", np.inf)
    left_behind = []

    def copy_the_disk(progress):
        if progress.done in (9, 22):
            unbroken._save()
            left_behind.append(
                shutil.copytree(tmp_path / "run", tmp_path / f"{progress.phase}{progress.done}")
            )

    unbroken = begin(settings, checkpoints=tmp_path / "run", progress=copy_the_disk)
    expected = unbroken.draws(25)
    assert len(left_behind) == 4
    for folder, redone in zip(left_behind, [56, 43, 16, 3], strict=True):
        reports = []
        assert_same(begin(settings, checkpoints=folder, progress=reports.append).draws(25), expected)
        assert len(reports) == redone


def test_a_long_run_writes_checkpoints_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_BLOCK_SECONDS", 0)
    monkeypatch.setattr(runner, "_CHECKPOINT_SECONDS", 0)
    seen = []
    begin(RandomWalk(), checkpoints=tmp_path, progress=lambda _: seen.append(any(tmp_path.iterdir()))).draws(
        1
    )
    assert seen[:2] == [False, True]


@pytest.mark.parametrize("settings", SAMPLERS)
def test_ctrl_c_in_the_middle_of_a_step_loses_nothing(settings, tmp_path, monkeypatch):
    expected = begin(settings).draws(20)
    monkeypatch.setattr(runner, "_BLOCK_SECONDS", 0)
    interrupted, calls, unpatched = (
        begin(settings, checkpoints=tmp_path),
        itertools.count(),
        threads.Workers.map,
    )

    def interrupt(*arguments):
        if next(calls) == 55:
            raise KeyboardInterrupt
        return unpatched(*arguments)

    monkeypatch.setattr(threads.Workers, "map", interrupt)
    with pytest.raises(KeyboardInterrupt):
        interrupted.draws(20)
    assert len(list(tmp_path.iterdir())) == 1
    assert_same(begin(settings, checkpoints=tmp_path).draws(20), expected)
    assert_same(interrupted.draws(20), expected)


@pytest.mark.parametrize("settings", SAMPLERS)
def test_a_finished_run_is_extended_or_cut_short_exactly(settings, tmp_path):
    short = begin(settings, checkpoints=tmp_path).draws(7)
    resumed = begin(settings, checkpoints=tmp_path)
    assert_same(resumed.draws(20), begin(settings).draws(20))
    assert_same(resumed.draws(7), short)
    assert short.positions.shape == (2, 7, 1)
    assert {values.shape for values in short.statistics.values()} == {(2, 7)}


@pytest.mark.parametrize("settings", [*SAMPLERS, Optimise()])
def test_cores_do_not_change_the_draws(settings, monkeypatch):
    monkeypatch.setattr(threads, "_STINT", 0)
    monkeypatch.setattr(threads, "_RETRY", 2)
    assert_same(begin(settings, cores=3).draws(15), begin(settings).draws(15))


def test_each_different_run_has_its_own_checkpoint(tmp_path):
    changes = [
        {},
        {"seed": 4},
        {"warmup": 5},
        {"chains": 1},
        {"target": one_datum()},
        {"starts": np.zeros((1, 1))},
    ]
    runs = [begin(RandomWalk(), checkpoints=tmp_path, **change) for change in changes]
    runs.append(begin(RandomWalk(variance=1), checkpoints=tmp_path))
    assert len({run.checkpoint for run in runs}) == len(runs)


@pytest.mark.parametrize("kept", [0, 10, 500])
def test_a_damaged_checkpoint_is_named(kept, tmp_path):
    first = begin(RandomWalk(), checkpoints=tmp_path)
    first.draws(2)
    first.checkpoint.write_bytes(first.checkpoint.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{first.checkpoint.name}.*Delete it"):
        begin(RandomWalk(), checkpoints=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chains": 0}, "chains is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"warmup": 2.5}, "warmup is 2.5"),
        ({"thin": 0}, "thin is 0"),
        ({"starts": np.ones((1, 1))}, "where a chain starts"),
        ({"inverse_metric": -np.ones(1)}, "positive variances"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        begin(RandomWalk(), **options)
