"""FactTune: direct preference optimisation, on the text module's path."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid
from tqdm import tqdm

from cings.batches.packing import PackedBatch, TrainingStep
from cings.errors import CingsError
from cings.models.optimization import OptimizerName
from cings.protocols import data_of
from cings.runtime.shards import from_every_process
from lightning_modules.text import TextModule

_REFERENCE_KEY = "reference_margins"  # in Lightning's dictionary


class PreferenceModule(TextModule):
    """Learns to prefer each row's response to its rejected one, more than it did at the start.

    The starting model's margins are measured once, so no second model is held or sharded.

    Args:
        pretrained: The model to start from, which is also the reference.
        beta: DPO's temperature. A higher one keeps the model closer to the reference.
        optimizer: FactTune's is RMSprop.
    """

    def __init__(
        self,
        pretrained: str,
        *,
        beta: float = 0.1,
        optimizer: OptimizerName = "rmsprop",
        **kwargs: Any,
    ) -> None:
        super().__init__(pretrained, **kwargs)
        if not beta > 0:
            raise CingsError(f"--model.beta must be above 0, not {beta}.")
        self.optimization = replace(self.optimization, optimizer=optimizer)
        self._lora = replace(self._lora, dropout=0.0)
        self._beta = beta
        self._reference: dict[str, float] = {}  # by the digest of a pair
        self._rewards: list[Tensor] = []

    def configure_model(self) -> None:
        super().configure_model()
        # The loss is a small difference between large sums, which dropout's noise would drown.
        for part in self.language_model.modules():
            if isinstance(part, nn.Dropout):
                part.p = 0.0
            elif isinstance(getattr(part, "attention_dropout", None), float):
                part.attention_dropout = 0.0  # type: ignore[assignment]

    def on_train_start(self) -> None:
        if not self._reference:  # A resumed run has them from its checkpoint.
            self._reference = self._measure_reference()
        if not self._reference:
            raise CingsError("DPO needs pairs: set data_class datamodules.PreferenceDataModule.")

    def training_step(self, step: TrainingStep) -> Tensor:
        self._rewards = []
        loss = super().training_step(step)
        rewards, share = torch.cat(self._rewards), self.trainer.world_size / self.loss_terms(step)
        self.log("train/reward_margin", rewards.sum() * share, sync_dist=True)
        self.log("train/reward_accuracy", 100 * (rewards > 0).sum() * share, sync_dist=True)
        return loss

    def training_losses(self, batch: PackedBatch) -> Tensor:
        margins = self._margins(batch)
        reference = margins.new_tensor([self._reference[pair] for pair in batch.pairs])
        rewards = self._beta * (margins - reference)
        self._rewards.append(rewards.detach())
        # A pair's loss is spread over its tokens, which is the form that the shared step takes.
        pair_of_token = batch.target_rows // 2
        return (-logsigmoid(rewards) / pair_of_token.bincount())[pair_of_token]

    def loss_terms(self, step: TrainingStep) -> int:
        return len(step.names)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[_REFERENCE_KEY] = self._reference

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._reference = checkpoint.get(_REFERENCE_KEY, {})

    @property
    def _recipe(self) -> dict[str, Any]:
        return super()._recipe | {"beta": self._beta}

    @property
    def _training_summary(self) -> dict[str, Any]:
        return super()._training_summary | {"dpo_beta": self._beta}

    def _margins(self, batch: PackedBatch) -> Tensor:
        """log p(response) - log p(rejected), for each pair."""
        losses = self(batch)
        totals = losses.new_zeros(len(batch.lengths)).index_add(0, batch.target_rows, losses)
        chosen, rejected = totals[: 2 * len(batch.pairs)].view(-1, 2).T
        return rejected - chosen

    @torch.no_grad()
    def _measure_reference(self) -> dict[str, float]:
        own: dict[str, float] = {}
        silent = not self.trainer.is_global_zero or not self.trainer.progress_bar_callback
        steps = data_of(self.trainer).train_dataloader()
        for step in tqdm(steps, "Reference", leave=False, disable=silent):
            for batch in step.to(self.device).micro_batches:
                with self.trainer.precision_plugin.forward_context():
                    own |= zip(batch.pairs, self._margins(batch).tolist(), strict=True)
        return {pair: margin for one in from_every_process(own) for pair, margin in one.items()}
