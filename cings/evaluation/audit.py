"""What can be said of an audit only once all its conditions are scored."""

from collections.abc import Mapping
from dataclasses import replace

from cings.evaluation.results import Result
from cings.reports.audit import audit_page
from cings.runs.folder import RunFolder
from cings.runtime.storage import remove, write_text


def concluded(results: Mapping[str, Result], run: RunFolder | None) -> dict[str, Result]:
    """Correct refusals mean nothing without false ones, so two conditions lend each other one."""
    names = {result.scores["audit"]["condition"]: name for name, result in results.items()}
    joined = dict(results)
    if {"missing", "distractors"} <= names.keys():
        missing, among = results[names["missing"]], results[names["distractors"]]
        pair = {
            "correct_refusals": missing.scores["correct_refusals"],
            "false_refusals": among.scores["false_refusals"],
        }
        for name in (names["missing"], names["distractors"]):
            joined[name] = replace(results[name], scores=results[name].scores | pair)
    if run and joined:
        facts = next(iter(joined.values())).scores["audit"]
        for condition in facts.get("unused_conditions", ()):  # An earlier audit may have had rows.
            run.set_scores(f"{facts['dataset']}-{condition}", None)
            remove(run.scored / f"{facts['dataset']}-{condition}")
        for name, result in joined.items():
            run.set_scores(name, result.scores)
        write_text(run.report, audit_page(run))
    return joined
