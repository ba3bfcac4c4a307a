"""Shards a model with FSDP2, and lets it answer while it is sharded."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import (
    CPUOffloadPolicy,
    FSDPModule,
    MixedPrecisionPolicy,
    OffloadPolicy,
    fully_shard,
)

from cings.batches.packing import PackedBatch, TrainingRow
from cings.models.blocks import blocks_of
from cings.models.language_model import LanguageModel

_Result = TypeVar("_Result")


def is_sharded(model: nn.Module) -> bool:
    return isinstance(model, FSDPModule)


def shard(
    model: nn.Module, mesh: DeviceMesh, compute_dtype: torch.dtype, cpu_offload: bool
) -> None:
    """Each block goes to the device and is cut in turn, so the device never holds them all."""
    on_cpu = mesh.device_type == "cpu"
    policies: dict[str, Any] = {
        "mesh": mesh,
        "mp_policy": MixedPrecisionPolicy(compute_dtype, torch.float32, cast_forward_inputs=False),
        "offload_policy": CPUOffloadPolicy(not on_cpu) if cpu_offload else OffloadPolicy(),
    }
    for block in sharded_blocks(model):
        fully_shard(block, reshard_after_forward=True, **policies)
    whole = _unsharded_parts(model).to(mesh.device_type)
    # The rest stays gathered after forward: the head is the first thing that backward needs.
    fully_shard(
        model, reshard_after_forward=False, ignored_params=set(whole.parameters()), **policies
    )


def place(model: nn.Module, device: torch.device, cpu_offload: bool) -> None:
    """Put a sharded model back, since Lightning moves it to the CPU after each stage."""
    (_unsharded_parts(model) if cpu_offload else model).to(device)
    for buffer in model.buffers():
        buffer.data = buffer.to(device)


def sharded_blocks(model: nn.Module) -> Any:
    return model.blocks if isinstance(model, LanguageModel) else blocks_of(model)


def _unsharded_parts(model: nn.Module) -> nn.Module:
    return model.unsharded_parts if isinstance(model, LanguageModel) else nn.Identity()


def in_lockstep(model: LanguageModel, device: torch.device, work: Callable[[], _Result]) -> _Result:
    """Do work that takes a different number of forward passes on each rank.

    Each needs all the ranks' shards, so a rank that has finished keeps running the model
    on a single token until the others have too.
    """
    assert isinstance(model, FSDPModule)
    idle = PackedBatch.of([TrainingRow.filler(model.stop_ids[0])]).to(device)

    def anyone_busy(busy: bool) -> bool:
        count = torch.tensor(int(busy), device=device)
        dist.all_reduce(count)
        return bool(count)

    def announce_pass(*_: object) -> None:
        anyone_busy(True)

    # FSDP sets itself up in its first pass, and prefetches by the order of its last. So those two
    # are the same everywhere. The first also gathers the embeddings and the head for the decoder.
    model(idle)
    with model.blocks[0].register_forward_pre_hook(announce_pass, prepend=True):
        result = work()
    while anyone_busy(False):
        model(idle)
    model(idle)
    for part in (*model.blocks, model):
        part.reshard()
    return result
