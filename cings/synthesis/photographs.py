"""Rows for both stages of a VLM and for testing it, from photographs with captions or labels."""

import json
import logging
import os
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from cings.errors import CingsError, require_at_least
from cings.instructions import IN_SHORT
from cings.pictures import Picture
from cings.records.files import read_file
from cings.records.record import Record
from cings.storage import json_line
from cings.synthesis.object_questions import (
    Photograph,
    Question,
    caption_nouns,
    paired_questions,
    pope_questions,
)
from cings.synthesis.pictures import llava_row

logger = logging.getLogger("cings")

_COLUMNS = ("image", "captions", "caption", "objects")
_DESCRIBE = "Describe the image in one sentence."


@dataclass(frozen=True)
class PhotographSets:
    """Images are named from `folder`, which holds every file that was read."""

    folder: Path
    train: list[Photograph]
    validation: list[Photograph]
    test: list[Photograph]

    @classmethod
    def read(cls, files: Sequence[Path], validation: int, test: int, seed: int) -> "PhotographSets":
        """Holds out so many photographs of each file."""
        require_at_least(0, "--validation_pictures", validation)
        require_at_least(0, "--test_pictures", test)
        folders = [file.absolute().parent for file in files]
        sets, seen = cls(Path(os.path.commonpath(folders)), [], [], []), set[str]()
        for file in files:
            photographs = _photographs(file, sets.folder, seen)
            if len(photographs) <= validation + test:
                raise CingsError(
                    f"{file} has {len(photographs):,} usable photographs, which leaves none to "
                    "train on. Lower --test_pictures or --validation_pictures."
                )
            random.Random(seed).shuffle(photographs)
            sets.test.extend(photographs[:test])
            sets.validation.extend(photographs[test : test + validation])
            sets.train.extend(photographs[test + validation :])
        return sets

    def files(self, seed: int) -> dict[str, bytes]:
        """By name. A file that would have no rows is left out."""
        chance = random.Random(seed)
        labelled, captioned = _by_kind(self.train)
        labels = {name for one in labelled for name in one.objects or ()}
        nouns = labels | caption_nouns(captioned)

        def paired(photographs: list[Photograph]) -> list[Question]:
            kinds = zip(_by_kind(photographs), (labels, nouns), strict=True)
            return [one for kind in kinds for one in paired_questions(*kind, chance)]

        rows = {
            "train/captions.json": _caption_rows(self.train),
            "train/conversations.json": _conversations(self.train, paired(self.train), chance),
        }
        for part, photographs in (("validation", self.validation), ("test", self.test)):
            rows[f"{part}/captions.json"] = _caption_rows(photographs)
            rows[f"{part}/paired.jsonl"] = _pope_rows(paired(photographs))
            for split, asked in pope_questions(_by_kind(photographs)[0], labelled, chance).items():
                rows[f"{part}/pope/photographs_pope_{split}.json"] = _pope_rows(asked, split)
        return {name: _written(some) for name, made in rows.items() if (some := list(made))}


def _photographs(file: Path, folder: Path, seen: set[str]) -> list[Photograph]:
    """`seen` holds digests, so that a copy under another name cannot cross into the test set."""
    photographs, notes = [], Counter[str]()
    for record in read_file(file, _COLUMNS):
        path = file.absolute().parent / record.filled_text("image")
        if not path.is_file():
            raise record.error(f"there is no image {path}")
        name = path.relative_to(folder) if path.is_relative_to(folder) else path
        photograph, digest = _photograph(record, name.as_posix()), Picture.of(path).digest
        notes.update(f"have {key!r}, which is not used" for key in record.fields.keys() - _COLUMNS)
        if digest in seen:
            notes["repeat an earlier photograph, and are dropped"] += 1
        elif not (photograph.captions or photograph.objects):
            notes["have neither captions nor objects, and are dropped"] += 1
        else:
            seen.add(digest)
            photographs.append(photograph)
    for note, count in sorted(notes.items()):
        logger.warning("%s: %s rows %s.", file, f"{count:,}", note)
    return photographs


def _photograph(record: Record, name: str) -> Photograph:
    record.require(*_COLUMNS[1:])
    # Flickr8k's captions are tokenised, with a space before each stop.
    captions = (re.sub(r" +([.,])(?= |$)", r"\1", one) for one in record.texts(*_COLUMNS[1:3]))
    objects = tuple(dict.fromkeys(one.lower() for one in record.texts("objects")))
    return Photograph(name, tuple(captions), objects or None)


def _by_kind(photographs: list[Photograph]) -> tuple[list[Photograph], list[Photograph]]:
    """Those whose objects are listed, and those that have only captions."""
    labelled = [one for one in photographs if one.objects]
    return labelled, [one for one in photographs if not one.objects]


def _caption_rows(photographs: Sequence[Photograph]) -> Iterator[dict[str, Any]]:
    """Every photograph's first caption comes first, so that a few rows cover them all."""
    for number, captions in enumerate(zip_longest(*(one.captions for one in photographs)), 1):
        for photograph, caption in zip(photographs, captions, strict=True):
            if caption:
                row = llava_row(photograph.name, [(_DESCRIBE, caption)])
                yield row | {"id": f"{photograph.name}-{number}"}


def _conversations(
    photographs: Sequence[Photograph], questions: Iterable[Question], chance: random.Random
) -> Iterator[dict[str, Any]]:
    """One for each photograph, so that its many image positions serve several answers."""
    exchanges: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for question in dict.fromkeys(questions):
        answer = "Yes" if question.is_shown else "No"
        exchanges[question.photograph.name].append((question.text, answer))
    for photograph in photographs:
        own = exchanges[photograph.name] + [(_DESCRIBE, one) for one in photograph.captions[-1:]]
        chance.shuffle(own)
        if own and own[0][0] != _DESCRIBE:  # As in LLaVA-1.5's rows, the instruction comes once.
            own[0] = (f"{own[0][0]}\n{IN_SHORT}", own[0][1])
        if own:
            yield llava_row(photograph.name, own)


def _pope_rows(questions: Sequence[Question], split: str = "") -> Iterator[dict[str, Any]]:
    by_image = sorted(questions, key=lambda question: question.photograph.name)
    for number, question in enumerate(by_image, start=1):
        yield {
            "question_id": number,
            "image": question.photograph.name,
            "text": question.text,
            "label": "yes" if question.is_shown else "no",
            "category": split or ("objects" if question.photograph.objects else "captions"),
        }


def _written(rows: list[dict[str, Any]]) -> bytes:
    """LLaVA's files are one array, and POPE's have a row to a line."""
    is_llavas = "conversations" in rows[0]
    return (json.dumps(rows, indent=1) if is_llavas else "".join(map(json_line, rows))).encode()
