"""Whether training helped: the starting model and the export answer the same held-out rows."""

import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cings.data.examples import PROMPTED_REFUSAL, Example
from cings.data.native_rows import native_row
from cings.engines.engine import Engine
from cings.errors import counted_rows
from cings.evaluation.evaluate import evaluate
from cings.judge.options import JudgeOptions
from cings.models.export_verdict import ExportVerdict
from cings.reports import figures
from cings.reports.page import Report
from cings.runs.folder import RunFolder
from cings.runtime.devices import release_memory
from cings.scoring.options import ScoringOptions
from cings.scoring.refusals import WholeReply

logger = logging.getLogger("cings")

_MOST_ROWS = {"answerable": 400, "unanswerable": 200}  # On 200, a loss of ten points mostly shows.


@dataclass(frozen=True)
class HeldOutAudit:
    """The rows are asked as they are, since they hold their distractors and swaps already."""

    run: RunFolder
    datasets: dict[str, list[Example]]
    scoring: ScoringOptions
    judge: JudgeOptions
    max_new_tokens: int

    @staticmethod
    def datasets_of(held_out: Sequence[Example]) -> dict[str, list[Example]]:
        """Those with passages and no image, drawn alike in every run."""
        found: dict[str, list[Example]] = {}
        for number in random.Random(0).sample(range(len(held_out)), len(held_out)):
            row = held_out[number]
            kind = "answerable" if row.answerable else "unanswerable"
            if row.has_context and not row.image and len(found.get(kind, ())) < _MOST_ROWS[kind]:
                found.setdefault(kind, []).append(row)
        return found

    def report(self, start: Callable[[], Engine], trained: Callable[[], Engine]) -> Report:
        """Each model is loaded in its turn. An export that has its verdict is not asked again."""
        engines = {self.run.held_out / "start": start, self.run.held_out / "trained": trained}
        if not (ExportVerdict.of(self.run.export) and self.run.held_out.exists()):
            for folder, load in engines.items():
                logger.info("Asking the held-out questions, for %s.", folder)
                release_memory()
                self._answer(load(), RunFolder(folder))
        report = Report.of(list(engines))
        report.write(RunFolder(self.run.held_out).report)
        verdict = report.verdicts["trained"]
        ExportVerdict(verdict.outcome, verdict.reasons, _scores(report)).write(self.run.export)
        return report

    def _answer(self, engine: Engine, folder: RunFolder) -> None:
        for name, rows in self.datasets.items():
            evaluate(
                engine,
                (native_row(row) | {"id": f"{n}-{row.id}"} for n, row in enumerate(rows, start=1)),
                out=folder.root,
                name=name,
                overwrite=True,
                max_new_tokens=self.max_new_tokens,
                unanswerable="keep",
                rule=self.scoring.rule,
                faithfulness=self.scoring.faithfulness,
                checker=self.scoring.checker,
                judge=self.judge,
                refusals=self._refusals,
            )

    @property
    def _refusals(self) -> list[str]:
        """With the rows' own, which also has refusals counted where every row has an answer."""
        taught = {row.turns[-1].response for row in self.datasets.get("unanswerable", ())}
        return [*self.scoring.refusals, *map(WholeReply, sorted(taught | {PROMPTED_REFUSAL}))]


def _scores(report: Report) -> dict[str, tuple[str, str]]:
    return {
        f"{dataset.name}, {counted_rows(dataset.rows)}: {measure.label}": (
            figures.score(dataset.scores["start"].get(measure.key)),
            figures.score(dataset.scores["trained"].get(measure.key)),
        )
        for dataset in report.comparison.datasets
        for measure in dataset.measures
    }
