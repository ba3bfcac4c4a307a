"""The one training step: any loss, summed over a whole optimizer step and divided once."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import GradScaler, Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from cings.batches.packing import PackedBatch, TrainingRow, TrainingStep
from cings.errors import CingsError, abridged
from cings.losses import CrossEntropy, Loss
from cings.models.loading import require_same_shapes, trained_weights
from cings.models.optimization import Optimization
from cings.runtime.devices import is_out_of_memory, release_memory, report_shortage
from cings.runtime.distributed import Rank, local, total_norm
from cings.runtime.progress import with_progress

_LEAST_LOSS_SCALE = 2**-10
_MEASURED_KEY = "reference_margins"  # in Lightning's dictionary, and named for DPO's use of it
_ADVICE = "Try a lower --model.learning_rate, or --trainer.precision 32."


class _Overflow(Exception):
    """The step's fp16 gradients are not finite."""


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
        self._token_losses: list[tuple[PackedBatch, Tensor]] = []
        self._figures: dict[str, Tensor] = {}
        self._micro_batch_limit: int | None = None  # once memory has run out
        self._measured: dict[str, Any] = {}

    def on_train_start(self) -> None:
        self._micro_batch_limit = None
        if not self.global_step:  # A resumed run has this from its checkpoint.
            with torch.no_grad(), self.trainer.precision_plugin.forward_context():
                own = self.loss.measure_start(self, self._first_epoch())
            self._measured = dict(ChainMap(*Rank.of(self.trainer).gather(own)))
        self.loss.begin(self._measured)

    def training_step(self, step: TrainingStep) -> Tensor:
        """If memory runs out, the step starts again with less, and nothing of it is lost."""
        while True:
            if self._micro_batch_limit:
                step = replace(step, micro_batches=step.within(self._micro_batch_limit))
                step = step.to(self.device)
            try:
                with self.for_a_step(step):
                    return self._add_up_gradients(step)
            except (RuntimeError, MemoryError) as error:
                # Sharded ranks would be left waiting within a pass.
                is_safe = is_out_of_memory(error) and not self._is_sharded
                if not (is_safe and (self._halve_micro_batches(step) or self.recompute())):
                    raise
            self.zero_grad()
            release_memory()

    def for_a_step(self, step: TrainingStep) -> AbstractContextManager[None]:
        """For work that all the step's micro-batches share."""
        return nullcontext()

    def recompute(self) -> bool:
        """Recompute activations from now on. False if that cannot be, or already is."""
        return False

    def auxiliary_losses(self, batch: PackedBatch) -> dict[str, Tensor]:
        """The model's own terms, by name. Their sum is divided by all the step's tokens."""
        return {}

    def require_finite(self, token_losses: Sequence[tuple[PackedBatch, Tensor]]) -> None:
        if rows := self._culprits(token_losses):
            raise self._not_finite("loss", rows)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Where fp16 overflows, its scaler would skip the step. We take it at a lower scale."""
        while True:
            try:
                return super().optimizer_step(*args, **kwargs)
            except _Overflow:
                assert self._scaler
                self._scaler.update()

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
        figures = self._read_figures(total_norm(gradients))
        self._require_finite_step(figures["loss"], norm := figures["grad_norm"])
        if gradient_clip_val and gradient_clip_algorithm == "value":
            for gradient in gradients:
                local(gradient).clamp_(-gradient_clip_val, gradient_clip_val)
        elif gradient_clip_val and norm > gradient_clip_val:
            torch._foreach_mul_(list(map(local, gradients)), gradient_clip_val / norm)
        figures["learning_rate"] = optimizer.param_groups[0]["lr"]
        # Lightning would put plain numbers on the device, and wait to read them back.
        for name, value in figures.items():
            self.log(f"train/{name}", torch.tensor(value), prog_bar=name == "loss")
        # Its own count for the loggers slips when a run resumes at an epoch's end.
        self.log("step", torch.tensor(self.global_step + 1.0))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.optimization.build(self.parameters(), fused=not self._scaler)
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

    def _add_up_gradients(self, step: TrainingStep) -> Tensor:
        """Returns the loss that is left for Lightning's backward pass."""
        self.zero_grad()
        self.loss.reported.clear()
        torch.manual_seed(step.dropout_seed)  # so a checkpoint needs no random state
        # Gradients are averaged over ranks, where a sum is wanted.
        weight = self.trainer.world_size / self.loss.divisor(step)
        self._step_rows, self._token_losses, auxiliary = step.names, [], dict[str, Tensor]()
        # Only Lightning's backward pass synchronises gradients, and only ours can be repeated.
        synchronises = self.trainer.world_size > 1 or self._is_sharded
        for batch in step.micro_batches:
            losses = self.loss(self, batch)
            self._token_losses.append((batch, losses.detach()))
            loss = losses.sum() * weight
            for name, terms in self.auxiliary_losses(batch).items():
                term = terms.sum() * self.trainer.world_size / step.tokens
                loss, auxiliary[name] = loss + term, auxiliary.get(name, 0) + term.detach()
            if not (synchronises and batch is step.micro_batches[-1]):
                with torch.autocast(self.device.type, enabled=False):
                    self.trainer.strategy.backward(loss, optimizer=None)

        total = torch.stack([losses.sum() for _, losses in self._token_losses]).sum() * weight
        reported = {name: terms * weight for name, terms in self.loss.reported.items()}
        self._figures = {"loss": total, **reported, **auxiliary}
        return loss if synchronises else total.detach().requires_grad_()

    def _read_figures(self, norm: Tensor) -> dict[str, float]:
        """The step's figures, as means over the ranks. A step waits for the device only here."""
        values = torch.stack([value.float() for value in self._figures.values()])
        if self.trainer.world_size > 1:
            torch.distributed.all_reduce(values)
        values = torch.cat([values / self.trainer.world_size, norm.to(values)[None]])
        return dict(zip([*self._figures, "grad_norm"], values.tolist(), strict=True))

    def _require_finite_step(self, loss: float, norm: float) -> None:
        """All ranks have the same two figures, and so stop together."""
        if not math.isfinite(loss):
            shares = Rank.of(self.trainer).gather(self._culprits(self._token_losses))
            raise self._not_finite("loss", list(chain(*shares)) or self._step_rows)
        if not math.isfinite(norm):
            may_overflow = self._scaler and self._scaler.get_scale() > _LEAST_LOSS_SCALE
            raise _Overflow if may_overflow else self._not_finite("gradient", self._step_rows)

    def _halve_micro_batches(self, step: TrainingStep) -> bool:
        """Halves the limit on micro-batches. Returns False if they cannot be divided further."""
        if max(len(batch.rows) for batch in step.micro_batches) == len(step.within(1)[0].rows):
            return False
        fullest = max(len(batch.input_ids) for batch in step.micro_batches)
        self._micro_batch_limit = max(1, min(fullest, self._micro_batch_limit or fullest) // 2)
        report_shortage(f"with micro-batches of up to {self._micro_batch_limit:,} tokens")
        return True

    def _first_epoch(self) -> Iterator[PackedBatch]:
        steps: Iterable[TrainingStep] = self.trainer.train_dataloader or ()
        shown = with_progress(steps, "Measuring the starting model", unit="steps")
        for step in shown if self.trainer.is_global_zero else steps:
            yield from step.to(self.device).micro_batches

    @property
    def _is_fitting(self) -> bool:
        return bool(self._trainer) and self.trainer.state.fn == "fit"

    @property
    def _is_sharded(self) -> bool:
        return bool(self._trainer) and hasattr(self.trainer.strategy, "shards")

    @property
    def _scaler(self) -> GradScaler | None:
        """Under fp16. It keeps raising the loss's scale, so gradients overflow now and then."""
        return getattr(self.trainer.precision_plugin, "scaler", None)

    @torch.no_grad()
    def _culprits(self, token_losses: Sequence[tuple[PackedBatch, Tensor]]) -> list[str]:
        """The names of the rows that may have made a loss infinite."""
        suspects = [row for batch, losses in token_losses for row in _suspects(batch, losses)]
        if len(suspects) > 1 and not self._is_sharded:  # Rows that share a prefix spoil each other.
            with self.trainer.precision_plugin.forward_context():
                alone = (self(PackedBatch.of([row]).to(self.device)) for row in suspects)
                is_bad = [not losses.isfinite().all() for losses in alone]
            suspects = list(compress(suspects, is_bad)) or suspects
        return list(dict.fromkeys(row.name for row in suspects))

    def _not_finite(self, what: str, rows: Sequence[str]) -> CingsError:
        return CingsError(
            f"The {what} is not finite at step {self.global_step + 1}, so the run stops before "
            f"that update. {_ADVICE} The rows: {abridged(rows, limit=20)}"
        )


def _suspects(batch: PackedBatch, losses: Tensor) -> Sequence[TrainingRow]:
    """The rows with a term that is not finite: all, unless each term is one target's."""
    if losses.isfinite().all():
        return []
    if losses.shape != batch.predict_at.shape:
        return batch.rows
    return [batch.rows[row] for row in batch.target_rows[~losses.isfinite()].unique()]
