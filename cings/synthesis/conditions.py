"""One question under the five conditions of an audit, or of training for one."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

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
        self._distractors = Distractors(list(corpus) or own)
        self._swapper = Swapper([row.with_passages(gold_of(row)) for row in examples], seed)
        self._count, self._seed = distractors, seed

    def of(self, example: Example) -> dict[str, Example | Dropped]:
        made = {name: self.under(name, example, self._count) for name in CONDITIONS}
        return {
            name: Dropped(example.origin, row) if isinstance(row, str) else row
            for name, row in made.items()
        }

    def under(self, condition: str, example: Example, distractors: int) -> Example | str:
        """The row, or the reason why there is none."""
        if not example.answerable:  # With no answer known, no other passage is known to lack it.
            return example if condition == "missing" else "the question has no answer"
        if condition == "none":
            return example.without_context()
        if not (gold := gold_of(example)):
            return "the row has no gold passage"
        if condition == "gold":
            return example.with_passages(gold)
        if condition == "swapped":
            return self._swapper.swapped(example.with_passages(gold))
        # Both conditions have equally many passages, so that their number tells nothing.
        kept = gold if condition == "distractors" else []
        if not (others := self._distractors.of(example, gold, distractors + len(gold) - len(kept))):
            return "every other passage may hold the answer"
        passages = [*kept, *others]
        random.Random(f"{self._seed} {example.id} {condition}").shuffle(passages)
        if kept:
            return example.with_passages(passages)
        lacking = replace(example, answers=(), original_answers=(), disambiguations=())
        lacking = replace(lacking, answerable=False, rejected="")
        return lacking.with_last_turn(reply=(*passages, REFUSAL))


def gold_of(example: Example) -> list[Passage]:
    """Those that are marked so, or else all that are not marked otherwise."""
    passages = example.turns[-1].passages
    marked = [one for one in passages if one.gold]
    return marked or [replace(one, gold=True) for one in passages if one.gold is None]
