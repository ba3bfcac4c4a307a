"""Text rows for training, validation and evaluation."""

import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from lightning.pytorch import LightningDataModule

from cings.batches.asking import Asking, ResultNames
from cings.batches.packing import EvaluationBatch, EvaluationSet, TrainingRow, TrainingSet
from cings.batches.steps import EvaluationBatches, Rank, TrainingSteps, unanswered
from cings.batches.token_cache import cached_training_rows
from cings.data.benchmarks import kilt_options
from cings.data.census import Census
from cings.data.context_choice import ContextChoice, ContextKind
from cings.data.disk_lists import Lazy, mapped, on_disk
from cings.data.examples import Dropped, Example
from cings.data.folder import DEFAULT_FOLDER, DataFolder
from cings.data.holdout import held_out, sampled
from cings.data.images import LazyImage
from cings.data.readers.reader import KiltGold, SelfRagFilter
from cings.data.selection import Selection, listed
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS, DataSource
from cings.errors import CingsError, require_at_least
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.placement import ContextSide
from cings.layout.roles import Objective, ObjectiveName, Tokens
from cings.models.layout_choice import LayoutChoice
from cings.protocols import Model, model_of
from cings.runtime.locations import default_cache_folder
from cings.runtime.progress import with_progress
from cings.runtime.shards import from_every_process

logger = logging.getLogger("cings")

Encoded = Sequence[tuple[Example, Tokens]]


