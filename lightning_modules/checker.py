"""Trains a checker: an adapter with which an encoder marks the words that are not supported."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from cings.batches.packing import PackedBatch
from cings.checker.labelled import CheckerLoss, by_answer
from cings.checker.network import CheckerSource
from cings.errors import CingsError, require_at_least
from cings.models.lora import import_peft
from cings.models.optimization import Optimization
from cings.models.record import ExportRecord
from cings.scoring.options import DEFAULT_CHECKER
from lightning_modules.base import BaseModule

_RANK = 32
_LAYER = re.compile(r"\.layers?\.(\d+)\.")


class CheckerModule(BaseModule):
    loss: CheckerLoss

    def __init__(
        self,
        pretrained: str = DEFAULT_CHECKER,
        learning_rate: float = 2e-4,
        frozen_layers: int = 0,
        allow_pickle: bool = False,
    ) -> None:
        """Trains a checker on answers with labels.

        Args:
            pretrained: The checker to go on from, or an encoder to make one of.
            learning_rate: The peak of a linear schedule. An encoder needs about 5e-4.
            frozen_layers: Leave this many of the lowest layers as they are, which saves time.
            allow_pickle: Load .bin weights.
        """
        super().__init__(pretrained, Optimization(learning_rate, 0.0, "linear", warmup_ratio=0.06))
        require_at_least(0, "--model.frozen_layers", frozen_layers)
        self.save_hyperparameters(logger=False)
        self.loss = CheckerLoss()
        self.source = CheckerSource(pretrained, allow_pickle)
        self._frozen_layers = frozen_layers

    def set_up(self, stage: str) -> None:
        if stage not in ("fit", "validate"):
            raise CingsError("Try a checker with `score --task faithfulness --checker FOLDER`.")
        self.datamodule.read_rows(self.source.windows(training=True))
        super().set_up(stage)

    def load_model(self) -> nn.Module:
        network = self.source.load()
        if not self.source.adapter:
            peft = import_peft()
            lora = peft.LoraConfig(
                task_type="TOKEN_CLS",
                r=_RANK,
                lora_alpha=2 * _RANK,
                target_modules=[
                    name
                    for name, one in network.named_modules()
                    if isinstance(one, nn.Linear) and _LAYER.search(name)
                ],
                modules_to_save=["head"] if hasattr(network, "head") else None,  # ModernBERT's
            )
            network = peft.get_peft_model(network, lora)
        for name, weight in network.named_parameters():
            if (layer := _LAYER.search(name)) and int(layer[1]) < self._frozen_layers:
                weight.requires_grad_(False)
        for module in network.modules():
            if isinstance(module, nn.Dropout):  # A short training is better without, and faster.
                module.p = 0.0
        return network

    def forward(self, batch: PackedBatch) -> Tensor:
        """For each token that is judged, the logit of its being unsupported."""
        ids = pad_sequence(list(batch.input_ids.split(batch.lengths)), True, padding_value=-1)
        logits = self.model(ids.clamp(min=0), attention_mask=ids >= 0).logits[ids >= 0]
        return logits[batch.predict_at + 1].float().diff()[:, 0]

    def validation_step(self, batch: PackedBatch) -> None:
        logits, rows = self(batch), len(batch.rows)
        are_right = [(own.max() > 0) == labels.any() for own, labels in by_answer(logits, batch)]
        self.log("val/loss", self.loss.of(logits, batch).sum() / rows, True, batch_size=rows)
        self.log("val/accuracy", 100 * torch.stack(are_right).float().mean(), True, batch_size=rows)

    def write_export(self, model: Any, folder: Path) -> None:
        with ExportRecord(None, self.record.training).writing(folder) as draft:
            model.save_pretrained(draft, save_embedding_layers=False)
            languages = "multilingual" if self.source.is_multilingual else "en"
            (draft / "README.md").write_text(
                f"---\nlanguage: {languages}\nlibrary_name: peft\n---\n\nA checker for cings, "
                f"trained as follows.\n\n    {json.dumps(self.record.training)}\n",
                encoding="utf-8",
            )
