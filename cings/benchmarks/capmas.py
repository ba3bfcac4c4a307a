"""CapMAS on ImageInWords' 400 descriptions: a judge checks a caption's claims and coverage."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import BenchmarkReader, find_file
from cings.data.records.files import read_file, read_object
from cings.data.records.record import Record
from cings.judge.client import TEXT, Form, Question, numbered_lines, one_of
from cings.scoring.rules import Counts, Figures, Rows, Rules, ScoringContext, Totals
from cings.scoring.scores import Measure

_PROMPT = "Describe the given image in a very detailed manner."

_SPLITTING = """\
Break the caption above into its separate claims about the picture. Each claim is one \
short sentence, states one fact, and makes sense alone. Keep the caption's order, and add nothing. \
Write them as a numbered list: 1., 2., and so on. If the caption claims nothing, write NONE."""
_CHECKING = """\
Decide whether each claim above is true of the picture. The trusted description is \
right, but may leave things out, so look at the picture too. Write one line for each of the {} \
claims: its number, a full stop, and True or False."""
_QUIZZING = """\
Answer the questions above about a picture that you cannot see. Use the caption alone, \
with no guessing and no knowledge of your own. Write one line for each of the {} questions: its \
number, a full stop, and the option's letter, or Unknown if the caption does not say."""
_NUMBERED = re.compile(r"^[ \t*-]*(\d{1,4})\**[.):][ \t*]*(\S.*)$", re.MULTILINE)
_TRUTH = re.compile(r"(true|false)\b", re.IGNORECASE)
_CHOICE = re.compile(r"\(?([A-H])(?:[.)*]|\s*$)|(?i:unknown|i don.t know)")

_CLAIMS_PER_BIN, _BINS = 5, 6
POSITIONS = (
    *(f"{n * _CLAIMS_PER_BIN + 1}-{(n + 1) * _CLAIMS_PER_BIN}" for n in range(_BINS - 1)),
    f"{(_BINS - 1) * _CLAIMS_PER_BIN + 1}+",
)


class CapMasReader(BenchmarkReader):
    task = "capmas"
    max_new_tokens = 1024
    columns = ("image/key", "iiw", "dataset", "image", "caption")
    answer_files = ("captions*.json", "answers*.jsonl")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record]:
        file = find_file(path, "data*.jsonl", "data/data.jsonl") if path.is_dir() else path
        rows = read_file(file or path / "data.jsonl", cls.columns)
        # CapMAS's own file holds other datasets too.
        return (row for row in rows if row.optional_text("dataset").upper() in ("", "IIW-400"))

    @classmethod
    def saved_answers(cls, files: Sequence[Path]) -> Iterator[Record]:
        for file in files:
            first = next(super().saved_answers([file]), None)
            if first and first.has("id", "question_id"):
                yield from super().saved_answers([file])
            else:
                for name, caption in read_object(file).items():
                    yield Record({"id": name, "prediction": caption}, f"{file}, {name}")

    @classmethod
    def answer_id(cls, answer: Record, known: Collection[str]) -> str:
        return Path(super().answer_id(answer, known)).stem

    def read(self, record: Record) -> Iterator[Example]:
        key = Path(record.text("image/key", "image").strip()).stem
        image, answers = f"{key}.jpg", record.texts("iiw", "caption")
        gold = {"image": image, **self._quiz(key)}
        yield self.example(record.with_fields(image=image), key, _PROMPT, answers, **gold)

    def _quiz(self, key: str) -> dict[str, list[str]]:
        if not (self._quizzes and (file := self._quizzes / f"{key}.json").is_file()):
            return {"questions": [], "keys": []}
        quiz = Record(read_object(file), str(file))
        questions, keys = (list(map(str, quiz.items(name)[1])) for name in ("questions", "answers"))
        if len(questions) != len(keys) or not keys:
            raise quiz.error(f"it has {len(questions)} questions and {len(keys)} answers")
        return {"questions": questions, "keys": [key.strip().upper() for key in keys]}

    @cached_property
    def _quizzes(self) -> Path | None:
        folders = ("vqa", "COVERAGE_TEST_VQA", "data/COVERAGE_TEST_VQA")
        return find_file(Path(self.path).expanduser(), *folders)


