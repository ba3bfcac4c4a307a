"""A module's weights over its life: loaded for each stage, trained, saved, restored, exported."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any, Self

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from cings.batches.packing import PackedBatch, TrainingStep
from cings.engines.local import LocalEngine
from cings.errors import CingsError
from cings.evaluation.refusal_rows import RefusalRows
from cings.layout.input_spec import InputSpec
from cings.layout.placement import Layout
from cings.losses import CrossEntropy, Dpo, loss_name
from cings.losses.loss import PerToken
from cings.models.budget import COMFORTABLE_SHARE
from cings.models.build import Build, require_same_shapes, trained_weights
from cings.models.compilation import Compiler
from cings.models.experts import has_router_loss
from cings.models.export import export_model
from cings.models.language_model import LanguageModel, token_cross_entropy
from cings.models.loading import Tuning, outline_model
from cings.models.lora import Lora
from cings.models.memory import stored_bytes
from cings.models.optimization import Optimization
from cings.models.refusal_dial import RefusalDial
from cings.models.sharding import is_sharded
from cings.models.source import ModelSource
from cings.runs.checkpoint import Checkpoint, checkpoint_stamp
from cings.runs.checkpoint_record import RECORD_KEY, CheckpointRecord
from cings.runtime.devices import free_memory, report_shortage, to_device
from cings.runtime.precision import autocast_dtype, frozen_dtype
from cings.runtime.ranks import Rank
from datamodules.base import BaseDataModule
from lightning_modules.fsdp import FsdpStrategy
from lightning_modules.hyperparameters import plain, restored_options
from lightning_modules.planning import (
    TrainingPlan,
    compiles_answering,
    plan_training,
    stated_memory,
)
from lightning_modules.token_loss import TokenLossModule

_START_AFRESH = "Export it, and start a new module from that export"


class PretrainedModule(TokenLossModule):
    """Until it is trained, it holds the model in its cheapest form, and only once a stage runs."""

    language_model: LanguageModel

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
        super().__init__(optimization)
        self._router_coefficient = router_aux_loss_coef
        self._resumed: Layout | None = None
        self.engine = engine
        self.activation_checkpointing = activation_checkpointing
        self.compile_option = compile
        self._plan: TrainingPlan | None = None
        self._lora = lora
        self._chosen_tuning = Tuning()
        self._packed = packed
        self._export_dtype = export_dtype
        self._build: Build | None = None
        self._learnt: CheckpointRecord | None = None  # once the weights are not the source's
        self._is_training = False
        self._knows_checkpoint = False
        self._expected: Checkpoint | None = None
        self._false_refusals: float | None = None
        self._refusal_rows: RefusalRows | None = None  # of the last `fit`

    @classmethod
    def of(cls, trainer: Trainer) -> Self:
        if not isinstance(trainer.lightning_module, cls):
            raise CingsError(f"Our callbacks need a {cls.__name__} or one of its subclasses.")
        return trainer.lightning_module

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | PathLike[str], map_location: Any = None, **options: Any
    ) -> Self:
        """The trained module, with the options that it had. Any that are given here win."""
        checkpoint = Checkpoint.open(Path(checkpoint_path).expanduser())
        module = cls(**restored_options(cls, checkpoint, options))
        module._restore(checkpoint)
        return module.to(map_location or "cpu")

    @property
    def source(self) -> ModelSource:
        return self.engine.source

    @source.setter
    def source(self, source: ModelSource) -> None:
        self.engine.source = source

    @property
    def datamodule(self) -> BaseDataModule:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, BaseDataModule):
            raise CingsError(
                "Pass one of the classes in `datamodules` to the Trainer as datamodule."
            )
        return data

    @property
    def input_spec(self) -> InputSpec:
        """In the layout that the weights have learnt, if any."""
        spec = replace(self.source.input_spec, resumed=self._resumed)
        return replace(spec, layout=self._learnt.layout, is_learnt=True) if self._learnt else spec

    @property
    def record(self) -> CheckpointRecord:
        if self._is_training:
            data = self.datamodule
            training = self._training_summary | data.training_summary
            layout, digest = data.input_spec.layout, data.epoch.digest
            return CheckpointRecord(self._defining_options, self._recipe, layout, digest, training)
        if not self._learnt:
            raise CingsError("This module has not been trained, so it has nothing to save.")
        return self._learnt

    @property
    def plan(self) -> TrainingPlan:
        """For the present `fit`. All ranks make it together, once the rows are known."""
        if not self._plan:
            data = self.datamodule
            self._plan = plan_training(self.trainer, self, data.epoch, data.chosen_tokens)
        return self._plan

    def expect_checkpoint(self, checkpoint: Checkpoint | None) -> None:
        """Lightning names the next stage's checkpoint only after the weights have loaded.

        Saying it here loads them once, and brings the refusals that depend on it forward.
        """
        self._knows_checkpoint, self._expected = True, checkpoint
        if checkpoint:
            self.engine.weights = checkpoint_stamp(checkpoint.folder)
            self._resumed = checkpoint.record.layout

    def outline(self, precision: str, fitting: bool, lora: Lora | None = None) -> LanguageModel:
        tuning = Tuning(lora) if lora else self._tuning if fitting else None
        return outline_model(self.source, frozen_dtype(precision), self._packed, tuning)

    def forward(self, batch: PackedBatch, per_token: PerToken = token_cross_entropy) -> Any:
        return self.language_model(batch, per_token)

    def for_a_step(self, step: TrainingStep) -> AbstractContextManager[None]:
        return self.language_model.for_a_step(step)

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

    def connect(self, data: BaseDataModule) -> None:
        data.connect(self.input_spec)

    def prepare_data(self) -> None:
        # Here the other ranks wait without a timeout, which they do not while weights load.
        self.source.fetch_weights()

    def setup(self, stage: str) -> None:
        if stage == "fit" and self._expected:
            self._expected.record.require_same_run(self.record, self._expected.folder)
        if stage == "fit":
            data = self.datamodule
            data.micro_batch_tokens = self.plan.micro_batch_tokens
            if self._false_refusals is not None:
                self._refusal_rows = RefusalRows.of(data.held_out, data.pack)
            if isinstance(self.trainer.strategy, FsdpStrategy):
                self.trainer.strategy.keeps_gathered = self.plan.work.keeps_copies
        is_answering = stage in ("test", "predict")
        self._compiles = (
            compiles_answering(self.trainer, self, self.datamodule.suite)
            if is_answering
            else stage == "fit" and self.plan.compiled
        )
        self.engine.device_bytes = stated_memory(self.trainer) or math.inf

    def configure_model(self) -> None:
        is_tuned = self._is_fitting or self._has_own_weights
        chat_tokenizer = self.engine.input_spec.chat_tokenizer
        dtype, tuning = frozen_dtype(self.trainer.precision), self._tuning if is_tuned else None
        self._load(Build(self.source, chat_tokenizer, dtype, self._packed, tuning))
        model = self.language_model.train(self._is_fitting)
        model.recomputes = self._is_fitting and self.plan.work.recomputed
        model.keeps_copies = not self._is_fitting or self.plan.work.keeps_copies
        model.compiler = Compiler(bool(self.compile_option)) if self._compiles else None
        model.compiles_answering = not self._is_fitting
        model.keeps_router_logits = bool(self._router_weight) and has_router_loss(model.decoder)
        if self._router_coefficient and not model.keeps_router_logits:
            raise CingsError(f"{self.source.name} has no router for --model.router_aux_loss_coef.")

    def on_train_start(self) -> None:
        super().on_train_start()
        self._learnt = self.record
        self.engine.weights = self.trainer.strategy.broadcast(token_hex(8))

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        assert self._learnt
        self._learnt.training["steps"] = self.global_step  # An interrupted run has no teardown.

    def teardown(self, stage: str) -> None:
        self._is_training, self._knows_checkpoint, self._expected = False, False, None
        self._resumed = None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[RECORD_KEY] = asdict(self.record)
        for key in checkpoint.keys() & {"hyper_parameters", "datamodule_hyper_parameters"}:
            checkpoint[key] = plain(checkpoint[key])

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        path, record = self.trainer.ckpt_path, CheckpointRecord.from_dict(checkpoint[RECORD_KEY])
        if self._is_fitting:
            self._lay_out_as(record.layout)
            record.require_same_run(self.record, path)
        elif not (self._expected or record.layout.asks_like(self.engine.input_spec.layout)):
            raise CingsError(
                f"{path} learnt another layout than these rows have. Restore the module with "
                "`load_from_checkpoint`, which brings the layout, and leave out `ckpt_path`."
            )
        if self._count_tower_as(checkpoint["state_dict"]):
            self._build = None
        self._learnt, self.engine.weights = record, checkpoint_stamp(Path(str(path)))
        if not self._is_tuned:
            with self.trainer.strategy.model_sharded_context():
                self.configure_model()
        super().on_load_checkpoint(checkpoint)

    def export(self, folder: str | PathLike[str]) -> None:
        """Write the trained model as transformers or peft loads it. Every rank calls this."""
        record, writes = self.record, Rank.of(self._trainer).is_first
        assert self._build
        model = self._build.whole_copy(self.language_model, is_wanted=writes)
        if not writes:
            return
        if model is not self.language_model and not model.is_adapter:
            model.to(getattr(torch, self._export_dtype))  # so that the host needs no second copy
        chat_tokenizer = self.source.chat_tokenizer(record.layout)
        target = Path(folder).expanduser()
        dial, dtype = self._measure_refusals(model), self._export_dtype
        export_model(model, self.source, chat_tokenizer, record.training, target, dtype, dial)

    def export_checkpoint(self, checkpoint: Checkpoint, folder: Path, merge: bool) -> None:
        """Needs no trainer and no data. This module must have the checkpoint's own options."""
        self._chosen_tuning = replace(self._chosen_tuning, dequantized=merge)
        self._restore(checkpoint)
        if merge and self.language_model.is_adapter:
            self.language_model.network = self.language_model.network.merge_and_unload()
        self.export(folder)

    def _measure_refusals(self, model: LanguageModel) -> RefusalDial | None:
        """Lightning has moved the model to the host, and it goes back if it fits there whole."""
        if not self._refusal_rows or self._false_refusals is None:
            return None
        home, device = model.device, self.trainer.strategy.root_device
        fits = device == home or stored_bytes(model) < COMFORTABLE_SHARE * free_memory(device)
        device, dtype = device if fits else home, autocast_dtype(self.trainer.precision)
        try:
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                return self._refusal_rows.measure(model.to(device), self._false_refusals)
        finally:
            model.to(home)

    def _restore(self, checkpoint: Checkpoint) -> None:
        chat_tokenizer = self.source.chat_tokenizer(checkpoint.record.layout)
        state = checkpoint.state()
        self._count_tower_as(state["state_dict"])
        self._load(Build(self.source, chat_tokenizer, torch.float32, self._packed, self._tuning))
        super().on_load_checkpoint(state)
        for name, weight in self.trained_weights().items():
            state["state_dict"][name].copy_to(weight.detach())
        self._learnt, self.engine.weights = checkpoint.record, checkpoint_stamp(checkpoint.folder)

    def _lay_out_as(self, layout: Layout) -> None:
        """A plain Trainer shows its checkpoint only after the rows have been tokenised."""
        own = self.datamodule.input_spec.layout
        if (own.date, own.generation_prompt) != (layout.date, layout.generation_prompt):
            self._resumed = layout
            self.connect(self.datamodule)
            self.datamodule.setup("fit")

    def _count_tower_as(self, stored: Mapping[str, Any]) -> bool:
        """Whether that changes the model."""
        counts = any(".vision_tower." in name for name in stored)
        before = self._chosen_tuning
        self._chosen_tuning = replace(before, counts_tower=counts)
        return counts != before.counts_tower

    def _load(self, build: Build) -> None:
        """Keeps the model that is there if it suits, and otherwise its trained weights."""
        trained = trained_weights(self.language_model) if self._learnt and self._is_tuned else {}
        if self._build:
            was_sharded = is_sharded(self.language_model)
            stays_sharded = self._trainer and isinstance(self.trainer.strategy, FsdpStrategy)
            if build.gives_the_model_of(self._build) and (stays_sharded or not was_sharded):
                return
            if trained and was_sharded:
                raise CingsError(f"This model is sharded for other options. {_START_AFRESH}.")
        if self._build and not trained:  # It goes first, so that the host never holds two.
            del self.language_model
            self._build = None
            self.engine.detach()
        model = build.load(torch.get_default_device())  # Lightning sets it, unless it shards.
        if trained:
            fresh = trained_weights(model)
            require_same_shapes(trained, fresh, f"These rows need other weights. {_START_AFRESH}")
            for name, weight in fresh.items():
                weight.detach().copy_(trained[name])
        self.engine.attach(model)
        self.language_model, self._build = model, build

    @property
    def _router_weight(self) -> float:
        own = getattr(self.source.config.get_text_config(), "router_aux_loss_coef", None)
        return float(own or 0 if self._router_coefficient is None else self._router_coefficient)

    @property
    def _has_own_weights(self) -> bool:
        return bool(self._learnt or self._expected)

    @property
    def _is_tuned(self) -> bool:
        """Whether the model is in the form that trains, which is the one that a checkpoint fits."""
        return bool(self._build and self._build.tuning)

    @property
    def _tuning(self) -> Tuning:
        dropout = self.loss.allows_dropout
        lora = self._lora if dropout else replace(self._lora, dropout=0.0)
        return replace(self._chosen_tuning, lora=lora if lora.rank else None, dropout=dropout)

    @property
    def _defining_options(self) -> dict[str, Any]:
        """What it takes to build the model that a checkpoint's weights belong to."""
        return {
            "pretrained": self.source.location,
            "lora_rank": self._lora.rank,
            "lora_alpha": self._lora.alpha,
            "lora_targets": self._lora.targets,
            **({"freeze_embeddings": True} if self._chosen_tuning.freezes_embeddings else {}),
            **self.source.settings,
        }

    @property
    def _recipe(self) -> dict[str, Any]:
        """The options that must not change when a run resumes."""
        options = asdict(self.loss)
        return {
            **asdict(self.optimization),
            "lora_dropout": self._lora.dropout if self.loss.allows_dropout else 0.0,
            "loss": loss_name(self.loss),
            **({"router_aux_loss_coef": self._router_weight} if self._router_weight else {}),
            **(options if type(self.loss) is Dpo else {"loss_options": options}),
        }

    @property
    def _training_summary(self) -> dict[str, Any]:
        summary = {
            "base_model": self.source.name,
            "learning_rate": self.optimization.learning_rate,
            "lora_rank": self._lora.rank,
            "steps": self.global_step,
            **({"quantization": chosen} if (chosen := self.source.chosen_quantization) else {}),
        }
        if type(self.loss) is Dpo:
            return summary | {"dpo_beta": self.loss.beta}
        return summary | ({} if type(self.loss) is CrossEntropy else {"loss": loss_name(self.loss)})
