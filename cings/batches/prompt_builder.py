"""How rows become prompts, in testing and in validation, and what their results are called."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from cings.batches.prompts import EvaluationBatch, EvaluationSet, Limits, Prompt
from cings.data.examples import Example
from cings.data.predictions import MatchRule
from cings.data.readers.benchmark import BENCHMARK_READERS
from cings.data.row_counts import RowCounts
from cings.data.row_images import RowImages, only_captions
from cings.data.selection import Selection, listed
from cings.errors import CingsError, require_folder_name
from cings.layout.input_spec import InputSpec
from cings.layout.roles import Tokens

logger = logging.getLogger("cings")

_NO_TOKENS = Tokens(np.empty(0, np.int32), np.empty(0, np.uint8))


@dataclass(frozen=True)
class ResultNames:
    """`chosen` is the user's name: for one dataset the whole, and for benchmarks a suffix."""

    chosen: str | None = None
    suffix: str = ""

    def __post_init__(self) -> None:
        require_folder_name(self.chosen)

    def of(self, dataset: str, is_benchmark: bool) -> str:
        if self.chosen and is_benchmark:
            return f"{dataset}-{self.chosen}"
        return self.chosen or dataset + self.suffix


@dataclass(frozen=True)
class Suite:
    """The datasets of one evaluation. `unavailable` says why some benchmarks are left out.

    `is_whole` says that all the benchmarks were asked for, since the user named none.
    """

    prepared: Mapping[str, EvaluationSet] = field(default_factory=dict)
    unavailable: Mapping[str, str] = field(default_factory=dict)
    is_whole: bool = False
    name_of_average: str | None = "average"

    @property
    def datasets(self) -> list[EvaluationSet]:
        return [one for name, one in self.prepared.items() if name not in self.unavailable]

    @property
    def is_averaged(self) -> bool:
        """True only for a whole suite of text benchmarks. A VLM's have scales of their own."""
        tasks = [one.prompts[0].example.task for one in self.datasets]
        return len(tasks) > 1 and not any(tasks) and not self.unavailable

    @property
    def shortfall(self) -> str:
        return listed(self.unavailable) if self.unavailable else ""

    def batches(self, gpus: int) -> list[EvaluationBatch]:
        return [batch for dataset in self.datasets for batch in dataset.batches(gpus)]


@dataclass(frozen=True)
class PromptBuilder:
    """Without an `input_spec`, prompts have no tokens, for an engine that takes text."""

    selection: Selection
    images: RowImages
    input_spec: InputSpec | None
    max_new_tokens: int | None
    max_length: int
    batch_size: int | None

    def suite(self, names: ResultNames, need_answers: bool) -> Suite:
        selection, prepared = self.selection, {}
        with selection.folder.hub_access():
            datasets, unavailable = selection.read(need_answers)
        for name, (examples, row_counts) in datasets.items():
            try:
                result_name = names.of(name, bool(selection.benchmarks))
                prepared[name] = self._checked(result_name, examples, row_counts)
            except CingsError as error:
                if not selection.is_suite:
                    raise
                unavailable[name] = str(error)
        selection.require_enough(unavailable)
        if unavailable:
            logger.warning("These are left out, and the others go on.\n%s", listed(unavailable))
        return Suite(prepared, unavailable, selection.is_suite, names.of("average", True))

    def batches(self, held_out: list[Example], gpus: int) -> list[EvaluationBatch]:
        """For validation, whose rows have been checked and counted with those for training."""
        row_counts = RowCounts("Validation prompts")
        batches = list(self.prompts("", held_out, row_counts).batches(gpus))
        if row_counts.cut.count or row_counts.dropped:
            row_counts.report()
        return batches

    def _checked(self, name: str, examples: list[Example], row_counts: RowCounts) -> EvaluationSet:
        spec, context = self.input_spec, self.selection.source.context
        if spec and spec.layout.captions:
            examples = list(row_counts.filter(only_captions(examples)))
        self.images.require(examples, model_takes_images=not spec or bool(spec.image_tokens))
        context.warn_if_short(examples)
        dataset = self.prompts(name, self.images.as_evaluated(examples), row_counts)
        self.images.report(row_counts, context.kind != "none", bool(spec and spec.image_tokens))
        return dataset

    def prompts(
        self, name: str, examples: list[Example], row_counts: RowCounts, shows_answers: bool = False
    ) -> EvaluationSet:
        if self.selection.source.context.kind == "none":
            examples = list(map(Example.without_context, examples))
        answer, limit = self._answer_limit(examples), self.max_length
        if self.input_spec and self.input_spec.image_text:
            examples = list(map(self.images.sized, examples))
        fitted: Iterable[tuple[Example, Tokens | None] | None] = zip(examples, repeat(_NO_TOKENS))
        if self.input_spec:
            limit = self.input_spec.prompt_limit(self.max_length, answer)
            tokenizer = self.input_spec.chat_tokenizer
            fitted = (
                tokenizer.prompts_showing_answers(examples, limit)
                if shows_answers
                else zip(examples, tokenizer.prompts(examples, limit), strict=True)
            )
        prompts: list[Prompt] = []
        for given, found in zip(examples, fitted, strict=True):
            example, tokens = found or (given, None)
            if tokens:
                row_counts.keep(example, tokens.removed)
                prompts.append(Prompt(example, tokens, self.images.of(example), len(prompts)))
            else:
                row_counts.drop_too_long(example, limit, shows_answers)
        row_counts.require_rows()
        limits = Limits(answer, limit, self.batch_size)
        is_named = self.selection.benchmarks or self.selection.source.benchmark
        is_published = is_named or prompts[0].example.task or prompts[0].example.disambiguations
        rule: MatchRule = "squad" if is_published else "strict"
        return EvaluationSet(name, tuple(prompts), limits, row_counts.dropped, rule=rule)

    def _answer_limit(self, examples: list[Example]) -> int:
        """The user's choice; else the benchmark's, as far as half the window allows; else 300."""
        reader = BENCHMARK_READERS.get(examples[0].task) if examples else None
        if self.max_new_tokens or not reader:
            return self.max_new_tokens or 300
        window = self.input_spec and self.input_spec.window
        return min(reader.max_new_tokens, window // 2) if window else reader.max_new_tokens
