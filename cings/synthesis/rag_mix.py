"""Training rows for a model behind a retriever: the audit's conditions, in stated shares."""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from cings.data.examples import REFUSAL, Example, Passage
from cings.data.holdout import group_of
from cings.errors import CingsError, require_at_least
from cings.scoring.refusals import is_refusal
from cings.synthesis.attribution import with_citations, with_quotation
from cings.synthesis.conditions import Conditions
from cings.synthesis.outcome import Outcome

logger = logging.getLogger("cings")

# The conditions that fewest questions suit come first, and so have the first pick.
SHARES = {"swapped": 0.1, "missing": 0.2, "distractors": 0.45, "gold": 0.2, "none": 0.05}


@dataclass(frozen=True)
class RagMix:
    """`shares` holds those that the user has stated. `rows` is by default one for each question."""

    shares: Mapping[str, float] = field(default_factory=dict)
    rows: int | None = None
    distractors: int = 4
    refusal: str = "I don't know."
    citations: bool = False
    quotations: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, "--rows", self.rows)
        require_at_least(1, "--distractors", self.distractors)
        for name, share in self.shares.items():
            if name not in SHARES:
                raise CingsError(f"--shares: {name!r} is not one of {', '.join(SHARES)}.")
            require_at_least(0, f"The share of {name}", share)
        total = round(sum(self.shares.values()), 6)
        if total > 1 or (total < 1 and len(self.shares) == len(SHARES)):
            raise CingsError(f"--shares are parts of 1, and these add up to {total:g}.")
        if not self.refusal.strip():
            raise CingsError("--refusal cannot be empty.")
        if not is_refusal(self.refusal):
            logger.warning("Scores will count that refusal only if --scoring.refusals lists it.")

    def quotas(self, questions: int) -> dict[str, int]:
        """The shares that are not stated divide the rest, in their usual proportions."""
        usual = sum(share for name, share in SHARES.items() if name not in self.shares)
        scale = (1 - sum(self.shares.values())) / usual if usual else 0
        shares = (self.shares.get(name, share * scale) for name, share in SHARES.items())
        ends = [round(end * (self.rows or questions)) for end in accumulate(shares, initial=0)]
        return {
            name: end - start for name, (start, end) in zip(SHARES, pairwise(ends), strict=True)
        }

    def made_from(
        self, examples: Sequence[Example], corpus: Iterable[Passage], chats: Sequence[Example] = ()
    ) -> Outcome:
        """A question is used once at most under each condition, and the least used go first."""
        chance, outcome, uses = random.Random(self.seed), Outcome(), Counter[int]()
        conditions = Conditions(examples, corpus, self.distractors, self.seed)
        pool = [*chance.sample(examples, len(examples)), *chance.sample(chats, len(chats))]
        for name, quota in self.quotas(len(examples)).items():
            for number in _candidates(name, pool, uses):
                if outcome.passed[name] == quota:
                    break
                # Any number of passages may hold the answer or lack it, as with any top-k.
                count = chance.randint(name == "distractors", self.distractors)
                made = conditions.under(name, pool[number], count)
                uses[number] += not isinstance(made, str)
                outcome.add(name, pool[number], self._finished(name, pool[number], made))
            if (found := outcome.passed[name]) < quota:
                logger.warning("Only %d rows suit `%s`, whose share is %d.", found, name, quota)
        return outcome.shuffled(chance)

    def _finished(self, condition: str, source: Example, row: Example | str) -> Example | str:
        if isinstance(row, str):
            return row
        row = replace(row, id=f"{row.id}-{condition}", retrieved=(), split_group=group_of(source))
        if not row.answerable and row.turns[-1].response == REFUSAL:
            row = row.with_last_turn(reply=(*row.turns[-1].passages, self.refusal))
        if self.citations and row.answerable and row.turns[-1].passages:
            row = with_citations(row)
        return with_quotation(row) if self.quotations and row.turns[-1].passages else row


def _candidates(condition: str, pool: Sequence[Example], uses: Counter[int]) -> list[int]:
    """Rows that never had context serve `none` first: a question whose passage is taken away
    teaches the model to answer what it cannot know. Likewise for unanswerable ones and `missing`.
    """

    def precedence(number: int) -> tuple[bool, int]:
        row = pool[number]
        is_made_for_it = not row.has_context if condition == "none" else not row.answerable
        return not is_made_for_it, uses[number]

    fitting = (
        number
        for number, row in enumerate(pool)
        if (row.answerable or condition == "missing") and (row.has_context or condition == "none")
    )
    return sorted(fitting, key=precedence)
