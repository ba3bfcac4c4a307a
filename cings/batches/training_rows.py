"""Reads the rows to train on, tokenises them through a cache, and holds some out."""

import hashlib
import logging
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import tokenizers

from cings import layout
from cings.batches.packing import Pack, RowGroup, TrainingRow
from cings.batches.prompt_builder import PromptBuilder
from cings.batches.prompts import EvaluationBatch
from cings.data import disk_lists
from cings.data import examples as examples_module
from cings.data.disk_lists import Lazy, mapped, on_disk, read_items, write_items
from cings.data.examples import Dropped, Example, as_pair, with_rejected_response
from cings.data.fields import ContextChoice
from cings.data.holdout import held_out, sampled
from cings.data.reasoning import split_reasoning
from cings.data.row_counts import RowCounts
from cings.data.row_images import RowImages, only_captions
from cings.data.selection import Selection
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS, DataSource
from cings.errors import CingsError, first_line
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.input_spec import InputSpec
from cings.layout.roles import Objective, Role, Tokens
from cings.runtime.progress import with_progress
from cings.runtime.storage import replacing

logger = logging.getLogger("cings")

# An example and its tokens. A preference pair has the rejected conversation's after them.
Tokenised = tuple[Example, tuple[Tokens, ...]]


def cached_training_rows(
    examples: Sequence[Example], chat_tokenizer: ChatTokenizer, limit: int, folder: Path
) -> Lazy[Tokens | None]:
    path = folder / "tokens" / _key(examples, chat_tokenizer, limit)
    with suppress(OSError, pa.ArrowException, KeyError, zlib.error):  # It is absent or damaged.
        rows = read_items(pa.OSFile(str(path)), _as_tokens)
        if sum(1 for _ in rows) == len(examples):  # Reading each row checks it.
            return rows
    tokenised = chat_tokenizer.training_rows(with_progress(examples, "Tokenising"), limit)
    file = write_items(map(_as_bytes, tokenised))
    try:
        with replacing(path) as draft, draft.open("wb") as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy)
    except (OSError, CingsError) as error:
        logger.warning("Cannot cache the tokens in %s: %s", folder, first_line(error))
    return read_items(file, _as_tokens)


def _key(examples: Sequence[Example], chat_tokenizer: ChatTokenizer, limit: int) -> str:
    # Hashing the examples themselves covers the file, reader, filter and objective at once.
    # Hashing the code means that no release can be handed another's masks or file format.
    layout_code = sorted(Path(layout.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(f"{chat_tokenizer.identity}{limit}{tokenizers.__version__}".encode())
    other_code = map(Path, (__file__, disk_lists.__file__, examples_module.__file__))
    for file in (*layout_code, *other_code):
        digest.update(file.read_bytes())
    for example in examples:
        trained = [turn.trained for turn in example.turns]
        images = len(example.images), example.image_sizes
        gold = example.answerable, example.answers, [one.gold for one in example.turns[-1].passages]
        digest.update(repr((example.system, example.turns, trained, images, gold)).encode())
    return digest.hexdigest()[:32]


def _as_bytes(row: Tokens | None) -> bytes:
    if row is None:
        return b""
    return np.concatenate([[row.removed], row.ids, row.roles], dtype=np.int32).tobytes()


def _as_tokens(blob: bytes) -> Tokens | None:
    if not blob:
        return None
    numbers = np.frombuffer(blob, np.int32)
    ids, roles = numbers[1:].reshape(2, -1)
    return Tokens(ids, roles.astype(np.uint8), int(numbers[0]))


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

    def read(self, validate_only: bool) -> tuple[Lazy[Example], RowCounts]:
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
        self, examples: Lazy[Example], row_counts: RowCounts, validate_only: bool
    ) -> tuple[Sequence[Tokenised], Sequence[Tokenised]]:
        """The rows to train on, and those to validate on."""
        rows, kept = self._tokenised(examples, row_counts)
        self.images.report(row_counts, self.objective.shows_context, self._takes_images)
        if validate_only and not self.validation_size:
            return [], rows
        held = held_out(examples[kept], self.validation_size)
        if held.any():
            logger.info("%d of these rows are held out for validation.", held.sum())
        return rows[~held], rows[held]

    def validation_batches(
        self, held: Sequence[Tokenised], builder: PromptBuilder, pack: Pack, gpus: int
    ) -> list[EvaluationBatch]:
        """Batches with rows to take the loss of, and prompts to answer as `test` would."""
        if not held:
            return []
        examples = self.images.as_evaluated([example for example, _ in held])
        rows = [self.group((one, row[1]))[0] for one, row in zip(examples, held, strict=True)]
        batches = builder.batches(self._with_chosen_context(examples), gpus)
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
        with self.selection.folder.hub_access():
            origins, (read, _) = {one.origin for one in held}, self._source.stream(TRAINING_SPLITS)
            found = {one.origin: one.turns[-1].passages for one in read if one.origin in origins}
        return [one.with_passages(found.get(one.origin, one.turns[-1].passages)) for one in held]

    def _examples(
        self, source: DataSource, splits: Sequence[str]
    ) -> tuple[Lazy[Example], RowCounts]:
        with self.selection.folder.hub_access():
            self.selection.download()
            read, row_counts = source.stream(splits)
            if self.objective.supervised_roles != [Role.RESPONSE]:
                read = row_counts.filter(map(_unless_weight_is_lost, read))
            if self.as_pairs:
                read = row_counts.filter(map(as_pair, read))
            if self.input_spec.layout.captions:
                read = row_counts.filter(only_captions(read))
            examples = sampled(on_disk(with_progress(read, "Reading")), self.sample, row_counts)
        self.images.require(examples, self._takes_images)
        if self.input_spec.image_text:
            examples = on_disk(map(self.images.sized, with_progress(examples, "Measuring images")))
        return examples, row_counts

    def _tokenised(
        self, examples: Lazy[Example], row_counts: RowCounts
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
                    row_counts.keep(example, found[0].removed)
                    yield index
                else:
                    row_counts.drop_too_long(example, limit, needs_answer=True)

        kept = np.fromiter(fitting(), np.intp)
        row_counts.require_rows()
        return Lazy(lambda n: (examples[n], tuple(half[n] for half in tokens)), kept), kept


def _unless_weight_is_lost(example: Example) -> Example | Dropped:
    if any(turn.passages and not turn.trained for turn in example.turns):
        return Dropped(example.origin, "this objective would put loss on a turn of weight 0")
    return example
