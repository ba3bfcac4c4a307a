"""The processes of a distributed run, and how they share Python objects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist

_Result = TypeVar("_Result")
FOREVER = timedelta(days=3650)  # gloo takes no infinite timeout


@dataclass(frozen=True)
class Rank:
    """Every rank must make the same calls of `gather`, `largest` and `first_does`."""

    index: int = 0
    total: int = 1

    @classmethod
    def of(cls, trainer: Any) -> "Rank":
        return cls(trainer.global_rank, trainer.world_size) if trainer else cls()

    @property
    def is_first(self) -> bool:
        return self.index == 0

    def gather(self, own: _Result) -> list[_Result]:
        values = [own] * self.total
        if self.total > 1:
            dist.all_gather_object(values, own)
        return values

    def largest(self, own: float) -> float:
        """The hosts settle this among themselves, so it waits for no device."""
        if self.total == 1:
            return own
        value = torch.tensor(own, dtype=torch.float64)
        dist.all_reduce(value, dist.ReduceOp.MAX, _among_hosts(dist.group.WORLD))
        return float(value)

    def first_does(self, work: Callable[[], _Result]) -> _Result:
        """The others wait for its result without a timeout, since a judge can take hours."""
        if self.total == 1:
            return work()
        group: Any = dist.new_group(backend="gloo", timeout=FOREVER)
        dist.barrier(group)
        result: list[Any] = [work() if self.is_first else None]
        dist.broadcast_object_list(result, src=0, group=group)
        dist.destroy_process_group(group)
        return result[0]


@contextmanager
def first_on_each_node(trainer: Any) -> Iterator[None]:
    """A node's other ranks start the block once its first has ended it, however long that takes."""
    if Rank.of(trainer).total == 1:
        yield
        return
    group: Any = dist.new_group(backend="gloo", timeout=FOREVER)
    if trainer.local_rank:
        dist.barrier(group)
    try:
        yield
    finally:
        if not trainer.local_rank:
            dist.barrier(group)
        dist.destroy_process_group(group)


@lru_cache(1)
def _among_hosts(world: object) -> Any:
    return dist.new_group(backend="gloo")
