"""Rows for both stages of a VLM and for testing it, from photographs with captions or labels."""

import json
import logging
import os
import random
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from cings.benchmarks.chair import DESCRIBE, PEOPLE, object_names
from cings.data.images import LazyImage
from cings.data.readers.benchmark import IN_SHORT
from cings.data.records.files import read_file
from cings.data.records.record import Record
from cings.errors import CingsError, require_at_least
from cings.runtime.storage import json_line
from cings.synthesis.drawings import llava_row

logger = logging.getLogger("cings")

OBJECTS_PER_PHOTOGRAPH = 3
_PHOTOGRAPHS_PER_NOUN = 8
_ATTEMPTS = 50
# A word between an article and the end of its phrase is nearly always a noun that can be counted.
_NOUN = re.compile(r"\ban? ([a-z]{3,})(?=$| ?\.| (?:and a|at|in|is|on|with)\b)")
_COLUMNS = ("image", "captions", "caption", "objects")


@dataclass(frozen=True)
class Photograph:
    """`objects` is None where nobody has listed them."""

    name: str
    captions: tuple[str, ...]
    objects: tuple[str, ...] | None

    @cached_property
    def mentions(self) -> Counter[str]:
        """How many captions have each word or pair of words, in the singular."""
        return Counter(term for caption in self.captions for term in _terms(caption))

    def shows(self, name: str) -> bool | None:
        """None if it is not known, since a word in one caption of several may be a slip."""
        if self.objects is not None:
            return name in self.objects
        count = self.mentions[_singular(name)]
        return True if count >= min(2, len(self.captions)) else None if count else False


class ObjectQuestion(NamedTuple):
    photograph: Photograph
    object: str
    is_shown: bool

    @property
    def text(self) -> str:
        article = "an" if self.object[0] in "aeiou" else "a"
        return f"Is there {article} {self.object} in the image?"


def caption_nouns(photographs: Iterable[Photograph]) -> set[str]:
    uses: Counter[str] = Counter()
    for photograph in photographs:
        uses.update({noun for text in photograph.captions for noun in _NOUN.findall(text.lower())})
    return {noun for noun, count in uses.items() if count >= _PHOTOGRAPHS_PER_NOUN}


def paired_questions(
    photographs: Sequence[Photograph], names: Collection[str], chance: random.Random
) -> Iterator[ObjectQuestion]:
    """Each yes has a no about the same object, so a model that does not look scores 50."""
    for photograph in photographs:
        for name in _some_shown(photograph, names, chance):
            others = (chance.choice(photographs) for _ in range(_ATTEMPTS))
            if other := next((one for one in others if one.shows(name) is False), None):
                yield ObjectQuestion(photograph, name, True)
                yield ObjectQuestion(other, name, False)


def pope_questions(
    photographs: Sequence[Photograph], labelled: Sequence[Photograph], chance: random.Random
) -> dict[str, list[ObjectQuestion]]:
    """POPE's three ways to choose an absent object, by the habits of the `labelled` photographs."""
    frequency = Counter(name for one in labelled for name in one.objects or ())
    together = Counter(pair for one in labelled for pair in permutations(one.objects or (), 2))
    splits: dict[str, list[ObjectQuestion]] = defaultdict(list)
    for photograph in photographs:
        absent = sorted(name for name in frequency if not photograph.shows(name))
        shown = _some_shown(photograph, frequency, chance)[: len(absent)]
        company = {name: sum(together[name, other] for other in shown) for name in absent}
        lures = {
            "random": chance.sample(absent, len(shown)),
            "popular": sorted(absent, key=frequency.__getitem__, reverse=True),
            "adversarial": sorted(absent, key=company.__getitem__, reverse=True),
        }
        for split, names in lures.items():
            for there, lure in zip(shown, names, strict=False):
                splits[split].append(ObjectQuestion(photograph, there, True))
                splits[split].append(ObjectQuestion(photograph, lure, False))
    return dict(splits)


def _some_shown(photograph: Photograph, names: Collection[str], chance: random.Random) -> list[str]:
    shown = sorted(filter(photograph.shows, names))
    return chance.sample(shown, min(len(shown), OBJECTS_PER_PHOTOGRAPH))


def _terms(caption: str) -> set[str]:
    words = re.findall(r"[a-z]+", caption.lower())
    pairs = map(" ".join, pairwise(words))
    terms = {_singular(term) for term in (*words, *pairs)}
    return terms | {"person"} if terms & PEOPLE else terms


