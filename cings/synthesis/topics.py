"""The questions about one passage, and neighbourhoods of passages that could be found together."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from cings.data.examples import Example, Passage
from cings.data.holdout import group_of
from cings.retrieval.chunking import Chunking
from cings.retrieval.lexical import LexicalIndex
from cings.scoring.matching import contains, is_long
from cings.synthesis.distractors import evidence, may_answer, relevance, sentences_of
from cings.synthesis.question_forms import wording
from cings.synthesis.swap import Swapper

logger = logging.getLogger("cings")

_CANDIDATES = 200
_SENTENCES_IN_A_HALF = 2


@dataclass(frozen=True)
class Topic:
    """Rows that have the same gold `passages`. `originals` are those before any edit."""

    passages: tuple[Passage, ...]
    rows: tuple[Example, ...]
    originals: tuple[Passage, ...]

    @property
    def questions(self) -> set[str]:
        return set(map(wording, self.rows))

    def with_rows(self, passages: Sequence[Passage], rows: Iterable[Example]) -> "Topic":
        own = tuple(row.with_passages(passages) for row in rows)
        return replace(self, passages=tuple(passages), rows=own)

    def swapped(self, index: int, swapper: Swapper) -> "Topic | None":
        """A copy with that row's answer swapped, or None if the edit would touch other rows."""
        row, others = self.rows[index], self.rows[:index] + self.rows[index + 1 :]
        if row.original_answers or isinstance(made := swapper.swapped(row), str):
            return None
        old, passages = made.original_answers, made.turns[-1].passages
        text, before = " ".join(map(str, passages)), " ".join(map(str, self.passages))
        for other in others:
            said = " ".join([*(f"{t.question} {t.response}" for t in other.turns), *other.answers])
            stays = contains(text, other.answers[:1]) == contains(before, other.answers[:1])
            if contains(said, old, "strict") or not stays:
                return None
        return self.with_rows(passages, (*others[:index], made, *others[index:]))

    def halves(self, chance: random.Random) -> list["Topic"]:
        """Cut as a chunker might, so that each half nearly answers the other's questions.

        It stays whole unless every row's answer is clearly in one half.
        """
        passage, *others = self.passages
        starts = [start for start, _ in sentences_of(passage.text)]
        cuts = starts[_SENTENCES_IN_A_HALF : 1 - _SENTENCES_IN_A_HALF]
        if others or not cuts:
            return [self]
        cut = chance.choice(cuts)
        texts = passage.text[:cut].strip(), passage.text[cut:].strip()
        sides = [_side_of(row, cut, texts) for row in self.rows]
        if set(sides) != {0, 1}:
            return [self]
        return [
            self.with_rows(
                [replace(passage, text=text)],
                (row for row, own in zip(self.rows, sides, strict=True) if own == side),
            )
            for side, text in enumerate(texts)
        ]


def topics_of(rows: Iterable[Example]) -> list[Topic]:
    """Groups rows by their gold passages. An unanswerable row goes by the passages that it has."""
    grouped = defaultdict(list)
    for row in rows:
        own = row.gold_passages if row.answerable else row.turns[-1].passages
        rest = (one for one in row.turns[-1].passages if one not in own)
        marked = tuple(replace(one, gold=True) for one in own)
        row = replace(row, retrieved=(*rest, *row.retrieved), split_group=group_of(row))
        grouped[marked].append(row.with_passages(marked))
    return [Topic(passages, tuple(own), passages) for passages, own in grouped.items()]


def neighbourhoods(topics: Sequence[Topic], size: int) -> Iterator[tuple[str, list[Topic]]]:
    """About `size` topics each, after the `split_group` under which they are held out together.

    A long document gives several. Short ones are joined with those that their questions find.
    """
    by_document = defaultdict(list)
    for topic in topics:
        by_document[topic.rows[0].split_group].append(topic)
    short = []
    for name, own in by_document.items():
        if not (count := len(own) // size):
            short.append(own)
        for part in range(count):
            yield name, own[part * len(own) // count : (part + 1) * len(own) // count]

    index = LexicalIndex()
    index.fill(" ".join(str(one) for topic in own for one in topic.passages) for own in short)
    free = dict(enumerate(short))
    for first in range(len(short)):
        if not (joined := list(free.pop(first, ()))):
            continue
        query = " ".join(row.turns[-1].question for topic in joined for row in topic.rows)
        found = index.filled_up(query, min(_CANDIDATES, len(short)))
        for number in chain(found, range(first, len(short))):
            if len(joined) >= size:
                break
            joined += free.pop(number, ())
        yield joined[0].rows[0].split_group, joined


def _side_of(row: Example, cut: int, halves: Sequence[str]) -> int | None:
    if not row.answerable:
        return 0
    side = int(evidence(row, row.answers)[1][0] >= cut)
    if not is_long(row.answers):
        return side if contains(halves[side], row.answers[:1], "strict") else None
    found = [may_answer(half, row.turns[-1].question, row.answers) for half in halves]
    return side if found[side] and not found[1 - side] else None


def shortened(
    examples: Sequence[Example], chunking: Chunking
) -> tuple[list[Example], list[Passage]]:
    """The rows, each with the chunk that has its answer, and all the chunks, for distractors.

    A row stays whole if it has several passages, or if no chunk has its answer word for word.
    """
    passages = dict.fromkeys(one for row in examples for one in row.turns[-1].passages)
    chunks = {
        one: [replace(one, text=text) for text in chunking.cut(one.text, chunking.tokens)]
        for one in passages
    }

    def cut(row: Example) -> Example:
        if len(own := row.turns[-1].passages) != 1:
            return row
        best = max(chunks[own[0]], key=lambda one: relevance(one.text, row, row.answers))
        if row.answerable and not relevance(best.text, row, row.answers).has_answer:
            return row
        short = replace(own[0], text=best.text)
        return replace(row, split_group=group_of(row)).with_passages([short])

    rows = list(map(cut, examples))
    count = sum(new.turns != old.turns for new, old in zip(rows, examples, strict=True))
    logger.info("The passages of %s of %s rows are shortened.", f"{count:,}", f"{len(rows):,}")
    return rows, [one for own in chunks.values() for one in own]
