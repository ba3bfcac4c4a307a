"""Work that threads do ahead of the time at which its result is needed."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

_Item = TypeVar("_Item", bound=Hashable)
_Result = TypeVar("_Result")
_THREADS = 8  # for each rank


class Prefetcher(Generic[_Item, _Result]):
    def __init__(self, work: Callable[[_Item], _Result]) -> None:
        self._work = work
        self._jobs: dict[_Item, Future[_Result]] = {}

    def start(self, items: Iterable[_Item]) -> None:
        pool = ThreadPoolExecutor(_THREADS)
        for item in items:
            if item not in self._jobs:
                self._jobs[item] = pool.submit(self._work, item)
        pool.shutdown(wait=False)

    def take(self, items: Sequence[_Item]) -> list[_Result]:
        """Their results, which are then forgotten. Work that was not started is done now."""
        self.start(items)
        jobs = {item: self._jobs.pop(item) for item in set(items)}
        return [jobs[item].result() for item in items]
