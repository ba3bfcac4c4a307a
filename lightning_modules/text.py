"""A causal language model: trained on its supervised tokens, and asked questions."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import torch
from torchmetrics import MeanMetric, MetricCollection

from cings.batches.packing import EvaluationBatch, PackedBatch
from cings.data.predictions import Prediction
from cings.decoding.choice import Decoding
from cings.decoding.generator import Generator
from cings.errors import CingsError, require_at_least
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.export import export_model
from cings.models.language_model import LanguageModel
from cings.models.loading import load_for_inference, load_merged, load_with_adapter
from cings.models.lora import Lora
from cings.models.optimization import Optimization, Schedule
from cings.models.outline import outline_of
from cings.models.sharding import is_sharded
from cings.models.source import ModelSource
from cings.probe.probe import Probe
from cings.protocols import data_of
from cings.runs.checkpoint import Checkpoint
from cings.runs.checkpoint_record import RECORD_KEY, CheckpointRecord
from cings.runtime.precision import frozen_dtype
from cings.runtime.shards import gathered
from cings.scoring import AnswerAccuracy, ExactMatch, TokenF1
from lightning_modules.token_loss import TokenLossModule


class TextModule(TokenLossModule):
    """Any Hugging Face causal language model. Its weights load only after the data is checked.

    Args:
        pretrained: A Hub id, a model folder, or one of our exports.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay, on matrices only.
        schedule: How the learning rate falls.
        epoch_decay: The factor after each epoch, under the schedule of that name.
        warmup_ratio: The share of steps over which the learning rate rises.
        lora_rank: The rank of the adapters. 0 trains all weights.
        lora_alpha: Adapters are scaled by alpha / rank.
        lora_dropout: Dropout on the adapters' input.
        lora_targets: Names of the layers to adapt. By default every linear layer but the head.
        activation_checkpointing: Recompute activations, trading time for memory.
        packed: Run without padding where that is exact. False takes the plain, padded path.
        export_dtype: The number format of a full export.
        decoder: How answers are generated: greedy, cad, adacad, corg, self_rag or FILE.py:CLASS.
        max_new_tokens: The most tokens in an answer. With null, each benchmark has its own.
        trust_remote_code: Run Python code that comes with the model.
        allow_pickle: Load weights from pickle files if there are no safetensors.
        decoder_options: The decoder's settings, as in {alpha: 0.5}.
        no_context_adapter: A second LoRA adapter, which answers the rows that have no context.
        probe_attention: Run the attention probe in each validation, and log its figures.
        compile: Train through torch.compile, which pays for its start-up in a long run.
    """

    language_model: LanguageModel
    result_suffix = ""

    def __init__(
        self,
        pretrained: str,
        *,
        learning_rate: float = 2e-5,
        weight_decay: float = 0.0,
        schedule: Schedule = "epoch_decay",
        epoch_decay: float = 0.85,
        warmup_ratio: float = 0.0,
        lora_rank: int = 0,
        lora_alpha: int = 32,
        lora_dropout: float = 0.05,
        lora_targets: list[str] | None = None,
        activation_checkpointing: bool = False,
        packed: bool = True,
        export_dtype: Literal["float32", "bfloat16", "float16"] = "float32",
        decoder: str = "greedy",
        max_new_tokens: int | None = 300,
        trust_remote_code: bool = False,
        allow_pickle: bool = False,
        decoder_options: dict[str, float] | None = None,
        no_context_adapter: str | None = None,
        probe_attention: bool = False,
        compile: bool = False,
    ) -> None:
        super().__init__(
            Optimization(learning_rate, weight_decay, schedule, warmup_ratio, epoch_decay)
        )
        require_at_least(1, "--model.max_new_tokens", max_new_tokens)
        self.source = ModelSource(pretrained, trust_remote_code, allow_pickle)
        self._export_dtype = export_dtype
        self.max_new_tokens = max_new_tokens
        self._lora = Lora(lora_rank, lora_alpha, lora_dropout, lora_targets)
        self.activation_checkpointing = activation_checkpointing
        self._packed = packed
        self._compile = compile
        self._decoding = Decoding(self.source, decoder, decoder_options, no_context_adapter)
        self._probe = Probe() if probe_attention else None
        self._validation_loss = MeanMetric()
        self._validation_scores = MetricCollection(
            {"accuracy": AnswerAccuracy(), "exact_match": ExactMatch(), "f1": TokenF1()},
            prefix="val/",
            compute_groups=False,
        )

    def check_source(self, chat_tokenizer: ChatTokenizer) -> None:
        """Refuse a model that does not suit this run. It is called before the data is read."""
        if self._decoding.routes and (self.trainer.state.fn == "fit" or self.trainer.ckpt_path):
            raise CingsError(
                "--model.no_context_adapter is for answering with two exported adapters, "
                "not for `fit` or a checkpoint."
            )
        self._decoding.check(chat_tokenizer)
        if self._probe:
            self._probe.scope(self.source.config)
            if not self._decoding.is_plain:
                raise CingsError("The attention probe follows one model's greedy answers.")

    def outline(self, precision: str, fitting: bool, lora: Lora | None = None) -> LanguageModel:
        lora = lora or (self._lora if fitting and self._lora.rank else None)
        dtype = torch.float32 if fitting and not lora else frozen_dtype(precision)
        return outline_of(self.source, dtype, self._packed, lora)

    def prepare_data(self) -> None:
        # Here the other ranks wait without a timeout, which they do not while weights load.
        self.source.fetch_weights()

    def configure_model(self) -> None:
        if hasattr(self, "language_model"):
            return
        fitting = self.trainer.state.fn == "fit"
        # A checkpoint fits only a model that is built as it was for training.
        as_in_training = fitting or bool(self.trainer.ckpt_path)
        self.language_model = self._load_for_trainer(as_in_training)
        self._decoding.prepare(self.language_model)
        if fitting:
            self.language_model.prepare_training(self._compile, self.activation_checkpointing)

    def forward(self, batch: PackedBatch) -> Any:
        return self.language_model(batch)

    def validation_step(self, batch: EvaluationBatch) -> list[Prediction]:  # type: ignore[override]
        for packed in batch.micro_batches:
            losses = self(packed)
            self.finite_sum([(packed, losses)])
            self._validation_loss.update(losses)
        rows = self._answer(batch, self._probe)
        self._validation_scores.update([r.prediction for r in rows], [r.answers for r in rows])
        return rows

    def on_validation_epoch_end(self) -> None:
        scores = {"val/loss": self._validation_loss.compute(), **self._validation_scores.compute()}
        self.log_dict(scores, prog_bar=True)
        if self.trainer.state.fn == "fit":
            self.log_step_number(self.global_step)
        self._validation_loss.reset()
        self._validation_scores.reset()

    def test_step(self, batch: EvaluationBatch) -> list[Prediction]:  # type: ignore[override]
        return self.predict_step(batch)

    def predict_step(self, batch: EvaluationBatch) -> list[Prediction]:
        return self._answer(batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[RECORD_KEY] = asdict(self.record)

    def export(self, folder: Path) -> None:
        """Every process calls this, and the first writes."""
        model, writes = self.language_model, self.trainer.is_global_zero
        if is_sharded(model):  # The first process fills a fresh copy on the host, weight by weight.
            trained = [(name, w) for name, w in model.named_parameters() if w.requires_grad]
            model = self._load_for_trainer(as_in_training=True) if writes else model
            for name, weight in trained:
                whole = gathered(weight)
                if writes:
                    model.get_parameter(name).detach().copy_(whole)
            if writes and not model.is_adapter:  # in place, so the host needs no second copy
                model.to(getattr(torch, self._export_dtype))
        if writes:
            self._write(model, data_of(self.trainer).chat_tokenizer, self.record.training, folder)

    def export_checkpoint(self, checkpoint: Checkpoint, folder: Path, merge: bool) -> None:
        """Needs no trainer and no data. This module must have the checkpoint's own options."""
        chat_tokenizer = self.source.chat_tokenizer(checkpoint.record.layout)
        self.language_model = model = self._load(chat_tokenizer, torch.float32, as_in_training=True)
        state = checkpoint.state()
        self.on_load_checkpoint(state)
        for name, weight in self.trained_weights().items():
            state["state_dict"][name].copy_to(weight)
        if merge and model.is_adapter:
            model.network = model.network.merge_and_unload()
        self._write(model, chat_tokenizer, checkpoint.record.training, folder)

    @property
    def record(self) -> CheckpointRecord:
        data = data_of(self.trainer)
        return CheckpointRecord(
            model=self._defining_options,
            recipe=self._recipe,
            layout=data.chat_tokenizer.layout,
            steps_digest=data.training.digest,
            training={**self._training_summary, **data.training_summary},
        )

    @property
    def answer_settings(self) -> dict[str, Any]:
        return {
            "model": self.source.fingerprint,
            **self._decoding.settings,
            "precision": str(self.trainer.precision),
        }

    @property
    def _defining_options(self) -> dict[str, Any]:
        """What it takes to build the model that a checkpoint's weights belong to."""
        return {
            "pretrained": self.source.location,
            "lora_rank": self._lora.rank,
            "lora_alpha": self._lora.alpha,
            "lora_targets": self._lora.targets,
        }

    @property
    def _recipe(self) -> dict[str, Any]:
        """The options that must not change when a run resumes."""
        return asdict(self.optimization) | {"lora_dropout": self._lora.dropout}

    @property
    def _training_summary(self) -> dict[str, Any]:
        return {
            "base_model": self.source.name,
            "learning_rate": self.optimization.learning_rate,
            "lora_rank": self._lora.rank,
            "steps": self.global_step,
        }

    def _answer(self, batch: EvaluationBatch, probe: Probe | None = None) -> list[Prediction]:
        generator = Generator(
            self.language_model, data_of(self.trainer).chat_tokenizer, *batch.limits
        )
        if probe:
            return probe(generator, batch.prompts, batch.pool)
        return self._decoding(generator, batch.prompts)

    def _load_for_trainer(self, as_in_training: bool) -> LanguageModel:
        dtype = frozen_dtype(str(self.trainer.precision))
        return self._load(data_of(self.trainer).chat_tokenizer, dtype, as_in_training)

    def _load(
        self, chat_tokenizer: ChatTokenizer, dtype: torch.dtype, as_in_training: bool
    ) -> LanguageModel:
        """`dtype` is for weights that do not train."""
        if not as_in_training:
            return load_for_inference(self.source, chat_tokenizer, dtype, self._packed)
        if self._lora.rank:
            return load_with_adapter(self.source, chat_tokenizer, self._lora, dtype, self._packed)
        return load_merged(self.source, chat_tokenizer, self._packed)

    def _write(
        self, model: Any, chat_tokenizer: ChatTokenizer, training: dict[str, Any], folder: Path
    ) -> None:
        export_model(model, chat_tokenizer, training, folder, self._export_dtype)
