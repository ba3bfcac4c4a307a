"""MMBench: a question counts only if it is answered rightly in every order of its options."""

import re
from dataclasses import replace

from cings.data.predictions import Prediction
from cings.judge.client import Question
from cings.judge.forms import Form, one_of
from cings.scoring.examiner import Rows, Tools
from cings.scoring.measure import Measure
from cings.scoring.rules.base import Counts, Figures, Rules, Totals

_WORD = re.compile(r"[^\s.()\[\],:;!*#{}]+")
_LETTER = Form({"letter": one_of("ABCDZ")}, str)
_MATCHING = (
    'Above are a multiple-choice question and a free-form "reply" to it. Which option does the '
    "reply mean? Do not answer the question yourself. Write that option's letter and nothing else, "
    "or Z if the reply means none of them."
)


class MmBench(Rules):
    measures = (
        Measure("circular_accuracy", "circular accuracy"),
        Measure("first_accuracy", "first order only"),
        Measure("row_accuracy", "all rows"),
    )

    def examined(self, rows: Rows, tools: Tools) -> list[Prediction]:
        """As in the official tool, a judge, if there is one, reads what the rules cannot."""
        if not tools.judge:
            return list(rows)
        unclear = [row for row in rows if _letter(row) is None and not row.is_empty]
        materials = ({"question": row.question, "reply": row.prediction} for row in unclear)
        questions = [Question(one, _MATCHING, _lone_letter, form=_LETTER) for one in materials]
        letters = zip(unclear, tools.judge.ask(questions), strict=True)
        found = {row.id: replace(row, findings={"letter": one}) for row, one in letters if one}
        return [found.get(row.id, row) for row in rows]

    def unit(self, row: Prediction) -> str:
        return str(row.gold["question"])

    def is_whole(self, unit: Rows) -> bool:
        """Some questions have only three orders of their four options."""
        return len(unit) >= min(3, len(unit[0].gold["options"]))

    def is_right(self, row: Prediction) -> bool:
        return (_letter(row) or row.findings.get("letter")) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        is_first, is_right = row.id == self.unit(row), self.is_right(row)
        return {
            "rows": 1,
            "right": is_right,
            "firsts": is_first,
            "right_firsts": is_first and is_right,
            "unclear": _letter(row) is None,
            "matched": "letter" in row.findings,
        }

    def count_unit(self, rows: Rows) -> Counts:
        return {
            "questions": 1,
            "solved": all(map(self.is_right, rows)),
            "incomplete": not self.is_whole(rows),
        }

    def figures(self, totals: Totals) -> Figures:
        return {
            "circular_accuracy": totals.percent("solved", "questions"),
            "first_accuracy": totals.percent("right_firsts", "firsts"),
            "row_accuracy": totals.percent("right", "rows"),
            "questions": totals["questions"],
            "incomplete_questions": totals["incomplete"],
            "unclear_rows": totals["unclear"],
            "judged_rows": totals["matched"],
        }


def _letter(row: Prediction) -> str | None:
    """The one option whose letter stands alone in the reply, or else whose text is in it."""
    options, words = row.gold["options"], _WORD.findall(row.prediction)
    letters = [letter for letter in options if letter in words]
    may_be_article = letters == ["A"] and len(words) > 3 and re.search(r"\bA [a-z]", row.prediction)
    if len(letters) != 1 or may_be_article:
        letters = [key for key, text in options.items() if text.lower() in row.prediction.lower()]
    return letters[0] if len(letters) == 1 else None


def _lone_letter(reply: str) -> str | None:
    words = _WORD.findall(reply)
    return words[0] if len(words) == 1 and words[0] in ("A", "B", "C", "D", "Z") else None
