"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from bnode_stan.samplers.run import Progress

_PHASES = {"warmup": "Warming up", "sampling": "Sampling", "optimising": "Optimising"}


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[Progress], None]]:
    """It is drawn only on a terminal or in a notebook, and goes when the work is done."""
    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn()
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    with bars.Progress(
        *columns, bars.TimeElapsedColumn(), console=console, transient=True, disable=hidden
    ) as bar:
        task = bar.add_task("Finding starts", total=None)
        yield lambda now: bar.update(
            task, description=_PHASES[now.phase], completed=now.done, total=now.total + 1
        )
