"""Progress on standard error: a bar on a terminal or in a notebook, and elsewhere a line now and then."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from bnode_stan.fitting.interrupts import noting_interrupts, stop_if_interrupted
from bnode_stan.samplers.runner import Progress

Report = Callable[[Progress], None]

_FIRST_PHASE = "Finding starts"
_PHASES = {
    "warmup": ("Warming up", "iterations"),
    "sampling": ("Sampling", "draws a chain"),
    "optimising": ("Optimising", "starts"),
    "fitting": ("Fitting", "fits"),
}
_FIRST_WAIT, _LONGEST_WAIT = 10.0, 120.0  # seconds between lines


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    """Each report is also a place to stop, if Ctrl-C was pressed and has not taken effect."""
    console = Console(stderr=True)
    display = _bar(console) if console.is_terminal or console.is_jupyter else _lines()
    with noting_interrupts(), display if shown else nullcontext(lambda _: None) as show:

        def report(now: Progress) -> None:
            stop_if_interrupted()
            show(now)

        yield report


@contextmanager
def _bar(console: Console) -> Iterator[Report]:
    """It goes when the work is done."""
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(*columns, bars.TimeElapsedColumn(), console=console, transient=True) as bar:
        task = bar.add_task(_FIRST_PHASE, total=None)
        yield lambda now: bar.update(
            task, description=_PHASES[now.phase][0], completed=now.done, total=now.total + 1
        )


@contextmanager
def _lines() -> Iterator[Report]:
    """A thread of their own writes them, since one step of the work may take minutes."""
    latest, began, ended = _FIRST_PHASE, time.monotonic(), threading.Event()

    def report(now: Progress) -> None:
        nonlocal latest
        phase, unit = _PHASES[now.phase]
        latest = f"{phase}, {now.done:,} of {now.total:,} {unit}"

    def write() -> None:
        wait = _FIRST_WAIT
        with suppress(OSError):  # the reader has gone
            while not ended.wait(wait):
                print(
                    f"{timedelta(seconds=round(time.monotonic() - began))} {latest}.",
                    file=sys.stderr,
                    flush=True,
                )
                wait = min(1.5 * wait, _LONGEST_WAIT)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield report
    finally:
        ended.set()
        writer.join()
