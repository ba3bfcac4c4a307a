"""KILT's five question-answering tasks, with their passages from Wikipedia."""

from dataclasses import replace
from typing import Any, Literal

from cings.data.benchmarks import OPEN_DOMAIN, kilt_options
from cings.data.context_choice import ContextChoice, ContextKind
from cings.data.readers.kilt import KiltGold
from datamodules.base import BaseDataModule

KiltTask = Literal["nq", "triviaqa", "zsre", "trex", "hotpotqa"]


class KiltDataModule(BaseDataModule):
    """Tests on the development splits. With a single task, `fit` takes its training split.

    Args:
        tasks: By default all five.
        context: Evaluate with each row's gold passages, with none, with those that `cings
            retrieve` found, or with one gold passage before those.
        top_k: How many passages a row gets, where they are retrieved.
        gold: Of a row's gold passages, take the longest, as the paper does, or all.
        knowledge_source: KILT's Wikipedia, as a file or a URL. By default it is in the folder.
        trivia_questions: TriviaQA's questions, which KILT lacks: a file, folder or Hub id.
    """

    def __init__(
        self,
        tasks: KiltTask | list[KiltTask] | None = None,
        *,
        context: ContextKind = "gold",
        top_k: int = 20,
        gold: KiltGold = "longest",
        knowledge_source: str | None = None,
        trivia_questions: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        options = kilt_options(self._folder, self._cache, knowledge_source, trivia_questions)
        source = replace(self._source, context=ContextChoice(context, top_k))
        self._select(source.with_options(**options, kilt_gold=gold), tasks or OPEN_DOMAIN)
