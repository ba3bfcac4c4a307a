"""Reads the rows to train on, tokenises them, and holds some out for validation."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cings.batches.asking import Asking
from cings.batches.packing import Pack, RowGroup, TrainingRow
from cings.batches.prompts import EvaluationBatch
from cings.batches.token_cache import cached_training_rows
from cings.data.census import Census
from cings.data.context_choice import ContextChoice
from cings.data.disk_lists import Lazy, mapped, on_disk
from cings.data.examples import Dropped, Example
from cings.data.holdout import held_out, sampled
from cings.data.pairs import as_pair, with_rejected_response
from cings.data.reasoning import split_reasoning
from cings.data.row_images import RowImages, only_captions
from cings.data.selection import Selection
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS, DataSource
from cings.layout.input_spec import InputSpec
from cings.layout.roles import Objective, Role, Tokens
from cings.runtime.progress import with_progress

logger = logging.getLogger("cings")

# An example and its tokens. A preference pair has the rejected conversation's after them.
Tokenised = tuple[Example, tuple[Tokens, ...]]


@dataclass(frozen=True)
class TrainingRows:
    selection: Selection
    images: RowImages
    input_spec: InputSpec
    objective: Objective
    as_pairs: bool
    max_length: int
    sample: int | None
    validation_size: float
    cache: Path

    def read(self, validate_only: bool) -> tuple[Lazy[Example], Census]:
        """Without rows to hold out, validation takes those of an evaluation split."""
        all_validate = validate_only and not self.validation_size
        source = self._source if all_validate else replace(self._source, context=ContextChoice())
        if not (self.objective.shows_context or validate_only or self.validation_size):
            source = source.with_options(knowledge=None)
        return self._examples(source, EVALUATION_SPLITS if all_validate else TRAINING_SPLITS)

    def mostly_reason(self, rows: Sequence[Example]) -> bool:
        """Whether most last replies have reasoning, which the template keeps apart."""
        if not self.input_spec.template.places_reasoning:
            return False
        count = sum(bool(split_reasoning(row.turns[-1].response)[0]) for row in rows)
        if count:
            logger.info("%s of %s rows have reasoning.", f"{count:,}", f"{len(rows):,}")
        return 2 * count > len(rows)

    def tokenised(
        self, examples: Lazy[Example], census: Census, validate_only: bool
    ) -> tuple[Sequence[Tokenised], Sequence[Tokenised]]:
        """The rows to train on, and those to validate on."""
        rows, kept = self._tokenised(examples, census)
        self.images.report(census, self.objective.shows_context, self._takes_images)
        if validate_only and not self.validation_size:
            return [], rows
        held = held_out(examples[kept], self.validation_size)
        if held.any():
            logger.info("%d of these rows are held out for validation.", held.sum())
        return rows[~held], rows[held]

    def validation_batches(
        self, held: Sequence[Tokenised], asking: Asking, pack: Pack, gpus: int
    ) -> list[EvaluationBatch]:
        """Each has rows to take the loss of, and prompts to answer as `test` would."""
        if not held:
            return []
        examples = self.images.as_evaluated([example for example, _ in held])
        rows = [self.group((one, row[1]))[0] for one, row in zip(examples, held, strict=True)]
        batches = asking.batches(self._with_chosen_context(examples), gpus)
        rows.sort(key=lambda row: row.ids.tobytes())  # Those that begin alike stay together.
        packed = pack(rows)
        return [
            replace(batch, micro_batches=packed[n :: len(batches)])
            for n, batch in enumerate(batches)
        ]

    def group(self, row: Tokenised) -> RowGroup:
        example, conversations = row
        name, image = f"{example.origin} (id {example.id})", self.images.of(example)
        return tuple(
            TrainingRow(name, ids, roles, self.objective.loss_mask(roles), image)
            for ids, roles, _ in conversations
        )

    @property
    def _source(self) -> DataSource:
        return self.selection.source

    @property
    def _takes_images(self) -> bool:
        return bool(self.input_spec.image_tokens)

    def _with_chosen_context(self, held: list[Example]) -> list[Example]:
        """Rows that were held out of training, with the passages that --data.context chooses."""
        if not (self.validation_size and self._source.context.is_retrieved):
            return held
        with self.selection.folder.governing_the_hub():
            origins, (read, _) = {one.origin for one in held}, self._source.stream(TRAINING_SPLITS)
            found = {one.origin: one.turns[-1].passages for one in read if one.origin in origins}
        return [one.with_passages(found.get(one.origin, one.turns[-1].passages)) for one in held]

    def _examples(self, source: DataSource, splits: Sequence[str]) -> tuple[Lazy[Example], Census]:
        with self.selection.folder.governing_the_hub():
            self.selection.download()
            read, census = source.stream(splits)
            if self.objective.supervised_roles != [Role.RESPONSE]:
                read = census.sift(map(_unless_weight_is_lost, read))
            if self.as_pairs:
                read = census.sift(map(as_pair, read))
            if self.input_spec.layout.captions:
                read = census.sift(only_captions(read))
            examples = sampled(on_disk(with_progress(read, "Reading")), self.sample, census)
        self.images.require(examples, self._takes_images)
        if self.input_spec.image_text:
            examples = on_disk(map(self.images.sized, with_progress(examples, "Measuring images")))
        return examples, census

    def _tokenised(
        self, examples: Lazy[Example], census: Census
    ) -> tuple[Lazy[Tokenised], np.ndarray]:
        """The rows that fit, and their places in `examples`."""
        limit = min(self.max_length, self.input_spec.window or self.max_length)
        shown = examples
        if not self.objective.shows_context:
            shown = mapped(Example.without_context, examples)
        halves = [shown, mapped(with_rejected_response, shown)] if self.as_pairs else [shown]
        tokens = [
            cached_training_rows(half, self.input_spec.chat_tokenizer, limit, self.cache)
            for half in halves
        ]

        def fitting() -> Iterator[int]:
            for index, (example, *found) in enumerate(zip(examples, *tokens, strict=True)):
                # The halves of a pair must lose the same amount of their context.
                if all(found) and len({one.removed for one in found}) == 1:
                    census.keep(example, found[0].removed)
                    yield index
                else:
                    census.drop_too_long(example, limit, needs_answer=True)

        kept = np.fromiter(fitting(), np.intp)
        census.require_rows()
        return Lazy(lambda n: (examples[n], tuple(half[n] for half in tokens)), kept), kept


def _unless_weight_is_lost(example: Example) -> Example | Dropped:
    if any(turn.passages and not turn.trained for turn in example.turns):
        return Dropped(example.origin, "this objective would put loss on a turn of weight 0")
    return example
