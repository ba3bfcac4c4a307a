"""How rows become prompts, in testing and in validation, and what their results are called."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cings.batches.packing import EvaluationBatch, Limits, Prompt, TrainingRow
from cings.batches.steps import pack
from cings.data.census import Census
from cings.data.examples import Example
from cings.data.images import LazyImage
from cings.decoding.prompts import answer_limit, by_length, prompt_limit
from cings.errors import CingsError, require_at_least
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.protocols import Model
from cings.scoring.rules import RULES

logger = logging.getLogger("cings")


@dataclass(frozen=True)
class ResultNames:
    """`chosen` is the user's name: for one dataset the whole, and for benchmarks a suffix."""

    chosen: str | None
    suffix: str
    are_benchmarks: bool

    def __post_init__(self) -> None:
        if self.chosen is not None and not re.fullmatch(r"\w[\w. -]*", self.chosen):
            raise CingsError(f"--data.name names a folder, so it cannot be {self.chosen!r}.")

    def of(self, dataset: str, models_suffix: str = "") -> str:
        if self.chosen and self.are_benchmarks:
            return f"{dataset}-{self.chosen}"
        return self.chosen or dataset + self.suffix + models_suffix


@dataclass(frozen=True)
class Asking:
    gives_context: bool
    max_length: int
    batch_size: int
    image_of: Callable[[Example], LazyImage | None]

    def __post_init__(self) -> None:
        require_at_least(1, "--data.eval_batch_size", self.batch_size)

    def prompts(
        self, examples: list[Example], model: Model, chat_tokenizer: ChatTokenizer, census: Census
    ) -> tuple[tuple[Prompt, ...], Limits]:
        task = RULES.get(examples[0].task) if examples else None
        usual = task.max_new_tokens if task else None
        answer = answer_limit(model.source, model.max_new_tokens, usual)
        limit = prompt_limit(model.source, self.max_length, answer)
        asked = examples if self.gives_context else list(map(Example.without_context, examples))
        rows = enumerate(census.fitting(asked, chat_tokenizer.prompts(asked, limit), limit))
        prompts = tuple(Prompt(one, tokens, self.image_of(one), n) for n, (one, tokens) in rows)
        return prompts, Limits(answer, limit, self.batch_size)

    def validation_batches(
        self,
        examples: list[Example],
        supervised: Sequence[TrainingRow],
        model: Model,
        chat_tokenizer: ChatTokenizer,
        micro_batch_tokens: int,
    ) -> list[EvaluationBatch]:
        """The loss is that of the `supervised` rows; answers are generated as `test` would."""
        census = Census("Validation prompts")
        prompts, limits = self.prompts(examples, model, chat_tokenizer, census)
        if census.cut.count or census.dropped:
            logger.info("%s", census)
        groups = by_length(prompts, limits.batch)
        return [
            EvaluationBatch(
                tuple(prompts[n] for n in group),
                limits,
                pack(supervised[index :: len(groups)], micro_batch_tokens),
                pool=prompts,
            )
            for index, group in enumerate(groups)
        ]
