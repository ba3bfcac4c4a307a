"""One question under the five conditions of an audit."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from cings.data.examples import REFUSAL, Dropped, Example, Passage
from cings.synthesis.distractors import Distractors
from cings.synthesis.swap import Swapper

CONDITIONS = ("gold", "distractors", "missing", "swapped", "none")


class Conditions:
    """Swapped answers come from `examples`, and distractors from the corpus or else from those."""

    def __init__(
        self, examples: Sequence[Example], corpus: Iterable[Passage], distractors: int, seed: int
    ) -> None:
        own = (passage for row in examples for passage in row.turns[-1].passages)
        self._distractors = Distractors(list(corpus) or own, distractors)
        self._swapper = Swapper([row.with_passages(gold_of(row)) for row in examples], seed)
        self._count, self._seed = distractors, seed

    def of(self, example: Example) -> dict[str, Example | Dropped]:
        gold = gold_of(example)
        found = self._distractors.of(example, gold) if gold and example.answerable else ()
        others = list(islice(found, self._count + len(gold)))
        made = {name: self._under(name, example, others) for name in CONDITIONS}
        return {
            name: Dropped(example.origin, row) if isinstance(row, str) else row
            for name, row in made.items()
        }

    def _under(self, condition: str, example: Example, others: list[Passage]) -> Example | str:
        """The row, or the reason why there is none."""
        if not example.answerable:  # With no answer known, no other passage is known to lack it.
            return example if condition == "missing" else "the question has no answer"
        if condition == "none":
            return replace(example.without_context(), keeps_system_prompt=True)
        if not (gold := gold_of(example)):
            return "the row has no gold passage"
        if condition == "gold":
            return example.with_passages(gold)
        if condition == "swapped":
            return self._swapper.swapped(example.with_passages(gold))
        if not others:
            return "every other passage may hold the answer"
        # Both conditions have equally many passages, so that their number tells nothing.
        is_answered = condition == "distractors"
        passages = [*gold, *others[: self._count]] if is_answered else others.copy()
        random.Random(f"{self._seed} {example.id} {condition}").shuffle(passages)
        return example.with_passages(passages) if is_answered else without_answer(example, passages)


def without_answer(row: Example, passages: Iterable[Passage], refusal: str = REFUSAL) -> Example:
    """The same question, to be refused beside these passages."""
    lacking = replace(row, answers=(), original_answers=(), disambiguations=(), rejected="")
    return replace(lacking, answerable=False).with_last_turn(reply=(*passages, refusal))


def gold_of(example: Example) -> list[Passage]:
    """Those that are marked so, or else all that are not marked otherwise."""
    passages = example.turns[-1].passages
    marked = [one for one in passages if one.gold]
    return marked or [replace(one, gold=True) for one in passages if one.gold is None]