class TextDataModule(LightningDataModule):
    """Reads questions, passages and responses, and lays them out for the model.

    Args:
        path: A file, a dataset folder or a Hub id. Without one, `test` takes the benchmarks.
        format: auto, native, ctxs, selfrag, squad, kilt, based, drop, nq_conflict, nq_swap,
            ambigdocs, ramdocs, llava, the name of a VLM benchmark, or FILE.py:FUNCTION.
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
        context: Evaluate with each row's gold passages, with none, with retrieved ones, or with
            one gold passage before those.
        name: The dataset's name in the run folder, by default the file's. For benchmarks, a suffix.
        eval_batch_size: The most rows to generate for at once.
        cache_dir: Where tokenised rows are kept. By default ~/.cache/cings.
        top_k: How many passages a row gets, where they are retrieved.
        benchmarks: Some of nq, triviaqa, zsre, trex, hotpotqa, nq_conflict, corg, drop, squad,
            swde and fda. By default all, or with retrieved context the first five.
        folder: Where benchmarks' files are looked for before the Hub.
        paths: Other places for some benchmarks, as in {corg: RAMDocs_test.jsonl}.
        knowledge_source: KILT's Wikipedia, as a file or a URL. By default it is in the folder.
        trivia_questions: TriviaQA's questions, which KILT lacks: a file, folder or Hub id.
        kilt_gold: Of a KILT row's gold passages, take the longest, as the paper does, or all.
        sample: Train on this many rows, drawn at random. A larger sample holds every smaller one.
        download: Fetch the data that a shipped config or a benchmark names, if it is missing.
    """

    chat_tokenizer: ChatTokenizer
    training: TrainingSet
    image_count = 0
    _takes_images = False

    def __init__(
        self,
        path: str | None = None,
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
        context: ContextKind = "gold",
        name: str | None = None,
        eval_batch_size: int = 32,
        cache_dir: str | None = None,
        top_k: int = 20,
        benchmarks: list[str] | str | None = None,
        folder: str = DEFAULT_FOLDER,
        paths: dict[str, str] | None = None,
        knowledge_source: str | None = None,
        trivia_questions: str | None = None,
        kilt_gold: KiltGold = "longest",
        sample: int | None = None,
        download: bool = True,
    ) -> None:
        super().__init__()
        require_at_least(1, "--data.max_length", max_length)
        require_at_least(1, "--data.global_batch_size", global_batch_size)
        require_at_least(1, "--data.micro_batch_tokens", micro_batch_tokens)
        require_at_least(0, "--data.validation_size", validation_size)
        require_at_least(1, "--data.sample", sample)
        self._cache = Path(cache_dir).expanduser() if cache_dir else default_cache_folder()
        files, reflection = DataFolder(Path(folder).expanduser(), download), objective == "self_rag"
        source = DataSource(
            *(path or "", format, subset, split, columns or {}, limit, selfrag_filter),
            takes_images=self._takes_images,
            keeps_reflections=reflection,
            context=ContextChoice(context, top_k),
            kilt=kilt_options(files, self._cache, knowledge_source, trivia_questions, kilt_gold),
        )
        self._source, self._selection = source, Selection.of(source, benchmarks, files, paths or {})
        self._sample = sample
        self._unavailable: dict[str, str] = {}
        self._layout = LayoutChoice(
            context_side, context_marker, answer_marker, system, chat_template, reflection
        )
        self.objective = Objective(objective, supervise_markers)
        self._max_length = max_length
        self._global_batch_size = global_batch_size
        self._micro_batch_tokens = micro_batch_tokens
        self._validation_size = validation_size
        self._asking = Asking(context != "none", max_length, eval_batch_size, self._image)
        self._names = ResultNames(name, source.context.suffix, bool(self._selection.benchmarks))
        self._stage: str | None = None
        self._training: Sequence[TrainingRow] = []
        self._validation: list[EvaluationBatch] = []
        self._evaluations: dict[str, EvaluationSet] = {}
        self._average_name: str | None = None
        self._answered: dict[str, Collection[str]] = {}

    def prepare_data(self) -> None:
        # This runs first, in one process: it downloads and fills the caches for the others, and
        # bad input is refused before anything is written.
        assert self.trainer is not None
        self._prepare(self.trainer.state.fn or "fit")

    def setup(self, stage: str) -> None:
        self._prepare(stage)
        if stage in ("test", "predict"):  # Only a node's first process has opened the images.
            for unavailable in from_every_process(self._unavailable):
                self._unavailable |= unavailable

    def _prepare(self, stage: str) -> None:
        if stage == self._stage:
            return
        self._stage, self.image_count = stage, 0
        model = model_of(self.trainer)
        self.choose_layout(model, fitting=stage == "fit")
        model.check_source(self.chat_tokenizer)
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

    def choose_layout(self, model: Model, fitting: bool) -> None:
        self.chat_tokenizer = self._layout.chat_tokenizer(model.source, fitting)

    def prepare_training(
        self, model: Model, validate_only: bool = False
    ) -> tuple[Encoded, Encoded]:
        """The rows to train on and those held out. Without a split, validation takes them all."""
        if not self._source.path:
            raise CingsError("Name the rows with --data.path. The benchmarks are only for testing.")
        all_validate = validate_only and not self._validation_size
        needs_gold = self.objective.shows_context or validate_only or self._validation_size
        source = self._source if needs_gold else self._source.without_knowledge()
        with self._selection.folder.governing_the_hub():
            self._selection.download()
            read, census = source.stream(EVALUATION_SPLITS if all_validate else TRAINING_SPLITS)
            usable = census.sift(map(self._screened, census.sift(map(self._as_trained, read))))
            examples = sampled(on_disk(with_progress(usable, "Reading")), self._sample, census)
        self._check(examples)
        shown = (
            examples if self.objective.shows_context else mapped(Example.without_context, examples)
        )
        limit = min(self._max_length, model.source.window or self._max_length)
        tokens = self._tokenised(shown, limit)
        fits = (census.admits(*row, limit) for row in zip(examples, tokens, strict=True))
        kept = np.flatnonzero(np.fromiter(fits, bool))
        census.require_rows()
        self._report(census, expect_context=self.objective.shows_context)

        rows = Lazy(lambda index: (examples[index], cast(Tokens, tokens[index])), kept)
        if all_validate:
            return [], rows
        held = held_out(examples[kept], self._validation_size)
        if held.any():
            logger.info("%d of these rows are held out for validation.", held.sum())
        return rows[~held], rows[held]

    def prepare_evaluation(self, model: Model, need_answers: bool) -> None:
        with self._selection.folder.governing_the_hub():
            datasets, self._unavailable = self._selection.read(need_answers)
        self._evaluations = {}
        for name, rows in datasets.items():
            try:
                self._evaluations[name] = self._evaluation(name, *rows, model)
            except CingsError as error:
                if not self._selection.is_suite:
                    raise
                self._unavailable[name] = str(error)
        self._selection.require_enough(self._unavailable)
        if self._unavailable:
            logger.warning("These are left out, and the others go on.\n%s", self.shortfall)
        # The VLM benchmarks have scales of their own, so the paper averages only text.
        tasks = [one.prompts[0].example.task for one in self.evaluations]
        is_averaged = len(tasks) > 1 and not any(tasks)
        self._average_name = self._names.of("average", model.result_suffix) if is_averaged else None

    @property
    def evaluations(self) -> tuple[EvaluationSet, ...]:
        prepared = self._evaluations.items()
        return tuple(one for name, one in prepared if name not in self._unavailable)

    @property
    def average_name(self) -> str | None:
        """An average over part of a suite would pass for the paper's."""
        return None if self._unavailable else self._average_name

    @property
    def shortfall(self) -> str | None:
        if not self._selection.is_suite:
            return None
        return listed(self._unavailable) if self._unavailable else ""

    @property
    def selection(self) -> Selection:
        return self._selection

    def skip_answered(self, dataset: str, ids: Collection[str]) -> None:
        self._answered[dataset] = ids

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
        batches = [
            batch
            for dataset in self.evaluations
            for batch in unanswered(dataset, self._answered.get(dataset.name, ()))
        ]
        return EvaluationBatches(batches, self._rank)

    def predict_dataloader(self) -> EvaluationBatches:
        return self.test_dataloader()

    @property
    def _rank(self) -> Rank:
        assert self.trainer is not None
        return Rank(self.trainer.global_rank, self.trainer.world_size)

    def _evaluation(
        self, name: str, read: list[Example], census: Census, model: Model
    ) -> EvaluationSet:
        examples = list(census.sift(map(self._screened, read)))
        self._check(examples)
        self._source.context.warn_if_short(examples)
        prompts, limits = self._asking.prompts(
            self._as_evaluated(examples), model, self.chat_tokenizer, census
        )
        self._report(census, expect_context=self._asking.gives_context)
        return EvaluationSet(
            self._names.of(name, model.result_suffix), prompts, limits, census.dropped
        )

    def _training_row(self, row: tuple[Example, Tokens]) -> TrainingRow:
        example, tokens = row
        name, loss_mask = (
            f"{example.origin} (id {example.id})",
            self.objective.loss_mask(tokens.roles),
        )
        return TrainingRow(name, tokens.ids, loss_mask, self._image(example), tokens.rejected_at)

    def _validation_batches(self, rows: Encoded, model: Model) -> list[EvaluationBatch]:
        if not rows:
            return []
        examples = self._as_evaluated([example for example, _ in rows])
        encoded = zip(examples, (tokens for _, tokens in rows), strict=True)
        supervised = [self._training_row(row).preferred for row in encoded]
        return self._asking.validation_batches(
            examples, supervised, model, self.chat_tokenizer, self._micro_batch_tokens
        )

    def _report(self, census: Census, expect_context: bool) -> None:
        logger.info("%s", census)
        if expect_context and not census.with_context:
            census.warn_of_missed_column("context")

    # Rows with images, and pairs of responses, differ in these steps.

    def _tokenised(self, examples: Sequence[Example], limit: int) -> Sequence[Tokens | None]:
        return cached_training_rows(examples, self.chat_tokenizer, limit, self._cache)

    def _as_trained(self, example: Example) -> Example | Dropped:
        return example

    def _screened(self, example: Example) -> Example | Dropped:
        return example

    def _check(self, examples: Sequence[Example]) -> None:
        """Text rows were checked as they were read."""

    def _as_evaluated(self, examples: list[Example]) -> list[Example]:
        return examples

    def _image(self, example: Example) -> LazyImage | None:
        return None
