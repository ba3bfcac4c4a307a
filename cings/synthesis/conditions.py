"""One question under the five conditions of an audit."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cings.data.examples import REFUSAL, Dropped, Example, Passage
from cings.synthesis.distractors import Distractors
from cings.synthesis.swap import Swapper

CONDITIONS = ("gold", "distractors", "missing", "swapped", "none")

_NO_DISTRACTOR = "every other passage may hold the answer"


class Conditions:
    """Swapped answers come from `examples`, and distractors from the corpus or else from those."""

    def __init__(
        self, examples: Sequence[Example], corpus: Iterable[Passage], distractors: int, seed: int
    ) -> None:
        own = (passage for row in examples for passage in row.turns[-1].passages)
        pool = list(corpus) or list(own)
        self._distractors = Distractors(pool) if pool else None
        self._swapper = Swapper([row.with_passages(_gold(row)) for row in examples], seed)
        self._count, self._seed = distractors, seed

    def of(self, example: Example) -> dict[str, Example | Dropped]:
        made = self._made(example)
        return {
            name: Dropped(example.origin, row) if isinstance(row := made[name], str) else row
            for name in CONDITIONS
        }

    def _made(self, example: Example) -> dict[str, Example | str]:
        """Each is a row, or the reason why there is none."""
        made: dict[str, Example | str]
        if not example.answerable:  # With no answer known, no other passage is known to lack it.
            made = dict.fromkeys(CONDITIONS, "the question has no answer")
            return made | {"missing": example}
        bare = example.without_context()
        if not ((gold := _gold(example)) and self._distractors):
            made = dict.fromkeys(CONDITIONS, "the row has no gold passage")
            return made | {"none": bare}
        # Both conditions have equally many passages, so that their number tells nothing.
        others = self._distractors.of(example, gold, self._count + len(gold))
        chance = random.Random(f"{self._seed} {example.id}")
        mixed = [*gold, *others[: self._count]]
        lacking = replace(example, answers=(), original_answers=(), disambiguations=())
        lacking = replace(lacking, answerable=False, rejected="").with_last_turn(
            reply=(*chance.sample(others, len(others)), REFUSAL)
        )
        among = example.with_passages(chance.sample(mixed, len(mixed)))
        return {
            "gold": example.with_passages(gold),
            "distractors": among if others else _NO_DISTRACTOR,
            "missing": lacking if others else _NO_DISTRACTOR,
            "swapped": self._swapper.swapped(example.with_passages(gold)),
            "none": bare,
        }


def _gold(example: Example) -> list[Passage]:
    """Those that are marked so, or else all that are not marked otherwise."""
    passages = example.turns[-1].passages
    marked = [one for one in passages if one.gold]
    return marked or [replace(one, gold=True) for one in passages if one.gold is None]
