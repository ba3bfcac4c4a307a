"""The options of scoring."""

from dataclasses import dataclass, field
from typing import get_args

from cings.data.predictions import MatchRule
from cings.errors import CingsError

DEFAULT_CHECKER = "default"  # the adapter that comes with cings


@dataclass(frozen=True)
class ScoringOptions:
    """How answers are scored.

    Args:
        reader: The SQuAD 2.0 model with which D-F1 reads answers to ambiguous questions.
        spacy_model: The word vectors with which AMBER matches objects: a package or a folder.
            Answers that have been examined keep what was found in them.
        metrics: Your own, for plain questions, as in [mine.py:is_brief].
        rule: How a plain question's answer is matched. By default strict, which respects Unicode,
            whole words and numbers. A named benchmark has squad, which is the paper's rule.
        faithfulness: Check each word of an answer against its passages, and score refusals
            and citations. It needs no gold answers.
        checker: What does that: a checker that you trained, one of LettuceDetect's, or judge
            for the one of --judge.model.
        refusals: Phrases that make an answer a refusal, beside the usual English ones.
    """

    reader: str = "deepset/roberta-base-squad2"
    spacy_model: str = "en_core_web_lg"
    metrics: list[str] = field(default_factory=list)
    rule: MatchRule | None = None
    faithfulness: bool = False
    checker: str = DEFAULT_CHECKER
    refusals: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.checker != ScoringOptions.checker and not self.faithfulness:
            raise CingsError(
                "A checker is used only with --scoring.faithfulness true, or --task faithfulness."
            )
        if isinstance(self.refusals, str) or not all(
            any(map(str.isalnum, one)) for one in self.refusals
        ):
            raise CingsError(f"--scoring.refusals is a list of phrases, not {self.refusals!r}.")
        if self.rule not in (None, *get_args(MatchRule)):
            raise CingsError(f"--scoring.rule is squad or strict, not {self.rule!r}.")
