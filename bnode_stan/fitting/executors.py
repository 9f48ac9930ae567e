"""Running many fits: on local processes, or on any executor, such as a Dask cluster's."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

from bnode_stan.errors import InputError
from bnode_stan.fitting.progress import progress_bar
from bnode_stan.fitting.sampling import usable_cores
from bnode_stan.samplers.run import Progress
from bnode_stan.samplers.settings import check_whole

Result = TypeVar("Result")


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

        pool = ProcessPoolExecutor(cores)
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)  # nothing is left running unless the work was interrupted
    else:
        yield executor


def run_all(
    work: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    executor: Executor | str | None,
    cores: int | None,
    progress: bool,
) -> Iterator[tuple[int, Result]]:
    """Each task's index and result, as it ends. `executor` may be a Dask scheduler's address."""
    check_whole("cores", cores, 1)
    cores = min(cores or usable_cores(), len(tasks))
    with progress_bar(progress) as report:
        for done, ended in enumerate(_ended(work, tasks, executor, cores), 1):
            report(Progress("sampling", done, len(tasks)))
            yield ended


def _ended(
    work: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], executor: Executor | str | None, cores: int
) -> Iterator[tuple[int, Result]]:
    if executor is None and cores <= 1:
        yield from enumerate(work(*task) for task in tasks)
        return
    with _opened(executor, cores) as pool:
        futures = {pool.submit(work, *task): index for index, task in enumerate(tasks)}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
