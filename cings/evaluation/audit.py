"""What can be said of an audit only once all its conditions are scored."""

from collections.abc import Mapping
from dataclasses import replace

from cings.evaluation.results import Result
from cings.reports.audit import audit_page
from cings.runs.folder import RunFolder
from cings.runtime.storage import remove, write_text
from cings.scoring.scores import Scores


def concluded(results: Mapping[str, Result], run: RunFolder | None) -> dict[str, Result]:
    """Correct and false refusals belong together, so the conditions lend them to each other."""
    scores = {result.scores["audit"]["condition"]: result.scores for result in results.values()}
    joined = {name: _with_both(result, scores) for name, result in results.items()}
    if run and joined:
        facts = next(iter(joined.values())).scores["audit"]
        for condition in facts.get("unused_conditions", ()):  # An earlier audit may have had rows.
            run.set_scores(f"{facts['dataset']}-{condition}", None)
            remove(run.scored / f"{facts['dataset']}-{condition}")
        for name, result in joined.items():
            run.set_scores(name, result.scores)
        write_text(run.report, audit_page(run))
    return joined


def _with_both(result: Result, conditions: Mapping[str, Scores]) -> Result:
    own, condition = result.scores, result.scores["audit"]["condition"]
    if condition == "none":  # Without context, a refusal is neither right nor wrong.
        return replace(result, scores={k: own[k] for k in own if not k.endswith("_refusals")})
    lacking, lender = (
        ("false_refusals", "distractors")
        if condition == "missing"
        else ("correct_refusals", "missing")
    )
    return replace(result, scores=own | {lacking: conditions.get(lender, {}).get(lacking)})
