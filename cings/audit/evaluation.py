"""An audit as an evaluation: one dataset for each condition, and scores that go together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cings.audit.conditions import Audit
from cings.batches.prompt_builder import PromptBuilder, Suite
from cings.batches.prompts import EvaluationSet
from cings.data.predictions import Prediction
from cings.data.row_counts import RowCounts
from cings.evaluation.evaluation import Evaluation
from cings.evaluation.results import Result
from cings.reports.page import Report
from cings.runtime.storage import remove
from cings.scoring.refusals import refuses
from cings.scoring.scores import Condition, Scores, condition_of


def audit_suite(audit: Audit, builder: PromptBuilder, name: str | None, seed: int) -> Suite:
    """The one dataset, as one for each condition that can use any of its rows."""
    with builder.selection.folder.hub_access():
        ((stem, (examples, read)),) = builder.selection.read(need_answers=True)[0].items()
    read.keep_all(examples)
    read.report("context")
    name, prepared, unused = name or stem, {}, {}
    for condition, rows in audit.under_conditions(examples, seed).items():
        row_counts = RowCounts(f"{name}-{condition}")
        if usable := list(row_counts.filter(rows)):
            prompts = builder.prompts(row_counts.source, usable, row_counts, shows_answers=True)
            prepared[condition.value] = prompts, row_counts.reasons
        else:
            unused[condition.value] = row_counts.reasons
        row_counts.report()
    facts = {"dataset": name, **({"unused_conditions": unused} if unused else {})}
    datasets = (
        replace(one, facts={"audit": {"condition": condition, "left_out": reasons, **facts}})
        for condition, (one, reasons) in prepared.items()
    )
    return Suite({one.name: one for one in datasets}, name_of_average=None)


class AuditEvaluation(Evaluation):
    """It always looks for refusals, and ends with a page."""

    def _open_folders(self) -> None:
        if self.destination and self.destination.overwrite and self.scorer:
            remove(self.destination.run.report)
        super()._open_folders()

    def _scored(
        self, answered: Sequence[tuple[EvaluationSet, list[Prediction]]]
    ) -> Iterator[tuple[str, Result]]:
        marked = [
            (dataset, [replace(row, refusal=refuses(row)) for row in rows])
            for dataset, rows in answered
        ]
        results = dict(super()._scored(marked))
        by_condition = {condition_of(one.scores): one.scores for one in results.values()}
        for name, result in results.items():
            yield name, replace(result, scores=_with_both_rates(result.scores, by_condition))

    def _results(self) -> dict[str, Result]:
        results = super()._results()
        if self.scorer and self.destination and results:
            run, facts = self.destination.run, next(iter(results.values())).scores["audit"]
            for condition in facts.get("unused_conditions", ()):  # An earlier audit may have it.
                run.set_scores(f"{facts['dataset']}-{condition}", None)
                remove(run.scored / f"{facts['dataset']}-{condition}")
            Report.of([run.root]).write(run.report)
        return results


def _with_both_rates(own: Scores, others: Mapping[Condition | None, Scores]) -> Scores:
    """Copies the rate of refusals that a condition cannot measure from the one that can."""
    match condition_of(own):
        case Condition.NONE:  # Without context, a refusal is neither right nor wrong.
            return {key: own[key] for key in own if not key.endswith("_refusals")}
        case Condition.MISSING:
            key, origin = "false_refusals", Condition.DISTRACTORS
        case _:
            key, origin = "correct_refusals", Condition.MISSING
    return own | {key: others.get(origin, {}).get(key)}
