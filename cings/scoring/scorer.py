"""Scores a dataset's answers by its rules, with whatever metrics, reader or judge they need."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from cings.data.images import LazyImage
from cings.data.prediction_files import changed
from cings.errors import CingsError
from cings.extensions import imported
from cings.judge.client import Judge
from cings.judge.options import JudgeOptions
from cings.scoring.faults import FaultAnnotator
from cings.scoring.metric import Metric, MetricLike, as_metrics
from cings.scoring.options import ScoringOptions
from cings.scoring.questions import QUESTIONS
from cings.scoring.refusals import refuses
from cings.scoring.rules import Annotator, Images, Rows, Rules, ScoringContext
from cings.scoring.scores import Scores, main_measure
from cings.scoring.tasks import rules_of

logger = logging.getLogger("cings")


@dataclass(frozen=True)
class Scorer:
    """Nothing is loaded until rows need it. `by_accuracy` takes all rows for plain questions."""

    options: ScoringOptions = field(default_factory=ScoringOptions)
    judge_options: JudgeOptions = field(default_factory=JudgeOptions)
    metrics: Sequence[MetricLike] = ()
    allow_pickle: bool = False
    by_accuracy: bool = False
    finds_faults: bool = False

    def prepare(self, rows: Rows, images: Images) -> None:
        """Load what the rows will need, so that nothing is found missing after hours of work."""
        is_custom = self._metrics or self.options.rule == "strict" or self.options.faithfulness
        if is_custom and self._rules(rows) is not QUESTIONS:
            logger.warning("%s has rules of its own, and is scored by them alone.", rows[0].task)
        for annotator in self._annotators(rows):
            annotator.check(rows, ScoringContext(self.options, self._judge, images))

    def __call__(
        self, rows: Rows, images: Images, device: str | None = None, journal: Path | None = None
    ) -> tuple[Rows, Scores]:
        """The rows with all that was found in them, and their scores."""
        rules, annotated = self._rules(rows), rows
        if rules is QUESTIONS:
            annotated = self._under_our_options(rows)
        for annotator in self._annotators(rows):
            annotated = annotator.annotate(
                annotated, ScoringContext(self.options, self._judge, images, device, journal)
            )
        judge = self._judge
        failures, has_verdicts = (judge.failures, judge.verdicts) if judge else ([], 0)
        usage = judge.take_usage() if judge else {}
        if self.judge_options.dry_run and rules.needs_judge:
            annotated = rows
        scores = rules.score(annotated)
        if self.judge_options.dry_run and self.options.checker == "judge":
            scores |= dict.fromkeys(scores.keys() & {"unsupported_rate", "score"})
        if self.by_accuracy:
            scores["score"] = scores.get("accuracy")
        if rules is QUESTIONS:
            _explain(annotated, scores)
        if self._needs_reader(rows):
            scores["reader"] = self.options.reader
        if self._judge and (rules.needs_judge or any(usage.values())):
            logger.info("The judge for %s: %s", rows[0].task or "the metrics", json.dumps(usage))
            scores["judge"] = {"model": self.judge_options.model, **usage}
        is_unscored = not has_verdicts if rules is QUESTIONS else scores["score"] is None
        if failures and is_unscored:
            raise CingsError(
                f"The judge gave no usable reply to score by. {failures[0]} "
                "The answers and any earlier verdicts stay, and the same command asks again."
            )
        if failed := scores.get("judge_failed_rows"):
            logger.warning(
                "On %d rows a reply of the judge was unusable, and is in no score.", failed
            )
        return annotated, scores

    def checked(self, rows: Rows, device: str | None) -> Rows:
        """Only the rule, refusals and support, without metrics or the reader."""
        tools = ScoringContext(self.options, self._judge, _no_image, device)
        rows = self._under_our_options(rows)
        return self._checker.annotate(rows, tools) if self.options.faithfulness else rows

    def _under_our_options(self, rows: Rows) -> Rows:
        """Saved rows keep what was found of refusals and support, unless that is asked anew."""
        options = self.options
        ruled = (replace(row, rule=options.rule or row.rule) for row in rows)
        if not (options.faithfulness or options.refusals):
            return changed(rows, ruled)
        blank = (replace(row, refusal=None) for row in ruled)
        return changed(
            rows, (replace(row, refusal=refuses(row, options.refusals)) for row in blank)
        )

    def _rules(self, rows: Rows) -> Rules:
        return QUESTIONS if self.by_accuracy else rules_of(rows)

    def _annotators(self, rows: Rows) -> list[Annotator]:
        if (rules := self._rules(rows)) is not QUESTIONS:
            return [rules]
        checker = [self._checker] if self.options.faithfulness else []
        reader = [self._reader] if self._needs_reader(rows) else []
        faults = [FaultAnnotator()] if self.finds_faults else []
        return [rules, *checker, *self._metrics, *reader, *faults]

    def _needs_reader(self, rows: Rows) -> bool:
        is_ambiguous = any(row.disambiguations and not row.task for row in rows)
        return is_ambiguous and not self.by_accuracy

    @cached_property
    def _judge(self) -> Judge | None:
        return Judge(self.judge_options) if self.judge_options.is_wanted else None

    @cached_property
    def _metrics(self) -> list[Metric]:
        return as_metrics([*self.options.metrics, *self.metrics])

    @cached_property
    def _checker(self) -> Annotator:
        kind = imported("cings.checker.checker.SupportAnnotator")
        return kind.named(self.options.checker, self._judge, self.allow_pickle)

    @cached_property
    def _reader(self) -> Annotator:
        from cings.models.repository import Repository  # Most rows are scored without torch.
        from cings.scoring.span_reader import SpanReader

        return SpanReader(Repository(self.options.reader, allow_pickle=self.allow_pickle))


def _no_image(name: str) -> LazyImage:
    raise CingsError(f"The image {name} is not at hand in validation.")


def _explain(rows: Rows, scores: Scores) -> None:
    reasons = Counter(row.support.unchecked for row in rows if row.support)
    for reason, count in reasons.items():
        if reason:
            answers = "1 answer was" if count == 1 else f"{count:,} answers were"
            logger.warning("%s not checked for support: %s.", answers, reason)
    if main_measure(scores) == "rouge_l":
        logger.info(
            "The gold answers are sentences, which a right answer seldom contains, so go by "
            "rouge_l and unsupported_rate, not by accuracy."
        )
