"""The strategy behind `--trainer.strategy fsdp`."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import Tensor
from torch.optim import Optimizer

from cings.models.sharding import is_sharded, place, shard, sharded_blocks
from cings.runs.checkpoint import Checkpoint, write_checkpoint
from cings.runtime.allocator import return_freed_memory
from cings.runtime.devices import autocast_dtype
from cings.runtime.distributed import Rank


class FsdpStrategy(ModelParallelStrategy):
    """Shards a module's `model`, over all ranks or, if `hybrid`, within each node."""

    def __init__(self, cpu_offload: bool = False, hybrid: bool = False) -> None:
        super().__init__()
        self.cpu_offload = cpu_offload
        self._hybrid = hybrid

    @property
    def shards(self) -> int:
        return self.num_processes if self._hybrid else self.num_nodes * self.num_processes

    @property
    def _module(self) -> Any:
        return self.lightning_module

    @property
    def _keeps_gathered(self) -> bool:
        """If the plan has room for the whole model in bf16."""
        return bool(self._module.plan and self._module.plan.work.keeps_copies)

    def setup_environment(self) -> None:
        return_freed_memory()
        # We use the two axes of Lightning's mesh for replicas and shards, whatever it calls them.
        self._data_parallel_size = self.num_nodes * self.num_processes // self.shards
        self._tensor_parallel_size = self.shards
        super().setup_environment()

    def setup(self, trainer: Trainer) -> None:
        for loop in (trainer.validate_loop, trainer.test_loop, trainer.predict_loop):
            loop.inference_mode = False  # FSDP writes into tensors that it made earlier.
        super().setup(trainer)

    @contextmanager
    def model_sharded_context(self) -> Iterator[None]:
        """A node's ranks take turns to load the model, so it holds one whole copy at most."""
        for _ in range(self.local_rank):
            self.barrier()
        yield
        if not is_sharded(self._module.model):
            mesh = self.device_mesh if self._hybrid else self.device_mesh["tensor_parallel"]
            dtype = autocast_dtype(self.precision_plugin.precision)
            shard(self._module.model, mesh, dtype, self.cpu_offload)
            gc.collect()
        for _ in range(self.local_rank, self.num_processes):
            self.barrier()

    def model_to_device(self) -> None:
        assert self.lightning_module is not None
        for part in self.lightning_module.children():
            if part is not self._module.model:
                part.to(self.root_device)
        place(self._module.model, self.root_device, self.cpu_offload)
        for block in sharded_blocks(self._module.model):
            block.set_reshard_after_forward(not self._keeps_gathered)

    def backward(
        self, closure_loss: Tensor, optimizer: Optimizer | None, *args: Any, **kwargs: Any
    ) -> Tensor:
        # Only a step's last micro-batch comes with the optimizer, and only it crosses nodes.
        model, is_last = self._module.model, optimizer is not None
        model.set_requires_all_reduce(is_last or not self._hybrid)
        model.set_reshard_after_backward(is_last or not self._keeps_gathered)
        return super().backward(closure_loss, optimizer, *args, **kwargs)

    def validation_step(self, *args: Any, **kwargs: Any) -> Any:
        return self._in_lockstep(partial(super().validation_step, *args, **kwargs))

    def test_step(self, *args: Any, **kwargs: Any) -> Any:
        return self._in_lockstep(partial(super().test_step, *args, **kwargs))

    def predict_step(self, *args: Any, **kwargs: Any) -> Any:
        return self._in_lockstep(partial(super().predict_step, *args, **kwargs))

    def _in_lockstep(self, step: Callable[[], Any]) -> Any:
        with self.precision_plugin.forward_context():
            return self._module.in_lockstep(step)

    # Lightning's own checkpoints for this strategy hold a pickle, and are not written atomically.

    @property
    def restore_checkpoint_after_setup(self) -> bool:
        return False

    @property
    def lightning_restore_optimizer(self) -> bool:
        return True

    def lightning_module_state_dict(self) -> dict[str, Any]:
        assert self.lightning_module is not None
        return self.lightning_module.state_dict()

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        return optimizer.state_dict()

    def save_checkpoint(
        self, checkpoint: dict[str, Any], filepath: str | Path, storage_options: Any = None
    ) -> None:
        write_checkpoint(checkpoint, Path(filepath), Rank(self.global_rank, self.world_size))

    def load_checkpoint(
        self, checkpoint_path: str | Path, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return Checkpoint.open(Path(checkpoint_path)).state()

    def load_model_state_dict(self, checkpoint: Mapping[str, Any], strict: bool = True) -> None:
        weights = self.lightning_module_state_dict()
        for name, stored in checkpoint["state_dict"].items():
            stored.copy_to(weights[name])

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        (optimizer,), (state,) = self.optimizers, checkpoint["optimizer_states"]
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        for number, kinds in state["state"].items():
            for kind, stored in kinds.items():
                if stored.shape:  # a moment, sharded like its weight; otherwise the step count
                    kinds[kind] = stored.copy_to(torch.empty_like(weights[number]))
                else:
                    kinds[kind] = stored.whole()
        optimizer.load_state_dict(state)
