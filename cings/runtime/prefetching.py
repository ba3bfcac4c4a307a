"""Work that threads do ahead of the time at which its result is needed."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

_Item = TypeVar("_Item", bound=Hashable)
_Result = TypeVar("_Result")
_THREADS = 8  # for each rank


class Prefetcher(Generic[_Item, _Result]):
    def __init__(self, work: Callable[[_Item], _Result]) -> None:
        self._work = work
        self._jobs: dict[_Item, Future[_Result]] = {}

    def start(self, items: Sequence[_Item]) -> None:
        """These are needed next. Whatever else was started, and not taken, is forgotten."""
        self._jobs = self._jobs_for(items)

    def take(self, items: Sequence[_Item]) -> list[_Result]:
        """Their results, which are then forgotten. Work that was not started is done now."""
        jobs = self._jobs_for(items)
        self._jobs = {item: job for item, job in self._jobs.items() if item not in jobs}
        return [jobs[item].result() for item in items]

    def _jobs_for(self, items: Sequence[_Item]) -> dict[_Item, Future[_Result]]:
        pool, distinct = ThreadPoolExecutor(_THREADS), dict.fromkeys(items)
        jobs = {item: self._jobs.get(item) or pool.submit(self._work, item) for item in distinct}
        pool.shutdown(wait=False)
        return jobs
