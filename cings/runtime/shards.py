"""Tensors that may be sharded. FSDP divides each by rows, along the last axis of its mesh."""

import math
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.nn.utils import get_total_norm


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