def _singular(term: str) -> str:
    return term.removesuffix("s")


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
        require_at_least(0, "--validation_images", validation)
        require_at_least(0, "--test_images", test)
        folders = [file.absolute().parent for file in files]
        sets, seen = cls(Path(os.path.commonpath(folders)), [], [], []), set[str]()
        for file in files:
            photographs = _photographs(file, sets.folder, seen)
            if len(photographs) <= validation + test:
                raise CingsError(
                    f"{file} has {len(photographs):,} usable photographs, which leaves none to "
                    "train on. Lower --test_images or --validation_images."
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

        def paired(photographs: list[Photograph]) -> list[ObjectQuestion]:
            kinds = zip(_by_kind(photographs), (labels, nouns), strict=True)
            return [one for kind in kinds for one in paired_questions(*kind, chance)]

        rows = {
            "train/captions.json": _caption_rows(self.train),
            "train/conversations.json": _conversations(self.train, paired(self.train), chance),
        }
        for part, photographs in (("validation", self.validation), ("test", self.test)):
            rows[f"{part}/captions.json"] = _caption_rows(photographs)
            rows[f"{part}/paired.jsonl"] = _pope_rows(paired(photographs))
            rows[f"{part}/objects.jsonl"] = _chair_rows(_by_kind(photographs)[0], labels)
            for split, asked in pope_questions(_by_kind(photographs)[0], labelled, chance).items():
                rows[f"{part}/pope/photographs_pope_{split}.json"] = _pope_rows(asked, split)
        return {name: _written(some) for name, made in rows.items() if (some := list(made))}


def _photographs(file: Path, folder: Path, seen: set[str]) -> list[Photograph]:
    """`seen` holds earlier files' digests, so that no copy crosses into the test set."""
    rows: dict[str, list[Record]] = defaultdict(list)
    notes = Counter[str]()
    for record in read_file(file, _COLUMNS):
        record.require(*_COLUMNS[1:])
        digest = LazyImage.of(_image(record, file)).digest
        notes.update(f"have {key!r}, which is not used" for key in record.fields.keys() - _COLUMNS)
        if digest in seen:
            notes["repeat a photograph of an earlier file, and are dropped"] += 1
        elif not record.texts(*_COLUMNS[1:]):
            notes["have neither captions nor objects, and are dropped"] += 1
        else:
            rows[digest].append(record)
    for note, count in sorted(notes.items()):
        logger.warning("%s: %s rows %s.", file, f"{count:,}", note)
    seen.update(rows)
    return [_joined(records, file, folder) for records in rows.values()]


def _image(record: Record, file: Path) -> Path:
    path = file.absolute().parent / record.filled_text("image")
    if not path.is_file():
        raise record.error(f"there is no image {path}")
    return path


def _joined(records: list[Record], file: Path, folder: Path) -> Photograph:
    """A table often has a row for each caption or object of one image."""
    path = _image(records[0], file)
    name = path.relative_to(folder) if path.is_relative_to(folder) else path
    captions = (text for one in records for text in one.texts("captions", "caption"))
    # Flickr8k's captions are tokenised, with a space before each stop.
    tidy = dict.fromkeys(re.sub(r" +([.,])(?= |$)", r"\1", text) for text in captions)
    listed = (text for one in records for text in one.texts("objects"))
    objects = dict.fromkeys(name for text in listed for name in object_names(text))
    return Photograph(name.as_posix(), tuple(tidy), tuple(objects) or None)


def _by_kind(photographs: list[Photograph]) -> tuple[list[Photograph], list[Photograph]]:
    """Those whose objects are listed, and those that have only captions."""
    labelled = [one for one in photographs if one.objects]
    return labelled, [one for one in photographs if not one.objects]


def _caption_rows(photographs: Sequence[Photograph]) -> Iterator[dict[str, Any]]:
    """Every photograph's first caption comes first, so that a few rows cover them all."""
    for number, captions in enumerate(zip_longest(*(one.captions for one in photographs)), 1):
        for photograph, caption in zip(photographs, captions, strict=True):
            if caption:
                row = llava_row(photograph.name, [(DESCRIBE, caption)])
                yield row | {"id": f"{photograph.name}-{number}"}


def _conversations(
    photographs: Sequence[Photograph], questions: Iterable[ObjectQuestion], chance: random.Random
) -> Iterator[dict[str, Any]]:
    """One for each photograph, so that its many image positions serve several answers."""
    exchanges: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for question in dict.fromkeys(questions):
        answer = "Yes" if question.is_shown else "No"
        exchanges[question.photograph.name].append((question.text, answer))
    for photograph in photographs:
        own = exchanges[photograph.name] + [(DESCRIBE, one) for one in photograph.captions[-1:]]
        chance.shuffle(own)
        if own and own[0][0] != DESCRIBE:  # As in LLaVA-1.5's rows, the instruction comes once.
            own[0] = (f"{own[0][0]}\n{IN_SHORT}", own[0][1])
        if own:
            yield llava_row(photograph.name, own)


def _pope_rows(questions: Sequence[ObjectQuestion], split: str = "") -> Iterator[dict[str, Any]]:
    by_image = sorted(questions, key=lambda question: question.photograph.name)
    for number, question in enumerate(by_image, start=1):
        yield {
            "question_id": number,
            "image": question.photograph.name,
            "text": question.text,
            "label": "yes" if question.is_shown else "no",
            "category": split or ("objects" if question.photograph.objects else "captions"),
        }


def _chair_rows(labelled: Sequence[Photograph], labels: set[str]) -> Iterator[dict[str, Any]]:
    for number, photograph in enumerate(labelled, start=1):
        present = photograph.objects or ()
        objects = {"present": sorted(present), "absent": sorted(labels.difference(present))}
        yield {"question_id": number, "image": photograph.name, "text": DESCRIBE, **objects}


def _written(rows: list[dict[str, Any]]) -> bytes:
    """LLaVA's files are one array, and POPE's have a row to a line."""
    is_llavas = "conversations" in rows[0]
    return (json.dumps(rows, indent=1) if is_llavas else "".join(map(json_line, rows))).encode()
