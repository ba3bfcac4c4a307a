"""Each question under the five conditions of an audit."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from cings.data.examples import Dropped, Example, Passage
from cings.errors import CingsError
from cings.retrieval.corpus import Corpus
from cings.scoring.scores import Condition
from cings.synthesis.distractors import Distractors
from cings.synthesis.swap import Swapper


@dataclass(frozen=True)
class Audit:
    """Only a `sample` of the first `limit` rows is asked, but all give passages and answers."""

    distractors: int
    corpus: Corpus | None
    limit: int | None
    sample: int | None

    def under_conditions(
        self, examples: Sequence[Example], seed: int
    ) -> dict[Condition, list[Example | Dropped]]:
        if not any(row.has_context for row in examples):
            raise CingsError("An audit needs each question's gold passage, and no row has one.")
        corpus = (one.passage for one in self.corpus or ())
        conditions, first = (
            Conditions(examples, corpus, self.distractors, seed),
            examples[: self.limit],
        )
        drawn = random.Random(seed).sample(range(len(first)), len(first))[: self.sample]
        rows = [conditions.of(first[number]) for number in sorted(drawn)]
        return {condition: [row[condition] for row in rows] for condition in Condition}


class Conditions:
    """Swapped answers come from `examples`, and distractors from the corpus or else from those."""

    def __init__(
        self, examples: Sequence[Example], corpus: Iterable[Passage], distractors: int, seed: int
    ) -> None:
        own = (passage for row in examples for passage in row.turns[-1].passages)
        self._distractors = Distractors(list(corpus) or own, distractors)
        self._swapper = Swapper([row.with_passages(row.gold_passages) for row in examples], seed)
        self._count, self._seed = distractors, seed

    def of(self, example: Example) -> dict[Condition, Example | Dropped]:
        gold = example.gold_passages
        found = self._distractors.of(example, gold) if gold and example.answerable else ()
        others = list(islice(found, self._count + len(gold)))
        made = {condition: self._under(condition, example, others) for condition in Condition}
        return {
            condition: Dropped(example.origin, row) if isinstance(row, str) else row
            for condition, row in made.items()
        }

    def _under(self, condition: Condition, row: Example, others: list[Passage]) -> Example | str:
        """The row, or the reason why there is none."""
        if not row.answerable:  # With no answer known, no other passage is known to lack it.
            return row if condition is Condition.MISSING else "the question has no answer"
        if condition is Condition.NONE:
            return replace(row.without_context(), keeps_system_prompt=True)
        if not (gold := row.gold_passages):
            return "the row has no gold passage"
        if condition is Condition.GOLD:
            return row.with_passages(gold)
        if condition is Condition.SWAPPED:
            return self._swapper.swapped(row.with_passages(gold))
        if not others:
            return "every other passage may hold the answer"
        # Both conditions have equally many passages, so that their number tells nothing.
        is_answered = condition is Condition.DISTRACTORS
        passages = [*gold, *others[: self._count]] if is_answered else others.copy()
        random.Random(f"{self._seed} {row.id} {condition}").shuffle(passages)
        return row.with_passages(passages) if is_answered else row.unanswered_by(passages)
