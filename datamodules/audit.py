"""A user's own rows, each asked under five conditions."""

from dataclasses import replace
from typing import Any

from cings.audit.conditions import Audit
from cings.audit.evaluation import AuditEvaluation, audit_suite
from cings.batches.prompt_builder import PromptBuilder, Suite
from cings.errors import CingsError, require_at_least
from cings.layout.input_spec import InputSpec
from cings.retrieval.chunking import DEFAULT_CHUNK_TOKENS, Chunking
from cings.retrieval.corpus import Corpus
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

    evaluation_class = AuditEvaluation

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
        self.selection = replace(self.selection, source=replace(source, limit=None))
        reading = corpus_columns or {}, source.encoding, Chunking(chunk_tokens, chunk_tokenizer)
        documents = Corpus(corpus, *reading) if corpus else None
        self._audit = Audit(distractors, documents, source.limit, self._sample)

    def _read_training_rows(self, input_spec: InputSpec, validate_only: bool) -> None:
        raise CingsError("An audit is for `test` and `predict`.")

    def _suite(self, builder: PromptBuilder, need_answers: bool) -> Suite:
        return audit_suite(self._audit, builder, self._names.chosen, self.seed)
