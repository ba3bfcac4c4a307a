"""RAGTruth's and ExpertQA's answers with people's labels, and wrong claims made of right ones."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cings.data.predictions import Prediction
from cings.data.records.files import read_file
from cings.scoring.refusals import is_refusal
from cings.scoring.sentences import Offsets
from cings.scoring.support.checker import Answer
from cings.scoring.support.words import content_words

_EDITS_OF_A_KIND = 150
_NUMBER, _NAME = re.compile(r"(?<![\w.,])\d+(?![\w.,]\d)"), re.compile(r"(?<=[a-z] )[A-Z][a-z]{3,}")
_AUXILIARY = re.compile(r"\b(is|are|was|were|can|will|should|has|have)\b(?! not)(?!')")


@dataclass(frozen=True)
class Labelled:
    """`flaws` are the spans that people marked. Rows of one `source` share their passages."""

    task: str
    source: str
    row: Prediction
    flaws: Sequence[Offsets]

    @property
    def answer(self) -> Answer:
        return Answer.of(replace(self.row, refusal=is_refusal(self.row.prediction)))

    @property
    def claims_are_flawed(self) -> list[bool]:
        return [
            any(a < end and start < b for a, b in self.flaws) for start, end in self.answer.claimed
        ]

    def saying(self, task: str, sentence: str, is_flawed: bool) -> "Labelled":
        flaws = [(0, len(sentence))] * is_flawed
        return Labelled(task, self.source, replace(self.row, prediction=sentence), flaws)


def ragtruth(path: Path) -> Iterator[Labelled]:
    for record in read_file(path, ()):
        fields = record.fields
        source, question = fields["source_info"], ""
        passages = [str(source)]
        if fields["task_type"] == "QA":
            question, passages = source["question"], re.split(r"passage \d+:", source["passages"])
        context = tuple(filter(None, map(str.strip, passages)))
        row = Prediction(record.id, fields["response"], question=question, context=context)
        flaws = [(label["start"], label["end"]) for label in fields["labels"]]
        yield Labelled(fields["task_type"], fields["source_id"], row, flaws)


def expertqa(path: Path) -> Iterator[Labelled]:
    """Each claim that cites text, against that text."""
    for record in read_file(path, ()):
        answers, question = record.fields["answers"].values(), record.fields["question"]
        for claim in (claim for answer in answers for claim in answer["claims"]):
            context = tuple(
                filter(None, (one.partition("\n")[2].strip() for one in claim["evidence"]))
            )
            if context and claim["support"] in ("Complete", "Partial", "Incomplete"):
                text = claim["claim_string"]
                row = Prediction(record.id, text, question=question, context=context)
                flaws = [(0, len(text))] * (claim["support"] != "Complete")
                yield Labelled("ExpertQA", question, row, flaws)


def brief(rows: Sequence[Labelled]) -> Iterator[Labelled]:
    """RAGTruth has few short answers, and few flat contradictions. So its sentences also stand
    alone: as they are, with another number or name, negated, beside other passages, and cut
    to a few words.
    """
    chance = random.Random(0)
    sound: list[tuple[Labelled, str]] = []
    for row in rows:
        for text, is_flawed in zip(row.answer.claimed.values(), row.claims_are_flawed, strict=True):
            yield row.saying("one sentence", text, is_flawed)
            sound += [(row, text)] * (not is_flawed and text.endswith(".") and "assage" not in text)
    names = sorted({name for _, text in sound for name in _NAME.findall(text)})
    edits = {
        "other number": lambda text: _NUMBER.sub(
            lambda n: str(int(n[0]) + chance.randint(1, 9)), text, 1
        ),
        "other name": lambda text: _NAME.sub(chance.choice(names), text, 1),
        "negated": lambda text: _AUXILIARY.sub(r"\1 not", text, 1),
        "unrelated": lambda text: chance.choice(sound)[1],
        "unrelated words": lambda text: _few_words(chance.choice(sound)[1], chance),
    }
    for row, text in chance.sample(sound, min(2 * _EDITS_OF_A_KIND, len(sound))):
        yield row.saying("one sentence", _few_words(text, chance), False)
    for row, text in chance.sample(sound, min(_EDITS_OF_A_KIND, len(sound))):
        other = chance.choice([one for one in rows if one.source != row.source])
        misplaced = replace(row, row=replace(row.row, context=other.row.context))
        yield misplaced.saying("other passages", text, True)
    for kind, edit in edits.items():
        edited = [(row, new) for row, text in sound if (new := edit(text)) != text]
        for row, text in chance.sample(edited, min(_EDITS_OF_A_KIND, len(edited))):
            yield row.saying(kind, text, True)


def _few_words(sentence: str, chance: random.Random) -> str:
    words, length = sentence.split(), chance.randint(1, 4)
    runs = (" ".join(words[start : start + length]) for start in range(len(words)))
    return chance.choice([run for run in runs if content_words(run)] or [sentence])
