"""CHAIR (Rohrbach et al., 2018): the objects that a caption names and its photograph lacks."""

import re
import unicodedata
from collections.abc import Collection, Iterator

import numpy as np

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import BenchmarkReader
from cings.data.records.cells import without_point_zero
from cings.data.records.record import Record
from cings.scoring.rules import Counts, Figures, Rules, Totals
from cings.scoring.scores import Measure

DESCRIBE = "Describe the image in one sentence."
# Captions seldom say "person", which is the commonest label.
PEOPLE = frozenset(
    {"baby", "boy", "child", "children", "crowd", "girl", "guy", "kid", "lady", "man", "men"}
    | {"people", "person", "player", "toddler", "woman", "women"}
)


class ChairReader(BenchmarkReader):
    task = "chair"
    columns = ("question_id", "image", "text", "present", "absent")

    def read(self, record: Record) -> Iterator[Example]:
        record.require("absent")
        present, absent = (
            [name for text in record.texts(column) for name in object_names(text)]
            for column in ("present", "absent")
        )
        if both := sorted(set(present) & set(absent)):
            raise record.error(f"{both[0]!r} is both present and absent")
        id = without_point_zero(record.optional_text("question_id").strip()) or record.id
        question = record.optional_text("text").strip() or DESCRIBE
        yield self.example(record, id, question, tuple(present), absent=absent)


class Chair(Rules):
    measures = (
        Measure("chair", "invented objects", higher_is_better=False),
        Measure("hal", "captions that invent", higher_is_better=False),
        Measure("cover", "objects named"),
    )

    def is_right(self, row: Prediction) -> bool:
        return not self.count(row)["invented"]

    def count(self, row: Prediction) -> Counts:
        named = named_objects(row.prediction, [*row.answers, *row.gold["absent"]])
        invented = named.difference(row.answers)
        return {
            "captions": 1,
            "inventing": bool(invented),
            "named": len(named),
            "invented": len(invented),
            "covered": len(named - invented),
            "present": len(set(row.answers)),
        }

    def figures(self, totals: Totals) -> Figures:
        return {
            # A model that names no object invents none, which `cover` then shows.
            "chair": 100 * totals["invented"] / np.maximum(totals["named"], 1),
            "hal": totals.percent("inventing", "captions"),
            "cover": totals.percent("covered", "present"),
        }


def object_names(text: str) -> Iterator[str]:
    """Two spellings of one object would make a photograph lack what it shows."""
    names = re.split(r"[,;]", unicodedata.normalize("NFKC", text).lower())
    return filter(None, (" ".join(name.split()).strip("[]\"'. ") for name in names))


def named_objects(caption: str, names: Collection[str]) -> set[str]:
    """Longer names are found first, so that a hot dog is no dog."""
    rest, named = " ".join(re.findall(r"\w+", caption.lower())), set[str]()
    for name in sorted(names, key=len, reverse=True):
        forms = PEOPLE if name == "person" else [" ".join(re.findall(r"\w+", name))]
        rest, count = re.subn(rf"\b(?:{'|'.join(map(_with_plural, forms))})\b", "|", rest)
        named.update([name] if count else [])
    return named


def _with_plural(noun: str) -> str:
    return f"{noun}(?:e?s)?|{noun[:-1]}ies" if noun.endswith("y") else f"{noun}(?:e?s)?"


READER, RULES = ChairReader, Chair()
