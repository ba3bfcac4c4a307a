"""Text rows for training, validation and evaluation."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from lightning.pytorch import LightningDataModule

from cings.batches import EvaluationBatch, EvaluationSet, Prompt, TrainingRow, TrainingSet
from cings.decoding.prompts import prompt_limit
from cings.errors import CingsError, require_at_least
from cings.examples import Dropped, Example
from cings.layout.encoder import Encoder
from cings.layout.placement import ContextSide
from cings.layout.roles import Objective, ObjectiveName, Tokens
from cings.pictures import Picture
from cings.predictions import with_unique_ids
from cings.protocols import Model, model_of
from datamodules.batching import EvaluationBatches, Rank, TrainingSteps, by_length, pack
from datamodules.census import Census
from datamodules.disk_lists import Lazy, mapped, on_disk
from datamodules.holdout import held_out
from datamodules.layout_choice import LayoutChoice
from datamodules.progress import with_progress
from datamodules.sources.reader import SelfRagFilter
from datamodules.sources.source import EVALUATION_SPLITS, TRAINING_SPLITS, DataSource
from datamodules.token_cache import cached_training_rows, default_cache_folder

logger = logging.getLogger("cings")

Encoded = Sequence[tuple[Example, Tokens]]


class TextDataModule(LightningDataModule):
    """Reads questions, passages and responses, and lays them out for the model.

    Args:
        path: A file, a dataset folder or a Hub id.
        format: auto, native, ctxs, selfrag, squad, nq_swap or llava.
        subset: The configuration of a Hub dataset.
        split: The split of a Hub dataset or folder. By default train for fit, and otherwise
            validation, dev or test.
        columns: Your names for our columns, as in {question: title, context: body}.
        limit: Use only the first usable rows.
        selfrag_filter: Which Self-RAG rows to keep.
        objective: What the model is shown, and what carries loss.
        supervise_markers: Put loss on the markers around a passage too.
        context_side: Context goes in the assistant's turn (output) or the user's (input). This
            and the next four default to what an export records, or else to the paper's layout.
        context_marker: The text before a passage.
        answer_marker: The text between a passage and the response. On the input side it may be
            empty, which gives the ordinary prompt of retrieval-augmented generation.
        system: The system text for rows that have none.
        chat_template: plain, a .jinja file, a template's text, or a model to borrow one from.
        max_length: Tokens per training row, or per prompt. Context is cut to fit.
        global_batch_size: Rows per optimizer step, over all processes.
        micro_batch_tokens: Tokens per forward pass. It changes memory and speed, not the result.
        validation_size: Rows to hold out from training or, below 1, their share.
        context: Evaluate with each row's passages, or without.
        name: The dataset's name in the run folder. By default the file's.
        eval_batch_size: The most rows to generate for at once.
        cache_dir: Where tokenised rows are kept. By default ~/.cache/cings.
    """

    encoder: Encoder
    training: TrainingSet
    evaluation: EvaluationSet
    picture_count = 0

    def __init__(
        self,
        path: str,
        *,
        format: str = "auto",
        subset: str | None = None,
        split: str | None = None,
        columns: dict[str, str] | None = None,
        limit: int | None = None,
        selfrag_filter: SelfRagFilter = "relevant",
        objective: ObjectiveName = "cings",
        supervise_markers: bool = False,
        context_side: ContextSide | None = None,
        context_marker: str | None = None,
        answer_marker: str | None = None,
        system: str | None = None,
        chat_template: str | None = None,
        max_length: int = 4096,
        global_batch_size: int = 128,
        micro_batch_tokens: int = 2048,
        validation_size: float = 0,
        context: Literal["gold", "none"] = "gold",
        name: str | None = None,
        eval_batch_size: int = 32,
        cache_dir: str | None = None,
    ) -> None:
        super().__init__()
        require_at_least(1, "--data.max_length", max_length)
        require_at_least(1, "--data.global_batch_size", global_batch_size)
        require_at_least(1, "--data.micro_batch_tokens", micro_batch_tokens)
        require_at_least(1, "--data.eval_batch_size", eval_batch_size)
        require_at_least(0, "--data.validation_size", validation_size)
        if name is not None and not re.fullmatch(r"\w[\w. -]*", name):
            raise CingsError(f"--data.name names a folder, so it cannot be {name!r}.")
        self._source = DataSource(path, format, subset, split, columns or {}, limit, selfrag_filter)
        self._layout = LayoutChoice(
            context_side, context_marker, answer_marker, system, chat_template
        )
        self.objective = Objective(objective, supervise_markers)
        self._max_length = max_length
        self._global_batch_size = global_batch_size
        self._micro_batch_tokens = micro_batch_tokens
        self._validation_size = validation_size
        self._gives_context = context == "gold"
        self._name = name or self._source.default_name + (
            "" if context == "gold" else "-no_context"
        )
        self._eval_batch_size = eval_batch_size
        self._cache = Path(cache_dir).expanduser() if cache_dir else default_cache_folder()
        self._stage: str | None = None
        self._training: Sequence[TrainingRow] = []
        self._validation: list[EvaluationBatch] = []
        self._answered: Collection[str] = ()

    def prepare_data(self) -> None:
        # This runs first, in one process: it fills the cache for the others, and bad input is
        # refused before anything is written.
        assert self.trainer is not None
        self.setup(self.trainer.state.fn or "fit")

    def setup(self, stage: str) -> None:
        if stage == self._stage:
            return
        self._stage = stage
        model = model_of(self.trainer)
        model.check_source()
        if stage in ("test", "predict"):
            self.prepare_evaluation(model, need_answers=stage == "test")
            return
        training, validation = self.prepare_training(model, validate_only=stage == "validate")
        self._training = mapped(self._training_row, training)
        self._validation = self._validation_batches(validation, model)
        if stage == "fit":
            self.training = self.train_dataloader().survey()

    def teardown(self, stage: str) -> None:
        self._stage = None

    def prepare_training(
        self, model: Model, validate_only: bool = False
    ) -> tuple[Encoded, Encoded]:
        """The rows to train on and those held out. Without a split, validation takes them all."""
        self.encoder = self._layout.encoder(model.source, fitting=not validate_only)
        all_validate = validate_only and not self._validation_size
        read, census = self._source.stream(EVALUATION_SPLITS if all_validate else TRAINING_SPLITS)
        examples = on_disk(with_progress(census.sift(map(self._screened, read)), "Reading"))
        self._check(examples)
        shown = (
            examples if self.objective.shows_context else mapped(Example.without_context, examples)
        )
        limit = min(self._max_length, model.source.window or self._max_length)
        tokens = cached_training_rows(shown, self.encoder, limit, self._cache)
        fits = (census.admits(*row, limit) for row in zip(examples, tokens, strict=True))
        kept = np.flatnonzero(np.fromiter(fits, bool))
        census.require_rows()
        self._report(census, expect_context=self.objective.shows_context)

        rows = Lazy(lambda index: (examples[index], tokens[index]), kept)
        if all_validate:
            return [], rows
        held = held_out(examples[kept], self._validation_size)
        if held.any():
            logger.info("%d of these rows are held out for validation.", held.sum())
        return rows[~held], rows[held]

    def prepare_evaluation(self, model: Model, need_answers: bool) -> None:
        self.encoder = self._layout.encoder(model.source, fitting=False)
        read, census = self._source.read(EVALUATION_SPLITS, need_answers)
        examples = list(census.sift(map(self._screened, with_unique_ids(read))))
        self._check(examples)
        prompts = self._prompts(self._as_evaluated(examples), model, census)
        self._report(census, expect_context=self._gives_context)
        self.evaluation = EvaluationSet(self._name, prompts, census.dropped)

    def skip_answered(self, ids: Collection[str]) -> None:
        self._answered = ids

    @property
    def training_summary(self) -> dict[str, Any]:
        return {
            "objective": self.objective.name,
            "supervise_markers": self.objective.supervise_markers,
            "data": self._source.default_name,
            "rows": len(self._training),
            "global_batch_size": self._global_batch_size,
        }

    def train_dataloader(self) -> TrainingSteps:
        trainer = self.trainer
        assert trainer is not None
        return TrainingSteps(
            self._training,
            self._global_batch_size,
            self._micro_batch_tokens,
            seed=int(os.environ.get("PL_GLOBAL_SEED", 0)),
            rank=self._rank,
            position=lambda: divmod(trainer.global_step, int(trainer.num_training_batches)),
        )

    def val_dataloader(self) -> EvaluationBatches | list[EvaluationBatch]:
        return EvaluationBatches(self._validation, self._rank) if self._validation else []

    def test_dataloader(self) -> EvaluationBatches:
        # Batches are formed before answered rows are left out, so resuming changes no batch.
        prompts = self.evaluation.prompts
        groups = (
            tuple(prompts[n] for n in group if prompts[n].example.id not in self._answered)
            for group in by_length(prompts, self._eval_batch_size)
        )
        return EvaluationBatches([EvaluationBatch(group) for group in groups if group], self._rank)

    def predict_dataloader(self) -> EvaluationBatches:
        return self.test_dataloader()

    @property
    def _rank(self) -> Rank:
        assert self.trainer is not None
        return Rank(self.trainer.global_rank, self.trainer.world_size)

    def _training_row(self, row: tuple[Example, Tokens]) -> TrainingRow:
        example, tokens = row
        name, loss_mask = (
            f"{example.origin} (id {example.id})",
            self.objective.loss_mask(tokens.roles),
        )
        return TrainingRow(name, tokens.ids, loss_mask, self._picture(example))

    def _prompts(self, examples: list[Example], model: Model, census: Census) -> tuple[Prompt, ...]:
        asked = examples if self._gives_context else list(map(Example.without_context, examples))
        limit = prompt_limit(model.source, self._max_length, model.max_new_tokens)
        rows = census.fitting(asked, self.encoder.prompts(asked, limit), limit)
        return tuple(Prompt(example, tokens, self._picture(example)) for example, tokens in rows)

    def _validation_batches(self, rows: Encoded, model: Model) -> list[EvaluationBatch]:
        """The loss is that of the objective; answers are generated as `test` would."""
        if not rows:
            return []
        examples = self._as_evaluated([example for example, _ in rows])
        census = Census("Validation prompts")
        prompts = self._prompts(examples, model, census)
        if census.cut.count or census.dropped:
            logger.info("%s", census)
        groups = by_length(prompts, self._eval_batch_size)
        encoded = zip(examples, (tokens for _, tokens in rows), strict=True)
        supervised = list(map(self._training_row, encoded))
        return [
            EvaluationBatch(
                tuple(prompts[n] for n in group),
                pack(supervised[index :: len(groups)], self._micro_batch_tokens),
            )
            for index, group in enumerate(groups)
        ]

    def _report(self, census: Census, expect_context: bool) -> None:
        logger.info("%s", census)
        if expect_context and not census.with_context:
            warn_of_missed_column("context", census)

    # Rows with pictures differ in these four steps.

    def _screened(self, example: Example) -> Example | Dropped:
        return example

    def _check(self, examples: Sequence[Example]) -> None:
        """Text rows were checked as they were read."""

    def _as_evaluated(self, examples: list[Example]) -> list[Example]:
        return examples

    def _picture(self, example: Example) -> Picture | None:
        return None


def warn_of_missed_column(name: str, census: Census) -> None:
    logger.warning(
        "No row has %s. If it is in one of the columns %s, say which with "
        "--data.columns '{%s: NAME}'.",
        "an image" if name == "image" else name,
        ", ".join(census.columns),
        name,
    )
