"""Spreading evaluations over threads. Results never depend on how many there are."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

_STINT = 0.05  # seconds of work, over which a way of working is timed
_RETRY = 24  # stints, after which the slower way gets one


class Workers:
    """A `map` for many small batches, on one thread or on all: whichever it finds to be faster.

    The length of a call does not tell. One that keeps going back to Python loses more to the GIL than it gains.
    """

    def __init__(self, cores: int) -> None:
        self._helpers = cores - 1
        self._pool = ThreadPoolExecutor(max(1, self._helpers))
        self._sharing = False
        self._seconds_a_call = {False: 0.0, True: 0.0}
        self._stints, self._calls, self._seconds = 0, 0, 0.0

    def map(self, function: Callable[..., Result], *columns: Sequence[Any]) -> list[Result]:
        started = time.perf_counter()
        results = self.share(function, *columns) if self._sharing else list(map(function, *columns))
        self._calls += len(results)
        self._seconds += time.perf_counter() - started
        if self._helpers and self._calls and self._seconds > _STINT:
            self._end_stint()
        return results

    def _end_stint(self) -> None:
        costs = self._seconds_a_call
        costs[self._sharing] = self._seconds / self._calls
        self._stints, self._calls, self._seconds = self._stints + 1, 0, 0.0
        self._sharing = (costs[True] < costs[False]) != (self._stints % _RETRY == 0)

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
