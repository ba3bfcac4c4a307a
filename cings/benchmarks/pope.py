"""POPE: a file for each of three splits, whose ids all start at 1."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import (
    IN_SHORT,
    REPLIES,
    BenchmarkReader,
    bare_question,
    yes_or_no,
)
from cings.data.records.files import ending_of, read_file
from cings.data.records.record import Record
from cings.errors import CingsError
from cings.scoring.matching import leading_yes_or_no
from cings.scoring.rules import Counts, Figures, Rules, Totals
from cings.scoring.scores import Measure

_SPLITS = ("adversarial", "random", "popular")  # LLaVA's ids count them in tens of millions.
_SPLIT_STRIDE = 10_000_000


class PopeReader(BenchmarkReader):
    task = "pope"
    columns = ("question_id", "image", "text", "question", "label", "answer", "category")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record] | None:
        is_llavas = path.name == "llava_pope_test.jsonl"  # It has no labels, which lie beside it.
        folder = path.parent if is_llavas else path
        files = sorted([*folder.glob("*_pope_*.json"), *folder.glob("coco/*_pope_*.json")])
        if not files and not (path.is_file() and ending_of(path) != ".parquet"):
            return None
        splits = map(cls._split, files or [path])
        # Taken in turn, so that the first rows cover every split.
        return filter(None, chain.from_iterable(zip_longest(*splits)))

    @classmethod
    def _split(cls, file: Path) -> Iterator[Record]:
        named = next((split for split in _SPLITS if split in file.name.lower()), "all")
        record = None
        for record in read_file(file, cls.columns):
            yield record.with_fields(category=record.optional_text("category") or named)
        if record is None:  # The score would be the mean of the other splits.
            raise CingsError(f"{file} has no rows.")

    @classmethod
    def answer_id(cls, answer: Record, known: Collection[str]) -> str:
        given = super().answer_id(answer, known)
        if not given.isdecimal():
            return given
        stride, number = divmod(int(given), _SPLIT_STRIDE)
        splits = (answer.optional_text("category"), *_SPLITS[stride : stride + 1])
        # One split alone may be numbered from 1, whichever it is.
        ids = [
            *(f"{split}-{number}" for split in splits),
            *(f"{split}-{given}" for split in ("all", *_SPLITS)),
        ]
        return next(filter(known.__contains__, ids), given)

    @classmethod
    def reply(cls, answer: Record) -> str:
        """POPE's own tool has it in `answer`, and `text` is the question beside a `label`."""
        if answer.has(*REPLIES[:-1]) or (answer.has("text") and not answer.has("label")):
            return super().reply(answer)
        is_hub_row = answer.has("category") and not answer.has("label")
        return answer.text(*REPLIES[:-1], *() if is_hub_row else ["answer"])

    def read(self, record: Record) -> Iterator[Example]:
        split = record.optional_text("category").strip().lower() or "all"
        number = record.optional_text("question_id", "id").strip() or str(record.number)
        number = str(int(number) % _SPLIT_STRIDE) if number.isdecimal() else number
        question = f"{bare_question(record.filled_text('text', 'question'))}\n{IN_SHORT}"
        answers = yes_or_no(record, "label", "answer")
        yield self.example(record, f"{split}-{number}", question, answers, split=split)


class Pope(Rules):
    measures = (
        Measure("f1", "mean F1"),
        Measure("accuracy", "accuracy"),
        Measure("yes_rate", "yes rate", higher_is_better=None),
    )

    def is_right(self, row: Prediction) -> bool:
        return _official_reading(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        split, said = row.gold["split"], _official_reading(row.prediction)
        return {
            f"{split}:rows": 1,
            f"{split}:right": self.is_right(row),
            f"{split}:said_yes": said == "yes",
            f"{split}:is_yes": row.answers[0] == "yes",
            f"{split}:both_yes": said == row.answers[0] == "yes",
            "unclear": said != leading_yes_or_no(row.prediction),
        }

    def figures(self, totals: Totals) -> Figures:
        splits = totals.groups("rows")
        by_split: Figures = {}
        for split in splits:
            either = totals[f"{split}:said_yes"] + totals[f"{split}:is_yes"]
            by_split |= {
                f"{split}_f1": 200 * totals[f"{split}:both_yes"] / np.maximum(either, 1),
                f"{split}_accuracy": totals.percent(f"{split}:right", f"{split}:rows"),
                f"{split}_yes_rate": totals.percent(f"{split}:said_yes", f"{split}:rows"),
            }
        means = {
            measure.key: np.mean([by_split[f"{split}_{measure.key}"] for split in splits], axis=0)
            for measure in self.measures
        }
        return means | by_split | {"unclear_rows": totals["unclear"]}


def _official_reading(reply: str) -> str:
    """Anything but these three words in the first sentence is a yes: "NO" too, and silence."""
    words = reply.partition(".")[0].replace(",", "").split(" ")
    return "no" if {"No", "no", "not"}.intersection(words) else "yes"


READER, RULES = PopeReader, Pope()