class CapMas(Rules):
    """`findings` holds the `claims`, whether each is `true`, and the quiz's `choices`."""

    measures = (Measure("f1", "F1"), Measure("precision", "precision"), Measure("recall", "recall"))
    needs_judge = True

    def check(self, rows: Rows, tools: ScoringContext) -> None:
        for row in rows if tools.judge else ():
            tools.image(row.gold["image"]).verify()

    def annotate(self, rows: Rows, tools: ScoringContext) -> list[Prediction]:
        if not (judge := tools.judge):
            return list(rows)

        written = [row for row in rows if not row.is_empty]
        claims = judge.ask_each({row.id: _splitting(row) for row in written})
        judge.count_future_calls(list(claims.values()).count(None))
        checked = ((row, own) for row in written if (own := claims[row.id]))
        truth = judge.ask_each({row.id: _checking(row, own, tools) for row, own in checked})
        choices = judge.ask_each(
            {row.id: _quizzing(row) for row in written if row.gold["questions"]}
        )
        return [
            replace(
                row,
                findings={
                    "claims": claims.get(row.id, []),
                    "true": truth.get(row.id, claims.get(row.id, [])),
                    "choices": choices.get(row.id, [""] * len(row.gold["questions"])),
                },
            )
            for row in rows
        ]

    def is_right(self, row: Prediction) -> bool:
        """Whether the caption claims something, and nothing false."""
        return all(row.findings.get("true") or [False])

    def count(self, row: Prediction) -> Counts:
        counts: Counter[str] = Counter(
            unjudged=not row.findings, failed=None in row.findings.values()
        )
        for index, is_true in enumerate(row.findings.get("true") or ()):
            for group in ("", f"{POSITIONS[min(index // _CLAIMS_PER_BIN, _BINS - 1)]}:"):
                counts.update({f"{group}claims": 1, f"{group}true": is_true})
        if choices := row.findings.get("choices"):
            right = sum(said == key for said, key in zip(choices, row.gold["keys"], strict=True))
            counts.update(questions=len(choices), right=right)
        return counts

    def figures(self, totals: Totals) -> Figures:
        precision, recall = totals.percent("true", "claims"), totals.percent("right", "questions")
        by_position = {}
        for place in (place for place in POSITIONS if f"{place}:claims" in totals):
            by_position[f"position_{place}"] = totals.percent(f"{place}:true", f"{place}:claims")
            by_position[f"position_{place}_claims"] = totals[f"{place}:claims"]
        return {
            "f1": 2 * precision * recall / np.maximum(precision + recall, 1e-9),
            "precision": precision,
            "recall": recall,
            "claims": totals["claims"],
            "questions": totals["questions"],
            **by_position,
            "unjudged_rows": totals["unjudged"],
            "judge_failed_rows": totals["failed"],
        }


def _splitting(row: Prediction) -> Question[list[str]]:
    def parse(reply: str) -> list[str] | None:
        return [] if reply.strip(" \n.*").upper() == "NONE" else _numbered(reply)

    listed = {"claims": {"type": "array", "items": TEXT}}
    form = Form(listed, lambda claims: numbered_lines(claims) or "NONE")
    return Question({"caption": row.prediction}, _SPLITTING, parse, must_end=True, form=form)


def _checking(row: Prediction, claims: list[str], tools: ScoringContext) -> Question[list[bool]]:
    def parse(reply: str) -> list[bool] | None:
        found = _each_matching(_TRUTH, reply, len(claims))
        return [verdict[1].lower() == "true" for verdict in found] or None

    material = {"trusted description": row.answers[0], "claims": dict(enumerate(claims, start=1))}
    image, form = tools.image(row.gold["image"]), Form.for_each(len(claims), {"type": "boolean"})
    return Question(material, _CHECKING.format(len(claims)), parse, image, form=form)


def _quizzing(row: Prediction) -> Question[list[str]]:
    questions = row.gold["questions"]

    def parse(reply: str) -> list[str] | None:
        found = _each_matching(_CHOICE, reply, len(questions))
        return [choice[1] or "" for choice in found] or None

    material = {"caption": row.prediction, "questions": dict(enumerate(questions, start=1))}
    form = Form.for_each(len(questions), one_of([*"ABCDEFGH", "Unknown"]))
    return Question(material, _QUIZZING.format(len(questions)), parse, form=form)


def _numbered(reply: str) -> list[str] | None:
    """The items of a list that counts from 1 without a gap."""
    items = _NUMBERED.findall(reply)
    is_whole = [int(number) for number, _ in items] == list(range(1, len(items) + 1))
    return [text.strip() for _, text in items] if items and is_whole else None


def _each_matching(pattern: re.Pattern[str], reply: str, count: int) -> list[re.Match[str]]:
    """The match in each item of a numbered list, or None unless it has that many and all match."""
    items = _numbered(reply) or []
    found = list(filter(None, map(pattern.match, items)))
    return found if len(found) == len(items) == count else []


READER, RULES = CapMasReader, CapMas()
