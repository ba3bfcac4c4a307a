"""LLaVA-Bench in the Wild: a judge grades the answer beside a reference, from a description."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cings.data.predictions import Prediction
from cings.data.readers.vlm_benchmarks.llava_wild import read_marks
from cings.errors import CingsError
from cings.judge.client import Question
from cings.judge.forms import Form, one_of
from cings.scoring.examiner import Rows, Tools
from cings.scoring.measure import Measure
from cings.scoring.rules.base import Counts, Figures, Rules, Totals
from cings.scoring.scores import Scores

_RUBRIC = """\
Two assistants were asked the question above about a picture. You cannot see it, so go \
by its description. Grade each answer from 1 (worst) to 10 (best), as one overall mark for how \
helpful, relevant, accurate and detailed it is. Which answer comes first must not sway you.
Write the two marks alone on the first line, Assistant 1's and then Assistant 2's, with a space \
between. Give your reasons below that."""
_GROUNDING = """\
An answer has to keep to what is in the picture. Mark it down severely for any \
detail that it makes up."""
_MARKS = Form({f"assistant_{n}_mark": one_of(range(1, 11)) for n in (1, 2)}, "{} {}".format)
_RUBRICS = ("original", "grounding")
_MAX_RUBRIC_BYTES = 2**20


class LlavaWild(Rules):
    """`findings` holds, by rubric, each review's marks for the reference and the answer."""

    measures = (
        Measure("grounding", "grounding rubric"),  # the one in the paper's table 2
        Measure("original", "original rubric"),
        Measure("conv", "conversation"),
        Measure("detail", "detail"),
        Measure("complex", "reasoning"),
    )
    needs_judge = True

    def check(self, rows: Rows, tools: Tools) -> None:
        if tools.judge and "caption" not in rows[0].gold:
            raise CingsError("These are reviews. For a new judge, name the file of answers.")
        for category in {row.gold["category"] for row in rows} if tools.judge else ():
            assert tools.judge
            _rubrics(tools.judge.options.rubric, category)

    def examined(self, rows: Rows, tools: Tools) -> list[Prediction]:
        if not tools.judge:
            return list(rows)
        questions = [
            Question(_material(row), rubric, read_marks, form=_MARKS)
            for row in rows
            for rubric in _rubrics(tools.judge.options.rubric, row.gold["category"])
        ]
        marks = iter(tools.judge.ask(questions))
        return [replace(row, findings={name: [next(marks)] for name in _RUBRICS}) for row in rows]

    def score(self, rows: Rows) -> Scores:
        has_answers = "caption" in rows[0].gold
        return super().score(rows) | ({} if has_answers else {"answer_words": None})

    def is_right(self, row: Prediction) -> bool:
        """It is at least as good as the reference."""
        marks = list(filter(None, row.findings.get("original", ())))
        return bool(marks) and sum(answer - reference for reference, answer in marks) >= 0

    def count(self, row: Prediction) -> Counts:
        counts: dict[str, float] = {"unjudged": not row.findings}
        for rubric, reviews in row.findings.items():
            for number, marks in enumerate(reviews):
                counts["failed"] = counts.get("failed", 0) or marks is None
                for name in (rubric, f"{rubric}_{row.gold['category']}") if marks else ():
                    counts[f"{name}:{number}:reference"], counts[f"{name}:{number}:answer"] = marks
        return counts

    def figures(self, totals: Totals) -> Figures:
        """Each is a ratio of mean marks, averaged over the reviews. It can pass 100."""
        reviews: dict[str, list[Any]] = {}
        for review in totals.groups("reference"):
            name = review.rpartition(":")[0].removeprefix("original_")
            reviews.setdefault(name, []).append(
                totals.percent(f"{review}:answer", f"{review}:reference")
            )
        return {
            **dict.fromkeys(_RUBRICS, np.nan),
            **{name: np.mean(ratios, axis=0) for name, ratios in reviews.items()},
            "unjudged_rows": totals["unjudged"],
            "judge_failed_rows": totals["failed"],
        }


def _material(row: Prediction) -> dict[str, str]:
    return {
        "Description of the picture": row.gold["caption"],
        "Question": row.question,
        "Assistant 1": row.answers[0],
        "Assistant 2": row.prediction,
    }


def _rubrics(file: str | None, category: str) -> tuple[str, str]:
    """A file is one rubric as text or, like LLaVA's rule.json, one for each category."""
    path = Path(file or "").expanduser()
    rubric: Any = _RUBRIC
    grounding = _GROUNDING
    try:
        if file and path.stat().st_size > _MAX_RUBRIC_BYTES:
            raise ValueError(f"it may have at most {_MAX_RUBRIC_BYTES:,} bytes")
        if file:
            rubric = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            rules = json.loads(rubric)
            rule = rules.get(f"llava_bench_{category}") or rules[category]
            rubric, grounding = rule["prompt"], rules.get("grounding", grounding)
        if not rubric.strip():
            raise ValueError("it is empty")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CingsError(f"{file} gives no rubric for {category!r} questions: {error!r}") from error
    return rubric.strip(), f"{rubric.strip()}\n{grounding}"
