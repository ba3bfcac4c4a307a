"""What all our DataModules share: how rows are laid out, batched and named."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from lightning.pytorch import LightningDataModule
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from cings.batches.packing import PackedBatch, RowGroup, TrainingRow
from cings.batches.prompt_builder import PromptBuilder, ResultNames, Suite
from cings.batches.prompts import EvaluationBatch, EvaluationBatches
from cings.batches.steps import (
    USUAL_MICRO_BATCH_TOKENS,
    GroupBy,
    TrainingSteps,
    global_seed,
    group_keys,
    pack,
    position_in,
)
from cings.batches.training_rows import Tokenised, TrainingRows
from cings.data.disk_lists import mapped
from cings.data.folder import DEFAULT_FOLDER, DataFolder
from cings.data.row_images import ImageOptions, RowImages
from cings.data.selection import Selection
from cings.data.source import DataSource
from cings.engines.served import ServedModel
from cings.errors import CingsError, require_at_least
from cings.evaluation.evaluation import Evaluation
from cings.layout.input_spec import InputSpec
from cings.layout.placement import ContextSide
from cings.layout.roles import Objective, ObjectiveName
from cings.losses import CrossEntropy, Loss
from cings.models.layout_choice import LayoutChoice
from cings.models.vision.opening import open_model
from cings.runtime.distributed import Rank, first_on_each_node
from cings.runtime.storage import default_cache_folder

logger = logging.getLogger("cings")


class BaseDataModule(LightningDataModule):
    """A subclass says which rows to read, by calling `_select`.

    Args:
        split: The split of a Hub dataset or folder. By default train for fit, and otherwise
            validation, dev or test.
        limit: Use only the first usable rows.
        sample: Train on, or audit, this many rows, drawn at random. A larger sample holds every
            smaller one.
        objective: What the model is shown, and what carries loss. standard is plain SFT.
        supervise_markers: Put loss on the markers around a passage too.
        context_side: Context goes in the assistant's turn (output) or the user's (input). This
            and the next four default to what an export records, or else to the paper's layout.
        context_marker: The text before a passage.
        answer_marker: The text between a passage and the response. On the input side it may be
            empty, which gives the ordinary prompt of retrieval-augmented generation.
        system: The system text for rows that have none.
        chat_template: plain, a .jinja file, a template's text, or a model to borrow one from.
        prompt: In place of the markers, a RAG prompt in the user's turn: rag for ours, a file with
            {context} and {question}, or auto for ours unless the model has learnt a layout.
        repeat_question: Write the question again after marked passages, without loss. By default
            as an export records.
        reasoning: Ask the model to reason first. By default as an export learnt, which is so if
            most of its rows had reasoning.
        max_length: Tokens per training row, or per prompt. Context is cut to fit.
        global_batch_size: Rows per optimizer step, over all ranks.
        group_by: Keep the rows that have the same context, or image, in one step. What they begin
            with is then computed once. A step holds whole groups, so it may have fewer rows.
        micro_batch_tokens: Tokens per micro-batch. It changes memory and speed, not the result. By
            default as many as a GPU has room for, or on a CPU up to 2,048, and twice that for
            rows that share most of their tokens.
        validation_size: Rows to hold out from training or, below 1, their share.
        eval_batch_size: The most rows to generate for at once. By default as many as a GPU has
            room for, or up to 32 on a CPU.
        name: The dataset's name in the run folder, by default the file's. For benchmarks, a suffix.
        cache_dir: Where tokenised rows are kept. By default ~/.cache/cings.
        folder: Where benchmarks' files are looked for before the Hub.
        download: Fetch the data that a shipped config or a benchmark names, if it is missing.
    """

    selection: Selection
    input_spec: InputSpec  # in the layout of the current stage
    tokenised: Sequence[Tokenised]  # for fit
    held_out: Sequence[Tokenised]  # for fit and validate
    suite: Suite  # for test and predict
    holds_pairs = False
    evaluation_class = Evaluation

    def __init__(
        self,
        *,
        split: str | None = None,
        limit: int | None = None,
        sample: int | None = None,
        objective: ObjectiveName = "cings",
        supervise_markers: bool = False,
        context_side: ContextSide | None = None,
        context_marker: str | None = None,
        answer_marker: str | None = None,
        system: str | None = None,
        chat_template: str | None = None,
        max_length: int = 4096,
        global_batch_size: int = 128,
        micro_batch_tokens: int | None = None,
        validation_size: float = 0,
        eval_batch_size: int | None = None,
        name: str | None = None,
        cache_dir: str | None = None,
        folder: str = DEFAULT_FOLDER,
        download: bool = True,
        prompt: str | dict[str, str] | None = None,
        reasoning: bool | None = None,
        repeat_question: bool | None = None,
        group_by: GroupBy = "none",
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        require_at_least(1, "--data.max_length", max_length)
        require_at_least(1, "--data.global_batch_size", global_batch_size)
        require_at_least(1, "--data.micro_batch_tokens", micro_batch_tokens)
        require_at_least(1, "--data.eval_batch_size", eval_batch_size)
        require_at_least(0, "--data.validation_size", validation_size)
        require_at_least(1, "--data.sample", sample)
        self.objective = Objective(objective, supervise_markers)
        reflection = objective == "self_rag"
        self._layout = LayoutChoice(
            context_side,
            context_marker,
            answer_marker,
            system,
            chat_template,
            reflection,
            prompt=prompt,
            reasoning=reasoning,
            repeat_question=repeat_question,
        )
        self._source = DataSource(
            "", split=split, limit=limit, options={"keeps_reflections": reflection}
        )
        self._sample = sample
        self._max_length = max_length
        self._global_batch_size = global_batch_size
        self.group_by = group_by
        self._group_keys: NDArray[np.int64] | None = None
        self.chosen_tokens = micro_batch_tokens
        self.micro_batch_tokens = micro_batch_tokens or USUAL_MICRO_BATCH_TOKENS  # until a plan
        self._validation_size = validation_size
        self._eval_batch_size = eval_batch_size
        self._names = ResultNames(name)
        self._cache = Path(cache_dir).expanduser() if cache_dir else default_cache_folder()
        self._folder = DataFolder(Path(folder).expanduser(), download)
        self._image_options = ImageOptions()
        self._seed: int | None = None
        self._model: InputSpec | None = None
        self._training: Sequence[RowGroup] = []
        self._validation: list[EvaluationBatch] = []

    def connect(
        self,
        tokenizer: PreTrainedTokenizerBase | str | PathLike[str] | InputSpec,
        seed: int | None = None,
        *,
        image_tokens: int = 0,
        max_new_tokens: int | None = 300,
        loss: Loss | None = None,
        result_suffix: str = "",
        padded: bool = False,
        shares_prefixes: bool = False,
    ) -> Self:
        """Say what the rows are for. Under a Trainer, our modules call this themselves.

        Args:
            tokenizer: A tokenizer, or the folder or Hub id of a model, which brings its layout.
            seed: It decides the order of the rows. By default that of `seed_everything`, or 0.
            image_tokens: With a bare tokenizer, how many positions an image takes.
            max_new_tokens: The room that a prompt must leave for its answer.
            loss: It may take pairs, or more roles as targets than the objective does.
            result_suffix: For the names under which results are kept.
            padded: The model pads a micro-batch's rows, so its padding counts as tokens.
            shares_prefixes: It computes what its rows begin with once, so that counts only once.
        """
        if isinstance(tokenizer, InputSpec):
            self._model = tokenizer
        elif isinstance(tokenizer, str | PathLike):
            self._model = open_model(str(tokenizer), False, False).input_spec
        else:
            self._model = InputSpec.of_tokenizer(tokenizer, image_tokens)
        self._seed = self._seed if seed is None else seed
        self._max_new_tokens = max_new_tokens
        self._loss = loss or CrossEntropy()
        self._result_suffix, self._padded = result_suffix, padded
        self._shares_prefixes = shares_prefixes
        return self

    def setup(self, stage: str) -> None:
        """Our modules settle the layout first, and then call `read_rows` themselves."""
        if not (self.trainer and getattr(self.trainer.lightning_module, "reads_rows", False)):
            self.read_rows(stage, self.input_spec_for(fitting=stage == "fit"))

    def read_rows(self, stage: str, input_spec: InputSpec, has_gold: bool = True) -> None:
        """Without `has_gold`, the rows of a test need no answers."""
        if stage not in ("fit", "validate", "test", "predict"):
            raise CingsError(f"The stage must be fit, validate, test or predict, not {stage!r}.")
        with first_on_each_node(self.trainer):  # It fills the caches for the others.
            if stage in ("fit", "validate"):
                return self._read_training_rows(input_spec, validate_only=stage == "validate")
            self.input_spec = input_spec
            builder = self._prompt_builder(self.selection, input_spec)
            suite = self._suite(builder, need_answers=stage == "test" and has_gold)
        shares = self._rank.gather(suite.unavailable)  # Only that rank has opened the images.
        self.suite = replace(suite, unavailable=dict(chain(*(one.items() for one in shares))))

    def train_dataloader(self) -> TrainingSteps:
        return TrainingSteps(
            self._training,
            self._global_batch_size,
            self.micro_batch_tokens,
            self.seed,
            self._rank,
            position_in(self.trainer),
            self._padded,
            self._shares_prefixes,
            self._group_keys,
        )

    def val_dataloader(self) -> EvaluationBatches | list[EvaluationBatch]:
        return EvaluationBatches(self._validation, self._rank) if self._validation else []

    def test_dataloader(self) -> EvaluationBatches:
        return EvaluationBatches(self.suite.batches(self._gpus), self._rank)

    def predict_dataloader(self) -> EvaluationBatches:
        return self.test_dataloader()

    def pack(self, rows: Sequence[TrainingRow]) -> tuple[PackedBatch, ...]:
        """Micro-batches for passes that do not train."""
        tokens = self.chosen_tokens or USUAL_MICRO_BATCH_TOKENS
        return pack(rows, tokens, self._padded, self._shares_prefixes)

    def suite_for(
        self, model: ServedModel, need_answers: bool, max_new_tokens: int | None
    ) -> Suite:
        """The prompts for a model that needs no Trainer. It takes this DataModule's layout."""
        model.lay_out(self._layout)
        self._max_new_tokens, self._result_suffix = max_new_tokens, ""
        builder = self._prompt_builder(self.selection, model.input_spec)
        size = builder.batch_size or model.batch_size
        return self._suite(replace(builder, batch_size=size), need_answers)

    def input_spec_for(self, fitting: bool) -> InputSpec:
        """The connected model's input, with this DataModule's choices of layout."""
        if self._model is None:
            raise CingsError(
                "This DataModule has no tokenizer yet. Call `connect(tokenizer, seed)`, or give it "
                "to a Trainer with one of our modules, which does that."
            )
        return self._layout.applied(self._model, fitting)

    @property
    def seed(self) -> int:
        return global_seed() if self._seed is None else self._seed

    @property
    def training_objective(self) -> Objective:
        return replace(self.objective, extra_roles=self._loss.extra_roles)

    @property
    def training_summary(self) -> dict[str, Any]:
        """For the record of a checkpoint or an export."""
        for_pairs = "dpo_with_context" if self.objective.shows_context else "dpo"
        return {
            "objective": for_pairs if self._takes_pairs else self.objective.name,
            "supervise_markers": self.objective.supervise_markers,
            "passages_in": self.input_spec.layout.placement
            if self.objective.shows_context
            else None,
            "data": self._training_name,
            "rows": len(self._training),
            "global_batch_size": self._global_batch_size,
            "seed": self.seed,
        }

    def _select(
        self,
        source: DataSource,
        benchmarks: Sequence[str] | str | None = None,
        paths: Mapping[str, str] | None = None,
    ) -> None:
        self.selection = Selection.of(source, benchmarks, self._folder, paths or {})

    def _take_images(self, folder: str | None, options: ImageOptions) -> None:
        images = Path(folder).expanduser() if folder else None
        self.selection, self._image_options = replace(self.selection, images=images), options

    def _suite(self, builder: PromptBuilder, need_answers: bool) -> Suite:
        if self._sample:
            logger.warning(
                "--data.sample is only for training and audits, so it is ignored. "
                "To ask fewer questions, use --data.limit."
            )
        shuffled = "-shuffled" if self._image_options.shuffles else ""
        suffix = self.selection.source.context.suffix + shuffled + self._result_suffix
        return builder.suite(replace(self._names, suffix=suffix), need_answers)

    def _read_training_rows(self, input_spec: InputSpec, validate_only: bool) -> None:
        if self._takes_pairs and self.objective.name not in ("standard", "cings"):
            raise CingsError(
                f"Pairs take --data.objective standard or cings, not {self.objective.name}."
            )
        selection = self.selection.for_training(validate_only and not self._validation_size)
        builder = self._prompt_builder(selection, input_spec)
        rows = TrainingRows(
            builder.selection,
            self.images,
            input_spec,
            self.training_objective,
            self._takes_pairs,
            self._max_length,
            self._sample,
            self._validation_size,
            self._cache,
        )
        examples, row_counts = rows.read(validate_only)
        if not validate_only and self._layout.reasoning is None:  # The rows decide this one part.
            layout = input_spec.layout.with_reasoning(rows.mostly_reason(examples))
            input_spec = input_spec.with_layout(layout)
        self.input_spec, self._training_name = input_spec, selection.source.default_name

        rows, builder = (
            replace(rows, input_spec=input_spec),
            replace(builder, input_spec=input_spec),
        )
        self.tokenised, self.held_out = rows.tokenised(examples, row_counts, validate_only)
        self._training = mapped(rows.group, self.tokenised)
        if self.group_by != "none":
            self._group_keys = group_keys((row for row, _ in self.tokenised), self.group_by)
        self._validation = replace(rows, objective=self.objective).validation_batches(
            self.held_out, builder, self.pack, self._gpus
        )

    def _prompt_builder(self, selection: Selection, input_spec: InputSpec | None) -> PromptBuilder:
        is_nodes_first = not self.trainer or self.trainer.local_rank == 0
        options = replace(self._image_options, checks=is_nodes_first)
        self.images = RowImages(selection, self._cache, options)
        limits = self._max_new_tokens, self._max_length, self._eval_batch_size
        return PromptBuilder(self.images.screening(selection), self.images, input_spec, *limits)

    @property
    def _takes_pairs(self) -> bool:
        return self.holds_pairs or self._loss.takes_pairs

    @property
    def _gpus(self) -> int:
        is_on_gpus = self.trainer and self.trainer.strategy.root_device.type == "cuda"
        return self._rank.total if is_on_gpus else 0

    @property
    def _rank(self) -> Rank:
        return Rank.of(self.trainer)
