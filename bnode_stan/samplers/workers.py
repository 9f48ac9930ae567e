"""Spreading evaluations over threads. Results never depend on how many there are."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

# Below these, in seconds, waking a thread and passing the GIL about cost more than they save.
_CHEAPEST_CALL = 40e-6
_CHEAPEST_BATCH = 400e-6


class Workers:
    """A `map` for many small batches, which stays on one thread while the calls are too cheap to share."""

    def __init__(self, cores: int) -> None:
        self._helpers = cores - 1
        self._pool = ThreadPoolExecutor(max(1, self._helpers))
        self._batches = 0
        self._seconds_a_call = 0.0

    def map(self, function: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
        count = len(columns[0])
        self._batches += 1
        due_for_timing = self._batches in (2, 8, 32) or self._batches % 256 == 0
        worth_sharing = self._seconds_a_call > max(_CHEAPEST_CALL, _CHEAPEST_BATCH / max(count, 1))
        if self._helpers and worth_sharing and not due_for_timing:
            return self.share(function, *columns)
        started = time.perf_counter()
        results = list(map(function, *columns))
        self._seconds_a_call = (time.perf_counter() - started) / max(count, 1)
        return results

    def share(self, function: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
        """The same on every core. Each thread takes the next call as it comes free."""
        waiting = list(enumerate(zip(*columns, strict=True)))
        results: list[Any] = [None] * len(waiting)

        def work() -> None:
            while True:
                try:
                    index, arguments = waiting.pop()
                except IndexError:
                    return
                results[index] = function(*arguments)

        helping = [self._pool.submit(work) for _ in range(min(self._helpers, len(waiting) - 1))]
        try:
            work()
        finally:
            waiting.clear()  # so that Ctrl-C stops the helpers too
        for helper in helping:
            if not helper.cancel():
                helper.result()
        return results
