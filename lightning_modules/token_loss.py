"""The one training step: any loss, summed over a whole optimizer step and divided once."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from cings.batches.packing import PackedBatch, TrainingStep
from cings.errors import CingsError, abridged
from cings.losses import CrossEntropy, Loss
from cings.models.build import require_same_shapes, trained_weights
from cings.models.optimization import Optimization
from cings.runtime.progress import with_progress
from cings.runtime.ranks import Rank
from cings.runtime.shards import local, total_norm
from lightning_modules.checkpoint_io import CheckpointReader
from lightning_modules.trainer_options import refuse_unsupported

_MEASURED_KEY = "reference_margins"  # in Lightning's dictionary, and named for DPO's use of it
_ADVICE = "Try a lower --model.learning_rate, or --trainer.precision 32."


class TokenLossModule(LightningModule):
    """Trains any model whose `forward` gives a value for each target of a micro-batch.

    To Lightning, one batch is one optimizer step. The accumulation happens within it.
    """

    def __init__(self, optimization: Optimization) -> None:
        super().__init__()
        self.optimization = optimization
        self.loss: Loss = CrossEntropy()
        self.strict_loading = False  # Frozen weights are left out of checkpoints.
        self._step_rows: Sequence[str] = ()
        self._measured: dict[str, Any] = {}

    def configure_callbacks(self) -> Sequence[Callback] | Callback:
        """This is the first hook of every stage, so nothing has been read or loaded yet."""
        refuse_unsupported(self.trainer)
        strategy = self.trainer.strategy
        if type(strategy.checkpoint_io) in (TorchCheckpointIO, CheckpointReader):
            strategy.checkpoint_io = CheckpointReader(with_optimizer=self._is_fitting)
        return []

    def on_train_start(self) -> None:
        if not self.global_step:  # A resumed run has this from its checkpoint.
            with torch.no_grad(), self.trainer.precision_plugin.forward_context():
                own = self.loss.measure_start(self, self._first_epoch())
            self._measured = dict(ChainMap(*Rank.of(self.trainer).gather(own)))
        self.loss.begin(self._measured)

    def training_step(self, step: TrainingStep) -> Tensor:
        self.zero_grad()
        self.loss.reported.clear()
        self._step_rows = step.names
        torch.manual_seed(step.dropout_seed)  # so a checkpoint needs no random state
        # Gradients are averaged over ranks, where a sum is wanted.
        weight = self.trainer.world_size / self.loss_terms(step)
        token_losses, auxiliary = [], dict[str, Tensor]()
        for batch in step.micro_batches:
            losses = self.training_losses(batch)
            token_losses.append((batch, losses.detach()))
            loss = losses.sum() * weight
            for name, terms in self.auxiliary_losses(batch).items():
                term = terms.sum() * self.trainer.world_size / step.tokens
                loss, auxiliary[name] = loss + term, auxiliary.get(name, 0) + term.detach()
            # Lightning runs the last backward pass, and only that one synchronises gradients.
            if batch is not step.micro_batches[-1]:
                with torch.autocast(self.device.type, enabled=False):
                    self.trainer.strategy.backward(loss, optimizer=None)

        total = self.finite_sum(token_losses) * weight
        self.log("train/loss", total, prog_bar=True, sync_dist=True)
        for name, reported in self.loss.reported.items():
            self.log(f"train/{name}", reported * weight, sync_dist=True)
        for name, term in auxiliary.items():
            self.log(f"train/{name}", term, sync_dist=True)
        self.log_step_number(self.global_step + 1)
        return loss

    def training_losses(self, batch: PackedBatch) -> Tensor:
        """The micro-batch's terms of the step's summed loss."""
        return self.loss(self, batch)

    def auxiliary_losses(self, batch: PackedBatch) -> dict[str, Tensor]:
        """The model's own terms, by name. Their sum is divided by all the step's tokens."""
        return {}

    def loss_terms(self, step: TrainingStep) -> float:
        """What that sum is divided by."""
        return self.loss.divisor(step)

    def log_step_number(self, number: int) -> None:
        """Lightning's own count for the loggers slips when a run resumes at an epoch's end."""
        self.log("step", float(number), reduce_fx="max", sync_dist=True)

    def finite_sum(self, token_losses: list[tuple[PackedBatch, Tensor]]) -> Tensor:
        total = torch.stack([losses.sum() for _, losses in token_losses]).sum()
        if not total.isfinite():
            rows = [name for batch, losses in token_losses for name in _culprits(batch, losses)]
            raise self._not_finite("loss", rows)
        return total

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Optimizer) -> None:
        """Lightning calls this after `training_step`, when gradients have begun to add up."""

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning's own clipping refuses fused optimizers, and does not tell the norm.
        gradients = [weight.grad for weight in self.parameters() if weight.grad is not None]
        norm = total_norm(gradients)
        if not norm.isfinite() and not self._scales_loss:
            raise self._not_finite("gradient", self._step_rows)
        if gradient_clip_val and gradient_clip_algorithm == "value":
            for gradient in gradients:
                local(gradient).clamp_(-gradient_clip_val, gradient_clip_val)
        elif gradient_clip_val and norm > gradient_clip_val:
            for gradient in gradients:
                local(gradient).mul_(gradient_clip_val / norm)
        self.log("train/grad_norm", norm)
        self.log("train/learning_rate", optimizer.param_groups[0]["lr"])

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.optimization.build(self.parameters(), fused=not self._scales_loss)
        # Lightning leaves this out where only max_steps is set, and we need an epoch's length.
        self.trainer.fit_loop.setup_data()
        total_steps = self.trainer.estimated_stepping_batches
        if not 0 <= total_steps < math.inf:
            raise CingsError("Training has no end. Set --trainer.max_epochs or .max_steps.")
        factor = partial(
            self.optimization.rate_factor,
            steps_per_epoch=max(1, int(self.trainer.num_training_batches)),
            total_steps=int(total_steps),
        )
        # A plain function, because LambdaLR would put any other callable into checkpoints.
        schedule = LambdaLR(optimizer, lambda step: factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def trained_weights(self) -> dict[str, Tensor]:
        return trained_weights(self)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["state_dict"]
        checkpoint["state_dict"] = {name: state[name] for name in self.trained_weights()}
        checkpoint[_MEASURED_KEY] = self._measured

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        problem = "The checkpoint is of another model"
        require_same_shapes(checkpoint["state_dict"], self.trained_weights(), problem)
        self._measured = checkpoint.get(_MEASURED_KEY, {})

    def _first_epoch(self) -> Iterator[PackedBatch]:
        steps: Iterable[TrainingStep] = self.trainer.train_dataloader or ()
        shown = with_progress(steps, "Measuring the starting model", unit="steps")
        for step in shown if self.trainer.is_global_zero else steps:
            yield from step.to(self.device).micro_batches

    @property
    def _is_fitting(self) -> bool:
        return self.trainer.state.fn == "fit"

    @property
    def _scales_loss(self) -> bool:
        """fp16 training overflows on purpose now and then, and skips those steps."""
        return getattr(self.trainer.precision_plugin, "scaler", None) is not None

    def _not_finite(self, what: str, rows: Sequence[str]) -> CingsError:
        return CingsError(
            f"The {what} is not finite at step {self.global_step + 1}, so the run stops before "
            f"that update. {_ADVICE} The rows: {abridged(rows, limit=20)}"
        )


def _culprits(batch: PackedBatch, losses: Tensor) -> list[str]:
    """The rows that may have made the loss infinite: all, unless each term is one target's."""
    if losses.shape != batch.predict_at.shape:
        return [] if losses.isfinite().all() else list(dict.fromkeys(batch.names))
    return [batch.names[row] for row in batch.target_rows[~losses.isfinite()].unique()]
