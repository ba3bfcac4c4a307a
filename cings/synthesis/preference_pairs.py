"""Preference pairs that favour the context: from swapped passages, and from a model's answers."""

import random
from collections.abc import Sequence
from dataclasses import replace

from cings.data.examples import Example
from cings.data.holdout import group_of
from cings.data.predictions import Prediction
from cings.scoring.matching import contains, exact_match, is_long
from cings.scoring.refusals import refuses
from cings.synthesis.outcome import Outcome
from cings.synthesis.swap import Swapper

OWN = "own_answers"

# A model's answer with the row's passages, and without. None stands for one that was too long.
BothAnswers = tuple[Prediction | None, Prediction | None]


def preference_pairs(
    examples: Sequence[Example], answers: Sequence[BothAnswers], seed: int
) -> Outcome:
    """`answers` may be empty, where there is no model."""
    swapper, outcome = Swapper(examples, seed), Outcome()
    made = [("swapped", row, _swapped_pair(row, swapper)) for row in examples]
    made += [
        (OWN, row, _own_pair(row, *both)) for row, both in zip(examples, answers, strict=False)
    ]
    for kind, source, pair in made:
        if not isinstance(pair, str):
            pair = replace(pair, id=f"{source.id}-{kind}", split_group=group_of(source))
        outcome.add(kind, source, pair)
    return outcome.shuffled(random.Random(seed))


def _swapped_pair(example: Example, swapper: Swapper) -> Example | str:
    """Context-DPO: what the edited passage says, over what is true."""
    made = swapper.swapped(example)
    return made if isinstance(made, str) else replace(made, rejected=made.original_answers[0])


def _own_pair(
    example: Example, read: Prediction | None, recalled: Prediction | None
) -> Example | str:
    """SSFO. It needs no gold answer, but a short one is used to drop pairs that it contradicts."""
    if not example.turns[-1].passages:
        return "the row has no context"
    if not (read and recalled) or read.is_rejected or recalled.is_rejected:
        return "the prompt is too long, or was rejected"
    if read.unfinished:
        return "the answer with context ran into --max_new_tokens"
    if refuses(read) or refuses(recalled):
        return "an answer is empty, or a refusal"
    if exact_match(read.prediction, [recalled.prediction], "strict"):
        return "the two answers are the same"
    if example.answers and not is_long(example.answers):
        if not contains(read.prediction, example.answers, "strict"):
            return "the answer with context is wrong"
        if contains(recalled.prediction, example.answers, "strict"):
            return "the answer without context is right too"
    pair = replace(example, rejected=recalled.prediction)
    return pair.with_last_turn(reply=(*example.turns[-1].passages, read.prediction))
