"""A user's own rows, each asked under five conditions."""

import random
from dataclasses import replace
from typing import Any

from cings.batches.asking import Asking, Suite
from cings.data.examples import Dropped, Example
from cings.errors import CingsError, require_at_least
from cings.retrieval.chunking import DEFAULT_CHUNK_TOKENS, Chunking
from cings.retrieval.corpus import Corpus
from cings.synthesis.conditions import CONDITIONS, Conditions
from datamodules.text import TextDataModule


class AuditDataModule(TextDataModule):
    """Asks each question with its gold passage, among distractors, with distractors alone, with a
    swapped passage, and with none.

    Args:
        path: Rows of a question, its gold passage and its answer.
        distractors: How many stand beside the gold passage.
        corpus: Documents or passages to draw distractors from. By default the rows' own passages.
        corpus_columns: The corpus's names for id, title and text, as in {text: body}.
        chunk_tokens: The most tokens in a passage that is cut from one of its documents.
        chunk_tokenizer: A model that counts those tokens. By default they are estimated.
    """

    def __init__(
        self,
        path: str | None = None,
        *,
        distractors: int = 4,
        corpus: str | None = None,
        corpus_columns: dict[str, str] | None = None,
        chunk_tokens: int = DEFAULT_CHUNK_TOKENS,
        chunk_tokenizer: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(path, **kwargs)
        require_at_least(1, "--data.distractors", distractors)
        source = self.selection.source
        if self.selection.is_suite or len(getattr(self.selection.benchmarks, "names", ())) > 1:
            raise CingsError("An audit is of one dataset. Name your rows with --data.path.")
        if source.context.kind != "gold":
            raise CingsError("An audit chooses each row's context itself, so drop --data.context.")
        # The rows past the limit still lend their passages and answers.
        self._limit = source.limit
        self.selection = replace(self.selection, source=replace(source, limit=None))
        self._distractors, chunking = distractors, Chunking(chunk_tokens, chunk_tokenizer)
        columns = corpus_columns or {}
        self._corpus = Corpus(corpus, columns, source.encoding, chunking) if corpus else None

    def _prepare_training(self, validate_only: bool) -> None:
        raise CingsError("An audit is for `test` and `predict`.")

    def _suite(self, asking: Asking, stage: str) -> Suite:
        return asking.audit(self._names, self._under_conditions)

    def _under_conditions(self, examples: list[Example]) -> dict[str, list[Example | Dropped]]:
        if not any(row.has_context for row in examples):
            raise CingsError("An audit needs each question's gold passage, and no row has one.")
        corpus = (one.passage for one in self._corpus or ())
        conditions = Conditions(examples, corpus, self._distractors, self.seed)
        first = examples[: self._limit]
        drawn = random.Random(self.seed).sample(range(len(first)), len(first))[: self._sample]
        rows = [conditions.of(first[number]) for number in sorted(drawn)]
        return {name: [row[name] for row in rows] for name in CONDITIONS}
