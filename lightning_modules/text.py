"""A causal language model: trained on its supervised tokens, and asked questions."""

import logging
import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from lightning.pytorch import Callback

from cings.batches.prompts import EvaluationBatch
from cings.data.predictions import Prediction
from cings.engines.local import LocalEngine
from cings.errors import CingsError, require_at_least, require_share
from cings.evaluation.evaluation import OutputFolder
from cings.evaluation.refusal_rows import RefusalRows
from cings.evaluation.validation import Validation
from cings.extensions import configured
from cings.losses import LOSSES, Loss
from cings.models.lora import Lora
from cings.models.optimization import Optimization, OptimizerName, Schedule
from cings.models.prepacking import PrepackedWeights
from cings.models.quantization import Quantization
from cings.models.source import ModelSource
from cings.probe.probe import Probe
from cings.runtime.distributed import Rank, first_on_each_node
from cings.scoring.scorer import Scorer
from datamodules.base import BaseDataModule
from lightning_modules.planning import compiles_answering, plan_training, stated_memory
from lightning_modules.pretrained import PretrainedModule

logger = logging.getLogger("cings")


@dataclass(eq=False)
class AnswerScoring(Callback):
    """Among a Trainer's callbacks, it says how answers are scored, and where they are written."""

    scorer: Scorer = field(default_factory=Scorer)
    destination: OutputFolder | None = None


class _Answers(list[Prediction]):
    def to(self, *_: Any, **__: Any) -> Self:
        """Lightning would otherwise search each frozen row for tensors to move to the CPU."""
        return self


