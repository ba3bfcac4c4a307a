"""The processes of a distributed run, what they share, and the tensors that they divide."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.nn.utils import get_total_norm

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
        """The largest of all ranks' values. It goes over the hosts, and waits for no device."""
        if self.total == 1:
            return own
        value = torch.tensor(own, dtype=torch.float64)
        dist.all_reduce(value, dist.ReduceOp.MAX, _among_hosts(dist.group.WORLD))
        return float(value)

    def first_does(self, work: Callable[[], _Result]) -> _Result:
        """Runs the work on the first rank. The others wait for its result without a timeout."""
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


def local(tensor: Tensor) -> Tensor:
    """A view of what this rank holds."""
    return tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]


def first_local_row(tensor: Tensor) -> int:
    if not isinstance(tensor, DTensor):
        return 0
    mesh, axis = tensor.device_mesh, tensor.device_mesh.ndim - 1
    return mesh.get_local_rank(axis) * math.ceil(len(tensor) / mesh.size(axis))


def is_first_holder(tensor: Tensor, rank: int) -> bool:
    """Of the ranks that hold the same rows, exactly one is the first."""
    if not isinstance(tensor, DTensor):
        return rank == 0
    mesh = tensor.device_mesh
    return all(mesh.get_local_rank(axis) == 0 for axis in range(mesh.ndim - 1))


def gathered(tensor: Tensor) -> Tensor:
    """The whole tensor. If it is sharded, every rank must call this."""
    if not isinstance(tensor, DTensor):
        return tensor.detach()
    # Offloaded rows lie on the CPU, where NCCL cannot send them.
    return tensor.detach().to(tensor.device_mesh.device_type).full_tensor()  # type: ignore[attr-defined]


def total_norm(tensors: Sequence[Tensor]) -> Tensor:
    """The norm of all the tensors as one vector, over all their shards."""
    norm = get_total_norm(map(local, tensors))
    if not isinstance(tensors[0], DTensor):
        return norm
    mesh = tensors[0].device_mesh
    square = norm.square().to(mesh.device_type)
    dist.all_reduce(square, group=mesh.get_group(mesh.ndim - 1))
    return torch.sqrt(square).to(norm.device)
