"""A language model's weights: loaded in the form that a stage needs, trained and exported."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cings.batches.packing import PackedBatch, TrainingStep
from cings.engines.local import LocalEngine
from cings.errors import CingsError
from cings.evaluation.refusal_rows import RefusalRows
from cings.layout.input_spec import InputSpec
from cings.losses.loss import PerToken
from cings.models.architecture import has_router_loss
from cings.models.blocks import Compiler
from cings.models.export import export_model
from cings.models.language_model import LanguageModel, token_cross_entropy
from cings.models.loading import (
    LoadSpec,
    TrainableSpec,
    load_meta_model,
    require_same_shapes,
    trained_weights,
)
from cings.models.lora import Lora
from cings.models.memory import COMFORTABLE_SHARE, stored_bytes
from cings.models.optimization import Optimization
from cings.models.refusal_dial import RefusalDial
from cings.models.sharding import in_lockstep, is_sharded
from cings.models.source import ModelSource
from cings.runs.checkpoint import Checkpoint, CheckpointRecord
from cings.runtime.devices import (
    autocast_dtype,
    free_memory,
    frozen_dtype,
    report_shortage,
    to_device,
)
from lightning_modules.base import BaseModule

_START_AFRESH = "Export it, and start a new module from that export"


class PretrainedModule(BaseModule):
    """Until it is trained, it holds the model in its cheapest form, and only once a stage runs."""

    language_model: LanguageModel  # Checkpoints know the weights by this name.
    compiles = False  # in the present stage
    refusal_rows: RefusalRows | None = None  # of the latest `fit`

    def __init__(
        self,
        optimization: Optimization,
        engine: LocalEngine,
        lora: Lora,
        packed: bool,
        export_dtype: str,
        router_aux_loss_coef: float | None,
        activation_checkpointing: bool | None,
        compile: bool | None,
    ) -> None:
        super().__init__(engine.source.name, optimization)
        self.engine = engine
        self.activation_checkpointing = activation_checkpointing
        self.compile_option = compile
        self._router_coefficient = router_aux_loss_coef
        self._lora = lora
        self._chosen_tuning = TrainableSpec()
        self._packed = packed
        self._export_dtype = export_dtype

    @property
    def model(self) -> LanguageModel:  # type: ignore[override]
        return self.language_model

    @property
    def source(self) -> ModelSource:
        return self.engine.source

    @source.setter
    def source(self, source: ModelSource) -> None:
        self.engine.source = source

    @property
    def learnt(self) -> CheckpointRecord | None:
        """How the weights of the present stage were trained, unless they are the source's."""
        return self.checkpoint.record if self.checkpoint else self.weights.record

    @property
    def input_spec(self) -> InputSpec:
        """In the layout that those weights have learnt, if any."""
        spec, layout = self.source.input_spec, self.learnt and self.learnt.layout
        if not layout:
            return spec
        return replace(spec, layout=layout, is_learnt=True, is_resumed=bool(self.checkpoint))

    def meta_model(self, precision: str, fitting: bool, lora: Lora | None = None) -> LanguageModel:
        tuning = TrainableSpec(lora) if lora else self._tuning if fitting else None
        return load_meta_model(self.source, frozen_dtype(precision), self._packed, tuning)

    def forward(self, batch: PackedBatch, per_token: PerToken = token_cross_entropy) -> Any:
        return self.language_model(batch, per_token)

    def for_a_step(self, step: TrainingStep) -> AbstractContextManager[None]:
        return self.language_model.for_a_step(step)

    def in_lockstep(self, step: Callable[[], Any]) -> Any:
        return in_lockstep(self.language_model, self.trainer.strategy.root_device, step)

    def recompute(self) -> bool:
        model = self.language_model
        if self.activation_checkpointing is False or (model.recomputes and not model.keeps_copies):
            return False
        report_shortage("and recomputes its activations")
        model.recomputes, model.keeps_copies = True, False
        return True

    def auxiliary_losses(self, batch: PackedBatch) -> dict[str, Tensor]:
        if not self.language_model.keeps_router_logits:
            return {}
        losses = self.language_model.take_router_losses(batch)
        tokens = torch.tensor([n if n > 1 else 0 for n in batch.lengths])  # A filler has one.
        return {"router_loss": self._router_weight * losses * to_device(tokens, losses.device)}

    def new_record(self) -> CheckpointRecord:
        record, lora, source = super().new_record(), self._lora, self.source
        model = {"lora_rank": lora.rank, "lora_alpha": lora.alpha, "lora_targets": lora.targets}
        frozen = {"freeze_embeddings": True} if self._chosen_tuning.freezes_embeddings else {}
        router = {"router_aux_loss_coef": self._router_weight} if self._router_weight else {}
        dropout = {"lora_dropout": lora.dropout if self.loss.allows_dropout else 0.0}
        quantization = {"quantization": one} if (one := source.chosen_quantization) else {}
        rows = self.datamodule.training_summary
        return replace(
            record,
            model={"pretrained": source.location, **model, **frozen, **source.settings},
            recipe=record.recipe | dropout | router,
            layout=self.datamodule.input_spec.layout,
            training=record.training | {"lora_rank": lora.rank} | quantization | rows,
        )

    def load_model(self) -> LanguageModel:
        return self.weights.loaded_as.load()

    def configure_model(self) -> None:
        fitting, plan = self._is_fitting, self.plan
        spec = self.engine.input_spec if self._trainer else self.input_spec
        dtype = frozen_dtype(self.trainer.precision) if self._trainer else torch.float32
        tuning = self._tuning if fitting or self.learnt else None
        self._hold(LoadSpec(self.source, spec.chat_tokenizer, dtype, self._packed, tuning))
        model = self.language_model.train(fitting)
        model.recomputes = bool(fitting and plan and plan.work.recomputed)
        model.keeps_copies = not (fitting and plan) or plan.work.keeps_copies
        model.compiler = Compiler(bool(self.compile_option)) if self.compiles else None
        model.compiles_answering = not fitting
        model.keeps_router_logits = bool(self._router_weight) and has_router_loss(model.decoder)
        if self._router_coefficient and not model.keeps_router_logits:
            raise CingsError(f"{self.source.name} has no router for --model.router_aux_loss_coef.")

    def write_export(self, model: LanguageModel, folder: Path) -> None:
        if model is not self.language_model and not model.is_adapter:
            model.to(getattr(torch, self._export_dtype))  # so that the host needs no second copy
        chat_tokenizer, dial = self.source.chat_tokenizer(self.record.layout), self._dial(model)
        training, dtype = self.record.training, self._export_dtype
        export_model(model, self.source, chat_tokenizer, training, folder, dtype, dial)

    def export_checkpoint(self, checkpoint: Checkpoint, folder: Path, merge: bool) -> None:
        """Needs no Trainer and no data. This module must have the checkpoint's own options."""
        self._chosen_tuning = replace(self._chosen_tuning, dequantized=merge)
        self.restore(checkpoint)
        if merge and self.language_model.is_adapter:
            self.language_model.network = self.language_model.network.merge_and_unload()
        self.export(folder)

    def _dial(self, model: LanguageModel) -> RefusalDial | None:
        """Measures the dial for refusing, on the run's device if the whole model fits there."""
        if not self.refusal_rows:
            return None
        home, device = model.device, self.trainer.strategy.root_device
        fits = device == home or stored_bytes(model) < COMFORTABLE_SHARE * free_memory(device)
        device, dtype = device if fits else home, autocast_dtype(self.trainer.precision)
        try:
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                return self.refusal_rows.measure(model.to(device))
        finally:
            model.to(home)

    def _hold(self, wanted: LoadSpec) -> None:
        """Keeps the model that is there if it suits, and otherwise its trained weights."""
        held: LoadSpec | None = self.weights.loaded_as
        is_kept = self.weights.record and not self.checkpoint
        trained = trained_weights(self.language_model) if is_kept else {}
        if held:
            was_sharded = is_sharded(self.language_model)
            if wanted.gives_the_model_of(held) and (self._is_sharded or not was_sharded):
                return
            if trained and was_sharded:
                raise CingsError(f"This model is sharded for other options. {_START_AFRESH}.")
        if held and not trained:  # It goes first, so that the host never holds two.
            del self.language_model
            self.weights = type(self.weights)()
            self.engine.detach()
        model = wanted.load(torch.get_default_device())  # Lightning sets it, unless it shards.
        if trained:
            fresh = trained_weights(model)
            require_same_shapes(trained, fresh, f"These rows need other weights. {_START_AFRESH}")
            for name, weight in fresh.items():
                weight.detach().copy_(trained[name])
        self.engine.attach(model)
        self.language_model, self.weights = model, replace(self.weights, loaded_as=wanted)

    @property
    def _router_weight(self) -> float:
        own = getattr(self.source.config.get_text_config(), "router_aux_loss_coef", None)
        return float(own or 0 if self._router_coefficient is None else self._router_coefficient)

    @property
    def _tuning(self) -> TrainableSpec:
        dropout, held = self.loss.allows_dropout, self.weights.loaded_as
        lora = self._lora if dropout else replace(self._lora, dropout=0.0)
        counts_tower = bool(held and held.tuning and held.tuning.counts_tower)
        return replace(
            self._chosen_tuning,
            lora=lora if lora.rank else None,
            dropout=dropout,
            counts_tower=self.checkpoint.holds_a_tower if self.checkpoint else counts_tower,
        )