class TextModule(PretrainedModule):
    """Any Hugging Face causal language model. Its weights load only after the data is checked.

    Args:
        pretrained: A Hub id, a model folder, or one of our exports.
        learning_rate: The peak learning rate.
        weight_decay: The weight decay, on matrices only.
        schedule: How the learning rate falls.
        epoch_decay: The factor after each epoch, under the schedule of that name.
        warmup_ratio: The share of steps over which the learning rate rises.
        lora_rank: The rank of the adapters. 0 trains all weights.
        lora_alpha: Adapters are scaled by alpha / rank.
        lora_dropout: Dropout on the adapters' input.
        lora_targets: Names of the layers to adapt. By default every linear layer but the head.
        activation_checkpointing: Recompute activations, trading time for memory. By default only
            if the run would not fit otherwise.
        packed: Run without padding where that is exact. False takes the plain, padded path.
        export_dtype: The number format of a full export.
        decoder: How answers are generated: greedy, cad, adacad, corg, self_rag or FILE.py:CLASS.
        max_new_tokens: The most tokens in an answer. With null, each benchmark has its own.
        trust_remote_code: Run Python code that comes with the model.
        allow_pickle: Load weights from pickle files if there are no safetensors.
        decoder_options: The decoder's settings, as in {alpha: 0.5}.
        no_context_adapter: A second LoRA adapter, which answers the rows that have no context.
        probe_attention: Run the attention probe in each validation, and log its figures.
        compile: Train or answer through torch.compile. By default on a GPU, if the run is long
            enough to pay for the start-up.
        loss: What training minimises: cross_entropy, balanced, dpo or FILE.py:CLASS.
        loss_options: The loss's settings, as in {beta: 0.1}.
        optimizer: What takes the steps.
        quantization: Hold the frozen linear layers in 4 bits, which with LoRA is QLoRA.
        router_aux_loss_coef: The weight of a mixture of experts' load-balancing loss. By default
            that in the model's config.
        share_prefixes: Compute once what rows of a batch begin with, which changes no result.
        freeze_embeddings: Train neither the token embeddings nor the head, unless the layout has
            tokens that are new to the model.
        false_refusals: Set the export to refuse at most this share of the held-out questions that
            have an answer. With null, it refuses as it has learnt to.
    """

    reads_rows = True  # which tells our DataModules to wait for `set_up`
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
        activation_checkpointing: bool | None = None,
        packed: bool = True,
        export_dtype: Literal["float32", "bfloat16", "float16"] = "float32",
        decoder: str = "greedy",
        max_new_tokens: int | None = 300,
        trust_remote_code: bool = False,
        allow_pickle: bool = False,
        decoder_options: dict[str, float] | None = None,
        no_context_adapter: str | None = None,
        probe_attention: bool = False,
        compile: bool | None = None,
        loss: str = "cross_entropy",
        loss_options: dict[str, float] | None = None,
        optimizer: OptimizerName = "adamw",
        quantization: Quantization | None = None,
        router_aux_loss_coef: float | None = None,
        share_prefixes: bool = True,
        freeze_embeddings: bool = False,
        false_refusals: float | None = None,
    ) -> None:
        require_at_least(1, "--model.max_new_tokens", max_new_tokens)
        require_at_least(0, "--model.router_aux_loss_coef", router_aux_loss_coef)
        require_share("--model.false_refusals", false_refusals)
        trust = trust_remote_code, allow_pickle
        source = ModelSource(str(pretrained), *trust, quantization=quantization)
        super().__init__(
            Optimization(
                learning_rate, weight_decay, schedule, warmup_ratio, epoch_decay, optimizer
            ),
            LocalEngine(source, decoder, decoder_options, no_context_adapter),
            Lora(lora_rank, lora_alpha, lora_dropout, lora_targets),
            packed,
            export_dtype,
            router_aux_loss_coef,
            activation_checkpointing,
            compile,
        )
        self.save_hyperparameters(logger=False)
        self.loss = configured(Loss, LOSSES, loss, loss_options or {})  # type: ignore[type-abstract]
        self.max_new_tokens = max_new_tokens
        self._probes_validation = probe_attention
        self._shares_prefixes = share_prefixes
        self._chosen_tuning = replace(self._chosen_tuning, freezes_embeddings=freeze_embeddings)
        self._false_refusals = false_refusals

    def connect(self, data: BaseDataModule) -> None:
        """Give a DataModule this model's tokenizer, layout and limits."""
        data.connect(
            self.input_spec,
            max_new_tokens=self.max_new_tokens,
            loss=self.loss,
            result_suffix=self.result_suffix,
            padded=not (self._packed and self.source.is_packed),
            shares_prefixes=self._shares_prefixes_of(data),
        )

    def set_up(self, stage: str) -> None:
        """Settles the options, the layout, the rows and the plan, in turn. The weights follow."""
        trainer, data, fitting = self.trainer, self.datamodule, stage == "fit"
        # The options, and the weights that they name.
        self._check_options()
        given = (one for one in trainer.callbacks if isinstance(one, AnswerScoring))  # type: ignore[attr-defined]
        scoring, weights = next(given, AnswerScoring()), self.weights.restored_from(self.checkpoint)
        self._scorer = replace(scoring.scorer, allow_pickle=self.source.allow_pickle)

        # The layout, and the rows in it.
        self.connect(data)
        input_spec = data.input_spec_for(fitting)
        self.engine.check(input_spec, self._probe)
        data.read_rows(stage, input_spec, has_gold=not self._scorer.options.faithfulness)
        self.engine.prepare(data.input_spec, trainer.precision, self._probe)
        self.engine.weights = weights.stamp
        self.engine.weights_training = weights.record.training if weights.record else None
        self.engine.device_bytes = stated_memory(trainer) or math.inf
        with first_on_each_node(trainer):
            self.source.fetch_weights()

        # The plan, and whatever else could fail only hours later.
        self.compiles = False
        if fitting:
            self._plan_training(data)
        if stage in ("test", "predict"):
            scorer = self._scorer if stage == "test" else None
            self._plan_answering(data, scorer, scoring.destination)
        else:
            self._scorer.checked([], "cpu")

    def configure_model(self) -> None:
        super().configure_model()
        self.language_model.shares_prefixes = (
            self._shares_prefixes_of(self.datamodule) if self._is_fitting else self._shares_prefixes
        )

    def on_validation_start(self) -> None:
        self._validation = Validation(self._scorer, str(self.device))

    def validation_step(self, batch: EvaluationBatch) -> list[Prediction]:  # type: ignore[override]
        for micro_batch in batch.micro_batches:
            losses = self(micro_batch)
            self.require_finite([(micro_batch, losses)])
            self._validation.add_losses(losses)
        rows = self.engine.answer(batch)
        self._validation.add_answers(rows, batch.rule)
        return rows

    def on_validation_epoch_end(self) -> None:
        figures, collapse = self._validation.outcome(Rank.of(self.trainer))
        self._log_figures("val", figures, prog_bar=True)
        if collapse and not self.trainer.sanity_checking:
            logger.warning("After %d steps, the model %s", self.global_step, collapse)
        if self._is_fitting:  # Lightning's own count slips when a run resumes at an epoch's end.
            self.log("step", float(self.global_step), reduce_fx="max", sync_dist=True)

    def on_predict_start(self) -> None:
        self._evaluation.start()
        self._prepacked = PrepackedWeights(self.language_model)

    def predict_step(self, batch: EvaluationBatch) -> list[Prediction]:
        with self._prepacked.kept():
            return _Answers(self._evaluation.answer(batch))

    def on_predict_epoch_end(self) -> None:
        del self._prepacked
        self.results = self._evaluation.finish()

    def on_test_start(self) -> None:
        self.on_predict_start()
        self._log_hyperparameters(self.engine.training)

    def test_step(self, batch: EvaluationBatch) -> list[Prediction]:  # type: ignore[override]
        return self.predict_step(batch)

    def on_test_epoch_end(self) -> None:
        self.on_predict_epoch_end()
        for name, result in self.results.items():
            self._log_figures(f"test/{name}", result.scores)

    @property
    def _probe(self) -> Probe | None:
        is_validated = self.trainer.state.fn in ("fit", "validate")
        return Probe() if self._probes_validation and is_validated else None

    def _shares_prefixes_of(self, data: BaseDataModule) -> bool:
        """In training. Dropout would give a prefix one mask for all its rows, and so change a run
        that did not ask for them to be grouped.
        """
        lora = (self.source.adapter_config or {}).get("lora_dropout", self._lora.dropout)
        has_dropout = (self._lora.rank and lora) or self.source.has_dropout
        is_exact = not (has_dropout and self.loss.allows_dropout)
        return self._shares_prefixes and (is_exact or data.group_by != "none")

    def _plan_training(self, data: BaseDataModule) -> None:
        self.epoch = data.train_dataloader().summary()
        self.plan = plan_training(self.trainer, self, self.epoch, data.chosen_tokens)
        data.micro_batch_tokens, self.compiles = self.plan.micro_batch_tokens, self.plan.compiled
        if self._false_refusals is not None:
            self.refusal_rows = RefusalRows.of(data.held_out, data.pack, self._false_refusals)

    def _plan_answering(
        self, data: BaseDataModule, scorer: Scorer | None, destination: OutputFolder | None
    ) -> None:
        self.compiles = compiles_answering(self.trainer, self, data.suite)
        self.dataset_names = [one.name for one in data.suite.datasets]
        rank = Rank.of(self.trainer)
        self._evaluation = data.evaluation_class(data.suite, self.engine, scorer, destination, rank)
        self._evaluation.prepare_scoring()
        self._evaluation.refuse_other_answers()

    def _check_options(self) -> None:
        if not isinstance(self.datamodule, BaseDataModule):
            raise CingsError(
                "Pass one of the classes in `datamodules` to the Trainer as datamodule."
            )
        if self._is_fitting and self.datamodule.holds_pairs and not self.loss.takes_pairs:
            raise CingsError("Pairs need DPO: set --model.loss dpo, or use PreferenceModule.")
        is_tuned_whole = self._is_fitting and not self._lora.rank
        if self.source.quantization and is_tuned_whole:
            raise CingsError("Quantised weights cannot train. Add --config configs/lora.yaml.")
        if self.source.bits and not is_tuned_whole and self._is_sharded:
            raise CingsError("FSDP cannot shard quantised weights. Use --trainer.strategy ddp.")
        if self.engine.routing and (self._is_fitting or self.learnt):
            raise CingsError(
                "--model.no_context_adapter is for answering with two exported adapters, "
                "not for `fit` or a checkpoint."
            )

    def _log_figures(self, group: str, figures: dict[str, Any], prog_bar: bool = False) -> None:
        for name, value in figures.items():
            if isinstance(value, int | float):  # Every rank has the same one.
                key = f"{group}/{name}"
                self.log(key, float(value), prog_bar, reduce_fx="max", sync_dist=True)
