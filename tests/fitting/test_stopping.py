"""Long work says how it is going, and stops when it is told to."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
from models import decay, decay_data

import bnode_stan as bnode
from bnode_stan.engines import stanli
from bnode_stan.engines.metric import Metric
from bnode_stan.engines.protocol import Block, StanProgram
from bnode_stan.fitting import progress
from bnode_stan.fitting.executors import run_all
from bnode_stan.samplers.nuts.chains import NutsChains
from bnode_stan.samplers.runner import Progress


def test_ctrl_c_at_the_very_end_of_a_block_of_nuts_is_not_lost(monkeypatch):
    watch = stanli.stanli._InterruptWatch
    leave = watch.__exit__

    def interrupted_first(self, *error):
        signal.raise_signal(signal.SIGINT)
        return leave(self, *error)

    monkeypatch.setattr(watch, "__exit__", interrupted_first)
    engine = stanli.InProcess(StanProgram("parameters { real x; } model { x ~ normal(0, 1); }", {}))
    with pytest.raises(KeyboardInterrupt):
        engine.nuts(Block(np.zeros((1, 1)), Metric(np.ones(1)), 0.5, 0, 5, 1))


@pytest.fixture
def _ctrl_c():
    """Python's own handler, which a job in the background lacks."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c")
@pytest.mark.parametrize("instead", [None, TypeError])
def test_ctrl_c_that_a_library_swallows_or_disguises_still_stops_a_fit(instead, monkeypatch):
    draw, calls = NutsChains.draw, []

    def swallowing(*arguments):
        if not calls:
            with suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
            if instead:
                raise instead
        calls.append(1)
        return draw(*arguments)

    monkeypatch.setattr(NutsChains, "draw", swallowing)
    with pytest.raises(KeyboardInterrupt):
        bnode.fit(decay(), decay_data(), draws=1000)
    assert len(calls) < 1000
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_workers_end_with_a_parent_that_is_killed():
    script = (
        "import time; from bnode_stan.fitting.executors import run_all\n"
        "for _ in run_all(time.sleep, [(0,), (0,), (600,), (600,)], None, 2, False): print(flush=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()

    def running():
        return [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]

    deadline = time.monotonic() + 30
    while running() and time.monotonic() < deadline:
        time.sleep(0.1)
    left = running()
    for child in left:
        child.kill()
    assert len(children) >= 2
    assert not left


def test_a_dask_client_is_an_executor_and_other_things_are_refused():
    from distributed import Client

    with Client(
        processes=False, n_workers=1, protocol="tcp", dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as client:
        assert dict(run_all(pow, [(2, 3), (3, 2)], client, None, False)) == {0: 8, 1: 9}
    with pytest.raises(bnode.InputError, match="executor is 4"):
        dict(run_all(pow, [(2, 3)], 4, None, False))


@pytest.mark.parametrize("shown", [True, False])
def test_piped_output_gets_a_line_now_and_then(shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FIRST_WAIT", 0.05)
    with progress.progress_bar(shown) as report:
        report(Progress("sampling", 120, 1000))
        time.sleep(0.5)
    lines = capsys.readouterr().err.splitlines()
    assert 0 < len(lines) < 8 if shown else not lines
    assert all(line.endswith("Sampling, 120 of 1,000 draws a chain.") for line in lines[1:])
