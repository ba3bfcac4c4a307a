"""Writes the rows of the shipped adapter's last training, and two sets of unseen written answers.

python -m benchmarks.checker.mix EARLIER_ROWS WRITTEN OUT

In a written answer, `[[right||wrong]]` is a slot. The left sides make it supported, and any right
side is a flaw. All of them are model-written and model-labelled, `near_misses.jsonl` too.
"""

import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cings.data.examples import Example, Passage
from cings.data.native_rows import native_row, write_row_files
from cings.data.records.files import read_file
from cings.synthesis.claims import claims_from

Row = dict[str, Any]

_SLOT = re.compile(r"\[\[(.*?)\|\|(.*?)\]\]", re.DOTALL)
# So that it does not forget real models' long answers, as people have marked them.
_EARLIER = {"ragtruth": 270, "qa_feedback": 40, "changed answer": 50, "short answer": 60}
_EARLIER |= {"yes or no": 30, "records": 100, "commands": 20}
_WRITTEN, _AMONG_OTHERS, _BY_RULE = 800, 30, 80  # exchanges, each of which gives two rows
_OTHER_PASSAGES = 4


def main(earlier: Path, written: Path, out: Path) -> None:
    chance, cases = random.Random(0), _rows(written)
    rows = list(_repeated(_rows(earlier), chance))
    training = [case for case in cases if case["split"] == "train"]
    pairs = list(_pairs(training, chance))
    chance.shuffle(pairs)
    for pair in pairs[:_AMONG_OTHERS]:
        passages = [
            pair[0]["context"],
            *(one["context"] for one in chance.sample(training, _OTHER_PASSAGES)),
        ]
        chance.shuffle(passages)
        pair[0]["context"] = pair[1]["context"] = passages
    near_misses = _pairs(_rows(Path(__file__).with_name("near_misses.jsonl")), chance)
    rows += [row for pair in (*pairs[:_WRITTEN], *near_misses) for row in pair]
    right = [_example(row, number) for number, (row, _) in enumerate(pairs[-_BY_RULE:])]
    rows += map(native_row, claims_from(right, seed=0).made)

    unseen = [case for case in cases if case["split"] == "dev"]
    files = {"training.jsonl": rows}
    for name, half in (("development.jsonl", unseen[::2]), ("unseen.jsonl", unseen[1::2])):
        files[name] = [row for pair in _pairs(half, chance) for row in pair]
    write_row_files(out, files, overwrite=True)


def _rows(path: Path) -> list[Row]:
    return [dict(record.fields) for record in read_file(path, ())]


def _repeated(earlier: list[Row], chance: random.Random) -> Iterator[Row]:
    """Of RAGTruth's rows only the answers to questions come again, since summaries are long."""
    distinct = {
        row["response"]: row for row in earlier if row["question"] or row["kind"] != "ragtruth"
    }
    for kind, count in _EARLIER.items():
        own = [row for row in distinct.values() if row["kind"] == kind]
        for row in chance.sample(own, min(count, len(own))):
            places = ((start, min(end, len(row["response"]))) for start, end in row["spans"] or ())
            labels = {"supported": not row["bad"], "spans": _spans(*places)}
            yield {name: row[name] for name in ("question", "context", "response")} | labels


def _pairs(cases: list[Row], chance: random.Random) -> Iterator[tuple[Row, Row]]:
    """Each exchange with its right answer, and with one flaw in it."""
    for case in cases:
        for question, answer in case["exchanges"]:
            if not (slots := [one for one in _SLOT.finditer(answer) if one[2].strip()]):
                continue
            slot, asked = chance.choice(slots), {"question": question, "context": case["context"]}
            before, after = _right(answer[: slot.start()]), _right(answer[slot.end() :])
            spans = _spans((len(before), len(before + slot[2])))
            yield (
                asked | {"response": _right(answer), "spans": []},
                asked | {"response": before + slot[2] + after, "spans": spans},
            )


def _right(answer: str) -> str:
    return _SLOT.sub(r"\1", answer)


def _spans(*places: tuple[int, int]) -> list[dict[str, int]]:
    return [{"start": start, "end": end} for start, end in places if start < end]


def _example(row: Row, number: int) -> Example:
    passages, answers = [Passage(row["context"])], (row["response"],)
    return Example.from_question(row["question"], passages, answers, id=str(number), origin="")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
