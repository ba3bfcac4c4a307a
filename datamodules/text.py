"""Text rows in any format, or the paper's text benchmarks."""

from dataclasses import replace
from typing import Any

from cings.data.benchmarks import kilt_options
from cings.data.fields import ContextChoice, ContextKind
from cings.data.marked_context import MarkedContext
from cings.data.readers.kilt import KiltGold
from cings.data.readers.selfrag import SelfRagFilter
from cings.data.records.files import UTF_8
from cings.data.source import Unanswerable
from datamodules.base import BaseDataModule


class TextDataModule(BaseDataModule):
    """Reads questions, passages and responses, and lays them out for the model.

    Args:
        path: A file, a dataset folder or a Hub id. Without one, `test` takes the benchmarks.
        format: auto, native, ctxs, selfrag, squad, kilt, based, drop, nq_conflict, nq_swap,
            ambigdocs, ramdocs, llava, another tool's such as ragas, the name of a VLM benchmark,
            or FILE.py:FUNCTION.
        subset: The configuration of a Hub dataset.
        columns: Your names for our columns, as in {question: title, context: doc.body}.
        context: Evaluate with each row's gold passages, with none, with retrieved ones, or with
            one gold passage before those. Training always takes the row's own.
        top_k: How many passages a row gets, where they are retrieved.
        benchmarks: Some of nq, triviaqa, zsre, trex, hotpotqa, nq_conflict, corg, drop, squad,
            swde and fda. By default all, or with retrieved context the first five.
        paths: Other places for some benchmarks, as in {corg: RAMDocs_test.jsonl}.
        selfrag_filter: Which Self-RAG rows to keep.
        knowledge_source: KILT's Wikipedia, as a file or a URL. By default it is in the folder.
        trivia_questions: TriviaQA's questions, which KILT lacks: a file, folder or Hub id.
        kilt_gold: Of a KILT row's gold passages, take the longest, as the paper does, or all.
        encoding: Of a text file that is not UTF-8, such as Excel's cp1252 or utf-16.
        context_tags: The tags around passages that stand within messages, as in document.
        context_pattern: A regular expression for such a passage. Its first group is the text,
            unless it has groups named text, title and id.
        unanswerable: Drop the questions that their context does not answer, or keep them, to
            train and score refusals.
    """

    _takes_images = False

    def __init__(
        self,
        path: str | None = None,
        *,
        format: str = "auto",
        subset: str | None = None,
        columns: dict[str, str] | None = None,
        context: ContextKind = "gold",
        top_k: int = 20,
        benchmarks: list[str] | str | None = None,
        paths: dict[str, str] | None = None,
        selfrag_filter: SelfRagFilter = "relevant",
        knowledge_source: str | None = None,
        trivia_questions: str | None = None,
        kilt_gold: KiltGold = "longest",
        encoding: str = UTF_8,
        context_tags: list[str] | str | None = None,
        context_pattern: str | None = None,
        unanswerable: Unanswerable = "drop",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        source = replace(
            self._source,
            path=str(path or ""),
            format=format,
            subset=subset,
            columns=columns or {},
            takes_images=self._takes_images,
            context=ContextChoice(context, top_k),
            encoding=encoding,
            marked=MarkedContext.of(context_tags, context_pattern),
            unanswerable=unanswerable,
        ).with_options(
            **kilt_options(self._folder, self._cache, knowledge_source, trivia_questions),
            kilt_gold=kilt_gold,
            selfrag_filter=selfrag_filter,
        )
        self._select(source, benchmarks, paths)
