"""Running many fits: on local processes, or on any executor, such as a Dask cluster's."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Any, TypeVar

from bnode_stan.checks import check, check_whole
from bnode_stan.errors import InputError
from bnode_stan.fitting.plan import usable_cores
from bnode_stan.fitting.progress import progress_bar
from bnode_stan.samplers.runner import Progress

Result = TypeVar("Result")


def _end_with_parent(lifeline: Any) -> None:
    """Only the parent holds the pipe's other end, so that closes however the parent dies."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _opened(executor: Executor | str | None, cores: int) -> Iterator[Executor]:
    if isinstance(executor, str):
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A scheduler needs Dask. Install the extra: pip install ".[dask]".') from None
        try:
            client = Client(executor, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {executor}. Check the address.") from error
        with client:
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
    elif executor is None:
        from loky import ProcessPoolExecutor

        lifeline, held = Pipe(duplex=False)
        pool = ProcessPoolExecutor(cores, initializer=_end_with_parent, initargs=(lifeline,))
        with lifeline, held:
            try:
                yield pool
            finally:
                pool.shutdown(kill_workers=True)  # nothing is left running unless the work was interrupted
    elif hasattr(executor, "get_executor"):  # a Dask client, whose own futures are of another kind
        yield executor.get_executor(pure=False)
    else:
        yield executor


def run_all(
    work: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    executor: Executor | str | None,
    cores: int | None,
    progress: bool,
) -> Iterator[tuple[int, Result]]:
    """Each task's index and result, as it ends. `executor` may also be a Dask client, or a scheduler's address."""
    wanted = "an Executor of concurrent.futures, a Dask Client, or a Dask scheduler's address"
    check("executor", executor, lambda given: isinstance(given, str) or hasattr(given, "submit"), wanted)
    check_whole("cores", cores, 1)
    cores = min(cores or usable_cores(), len(tasks))
    with progress_bar(progress) as report:
        report(Progress("fitting", 0, len(tasks)))
        for done, ended in enumerate(_ended(work, tasks, executor, cores), 1):
            report(Progress("fitting", done, len(tasks)))
            yield ended


def _ended(
    work: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], executor: Executor | str | None, cores: int
) -> Iterator[tuple[int, Result]]:
    if executor is None and cores <= 1:
        yield from enumerate(work(*task) for task in tasks)
        return
    with _opened(executor, cores) as pool:
        futures = {pool.submit(work, *task): index for index, task in enumerate(tasks)}
        try:
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        except BrokenExecutor as error:
            raise InputError("A worker died, most likely for lack of memory. Try fewer --cores.") from error
        finally:
            for future in futures:
                future.cancel()
