"""Training rows for a model behind a retriever: contexts, each asked many questions."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import chain, islice, zip_longest

from cings.data.examples import PROMPTED_REFUSAL, REFUSAL, Example, Passage
from cings.data.source import TRAINING_SPLITS, DataSource
from cings.errors import CingsError, require_at_least
from cings.scoring.matching import contains, is_long, is_yes_or_no
from cings.scoring.refusals import is_refusal
from cings.synthesis.distractors import Distractors, with_citations, word_set
from cings.synthesis.outcome import Outcome
from cings.synthesis.question_forms import YesOrNo, as_typed, in_sentences, wording
from cings.synthesis.swap import Swapper
from cings.synthesis.topics import Topic, neighbourhoods, topics_of

logger = logging.getLogger("cings")

SHARES = {"distractors": 0.5, "gold": 0.12, "swapped": 0.05, "missing": 0.3, "none": 0.03}
_ANSWERED = ("distractors", "gold", "swapped")
# Of the answers, at least so many are of these kinds, as far as the passages allow.
_LONG_SHARE, _YES_OR_NO_SHARE = 0.22, 0.08
_TYPED_SHARE, _HALVED_SHARE = 0.15, 0.35
_MOST_ANSWERS = 16  # to one context, which with its refusals then fills one step of the recipe
_MOST_ROUNDS = 8  # in which a question or a chat is used
_LEAST_NEIGHBOURHOODS = 8  # so that some can be held out


@dataclass(frozen=True)
class RagMix:
    """`shares` holds those that the user has stated. Without `rows`, each answer is used once."""

    shares: Mapping[str, float] = field(default_factory=dict)
    rows: int | None = None
    distractors: int = 4
    refusal: str = PROMPTED_REFUSAL
    citations: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, "--rows", self.rows)
        require_at_least(1, "--distractors", self.distractors)
        for name, share in self.shares.items():
            if name not in SHARES:
                raise CingsError(f"--shares: {name!r} is not one of {', '.join(SHARES)}.")
            require_at_least(0, f"The share of {name}", share)
        total = round(sum(self.shares.values()), 6)
        if total > 1 or (total < 1 and len(self.shares) == len(SHARES)):
            raise CingsError(f"--shares are parts of 1, and these add up to {total:g}.")
        if not self.refusal.strip():
            raise CingsError("--refusal cannot be empty.")
        if not is_refusal(self.refusal):
            logger.warning("Scores will count that refusal only if --scoring.refusals lists it.")

    @property
    def all_shares(self) -> dict[str, float]:
        """Those that are not stated divide the rest, in their usual proportions."""
        usual = sum(share for name, share in SHARES.items() if name not in self.shares)
        scale = round(1 - sum(self.shares.values()), 6) / usual if usual else 0
        return {name: self.shares.get(name, share * scale) for name, share in SHARES.items()}

    def made_from(
        self, examples: Sequence[Example], corpus: Sequence[Passage], chats: Sequence[Example] = ()
    ) -> Outcome:
        outcome, grounded, chats = Outcome(), [], list(chats)
        for row in examples:
            if row.gold_passages if row.answerable else row.turns[-1].passages:
                grounded.append(row)
            elif row.answerable and not row.has_context:
                chats.append(row)
            else:
                outcome.add("gold", row, "the row has no gold passage")
        if not grounded:
            raise CingsError("No row has a gold passage, so there is no context to ask about.")
        for condition, row in islice(_Mixer(self, grounded, corpus, chats).rows(), self.rows):
            outcome.add(condition, row, row)
        self._check(outcome.passed)
        return outcome

    def _check(self, made: Counter[str]) -> None:
        total = max(1, made.total())
        if total < (self.rows or 0):
            logger.warning("These questions give only %d rows.", total)
        for name, share in self.all_shares.items():
            if name in ("distractors", "missing") and share * total >= 1 and not made[name]:
                raise CingsError(
                    f"No row suits `{name}`, since there is no other passage, or each may hold the "
                    f"answer. Add --corpus, or go without: --shares '{{{name}: 0}}'."
                )
            is_wanted = name != "none" or name in self.shares
            if is_wanted and made[name] < (wanted := int(share * total)) / 2:
                logger.warning(
                    "Only %d rows suit `%s`, whose share is %d.", made[name], name, wanted
                )


def written_chats() -> list[Example]:
    """Ordinary conversations that come with cings. A model wrote them."""
    path = str(files("cings.synthesis") / "chats.jsonl")
    marks = {"model_made": True, "made_by": "a model, for cings"}
    return [replace(row, metadata=marks) for row in DataSource(path).read(TRAINING_SPLITS)[0]]


class _Mixer:
    """Goes through the neighbourhoods, and steers each choice by what lags behind its share."""

    def __init__(
        self,
        mix: RagMix,
        rows: Sequence[Example],
        corpus: Sequence[Passage],
        chats: Sequence[Example],
    ) -> None:
        self._mix, self._shares, self._chance = mix, mix.all_shares, random.Random(mix.seed)
        self._topics = topics_of(rows)
        passages = [one for topic in self._topics for one in topic.passages]
        self._asked_of = defaultdict[Passage, set[str]](set)
        for topic in self._topics:
            for passage in topic.passages:
                self._asked_of[passage] |= topic.questions
        self._has_corpus = bool(corpus)
        self._distractors = Distractors(corpus or passages, mix.distractors)
        self._swapper = Swapper([row for topic in self._topics for row in topic.rows], mix.seed)
        self._yes_or_no = YesOrNo(passages, self._chance)
        chats = chats or written_chats()
        self._chats = iter(self._chance.sample(chats, len(chats)) * _MOST_ROUNDS)
        self._kinds = Counter[str]()  # of the answers that are prepared
        self._answers = 0  # that the contexts so far have
        self._made, self._uses = Counter[str](), Counter[tuple[str, str]]()

    def rows(self) -> Iterator[tuple[str, Example]]:
        size = min(2 * self._mix.distractors + 2, len(self._topics) // _LEAST_NEIGHBOURHOODS)
        groups = list(neighbourhoods(self._topics, max(2, size)))
        for _ in range(_MOST_ROUNDS if self._mix.rows else 1):
            for name, topics in self._chance.sample(groups, len(groups)):
                prepared = [part for topic in topics for part in self._prepared(topic)]
                for own, passages in self._contexts(prepared):
                    for condition, row in self._asked(own, passages, prepared):
                        yield condition, self._finished(condition, replace(row, split_group=name))
                    for chat in islice(self._chats, self._lacking("none")):
                        yield "none", self._finished("none", chat)

    def _lacking(self, condition: str) -> int:
        """How many more rows it needs, to have its share beside the answers so far."""
        answered = sum(self._shares[name] for name in _ANSWERED) or 1
        wanted = self._shares[condition] * self._answers / answered
        return max(0, round(wanted - self._made[condition]))

    def _prepared(self, topic: Topic) -> list[Topic]:
        kinds, answered = self._kinds, sum(self._shares[name] for name in _ANSWERED)
        kinds["all"] += sum(row.answerable for row in topic.rows)
        for index in self._chance.sample(range(len(topic.rows)), len(topic.rows)):
            is_wanted = (kinds["swapped"] + 1) * answered <= self._shares["swapped"] * kinds["all"]
            if answered and is_wanted and (swapped := topic.swapped(index, self._swapper)):
                topic, kinds["swapped"] = swapped, kinds["swapped"] + 1
        is_halved = self._chance.random() < _HALVED_SHARE
        return list(map(self._varied, topic.halves(self._chance) if is_halved else [topic]))

    def _varied(self, topic: Topic) -> Topic:
        kinds, rows = self._kinds, list(topic.rows)
        kinds["yes_or_no"] += sum(is_yes_or_no(row.turns[-1].response) for row in rows)
        lacks_yes_or_no = kinds["yes_or_no"] + 1 <= _YES_OR_NO_SHARE * kinds["all"]
        if lacks_yes_or_no and (added := self._yes_or_no.about(rows[0])):
            rows.append(added)
            kinds.update(["yes_or_no", "all"])
        for index in self._chance.sample(range(len(rows)), len(rows)):
            row = as_typed(rows[index]) if self._chance.random() < _TYPED_SHARE else rows[index]
            is_sentence = row.answerable and _is_sentence(row.turns[-1].response)
            lacks_long = row.answerable and kinds["long"] + 1 <= _LONG_SHARE * kinds["all"]
            longer = in_sentences(row, self._chance) if lacks_long and not is_sentence else None
            kinds["long"] += bool(longer or is_sentence)
            rows[index] = longer or row
        return replace(topic, rows=tuple(rows))

    def _contexts(self, topics: Sequence[Topic]) -> Iterator[tuple[list[Topic], list[Passage]]]:
        """Each topic is in one. Most distractors are the gold passages of other questions."""
        waiting = self._chance.sample(topics, len(topics))
        while waiting:
            own, size = [waiting.pop()], self._size()
            is_searched = self._has_corpus or any(row.retrieved for row in own[0].rows)
            size = size if is_searched else min(size, max(2, len(waiting) + 1))
            room = size - max(1, (size - 1) // 2) if is_searched else size
            for topic in reversed(waiting.copy()):
                if _fits(topic, own, room):
                    own.append(topic)
                    waiting.remove(topic)
            passages = list(dict.fromkeys(one for topic in own for one in topic.passages))
            if size > 1 and (count := max(size - len(passages), len(own) == 1)):
                passages += self._found_for(own, count)
            yield own, self._chance.sample(passages, len(passages))

    def _size(self) -> int:
        gold, among = self._shares["gold"], self._shares["distractors"]
        if not (gold or among):
            return self._chance.randint(1, self._mix.distractors + 1)
        is_alone = not among or self._made["gold"] * among < self._made["distractors"] * gold
        return 1 if is_alone else self._chance.randint(2, self._mix.distractors + 1)

    def _found_for(self, topics: Sequence[Topic], count: int) -> list[Passage]:
        """Searched distractors that neither restore a swapped answer nor answer in another way."""
        rows = [row for topic in topics for row in topic.rows]
        old = [answer for row in rows for answer in row.original_answers]
        asked = replace(self._chance.choice(topics[0].rows), original_answers=tuple(old))
        gold = [one for topic in topics for one in topic.originals]
        questions = set(map(wording, rows))
        found = self._distractors.of(asked, gold)
        return list(
            islice((one for one in found if questions.isdisjoint(self._asked_of[one])), count)
        )

    def _asked(
        self, own: Sequence[Topic], passages: Sequence[Passage], neighbours: Sequence[Topic]
    ) -> Iterator[tuple[str, Example]]:
        for topic in own:
            shown = [replace(one, gold=one in topic.passages) for one in passages]
            usual = "distractors" if len(passages) > len(topic.passages) else "gold"
            for row in (row for row in topic.rows if row.answerable):
                self._answers += 1
                condition = "swapped" if row.original_answers else usual
                if self._shares[condition] or self._shares[usual]:
                    yield condition, row.with_passages(shown)
        shown = [replace(one, gold=False) for one in passages]
        for row in islice(self._unanswered(own, passages, neighbours), self._lacking("missing")):
            is_users = not row.answerable and row.turns[-1].response != REFUSAL
            refusal = row.turns[-1].response if is_users else self._mix.refusal
            yield "missing", row.unanswered_by(shown, refusal)

    def _unanswered(
        self, own: Sequence[Topic], passages: Sequence[Passage], neighbours: Sequence[Topic]
    ) -> Iterator[Example]:
        """The user's unanswerable rows, in turn with the nearest questions about other passages."""
        words = frozenset().union(*(word_set(str(one)) for one in passages))
        asked = set().union(
            *(one.questions for one in own), *map(self._asked_of.__getitem__, passages)
        )

        def lacking(topics: Sequence[Topic]) -> Iterator[Example]:
            rows = [row for topic in topics for row in topic.rows if row.answerable]
            rows.sort(key=lambda row: (self._uses[row.id, "missing"], -_overlap(row, words)))
            for row in rows:
                gold = row.turns[-1].passages
                is_absent = all(self._distractors.lacks_answer(one, row, gold) for one in passages)
                if is_absent and wording(row) not in asked:
                    asked.add(wording(row))
                    yield row

        near = [topic for topic in neighbours if topic not in own]
        far = self._chance.sample(self._topics, min(len(self._topics), 2 * len(neighbours)))
        far = [topic for topic in far if not any(topic.originals == one.originals for one in own)]
        given = (row for topic in own for row in topic.rows if _stays_unanswered(row, passages))
        pairs = zip_longest(given, chain(lacking(near), lacking(far)))
        return (row for pair in pairs for row in pair if row)

    def _finished(self, condition: str, row: Example) -> Example:
        self._made[condition] += 1
        self._uses[row.id, condition] += 1
        use = self._uses[row.id, condition]
        name = f"{row.id}-{condition}" if use == 1 else f"{row.id}-{use}-{condition}"
        row = replace(row, id=name, retrieved=())
        return with_citations(row) if self._mix.citations and condition in _ANSWERED else row


def _is_sentence(response: str) -> bool:
    return is_long([response]) and response.endswith((".", "!")) and not is_yes_or_no(response)


def _fits(topic: Topic, others: Sequence[Topic], room: int) -> bool:
    """A context must not answer a question in two ways."""
    every = [topic, *others]
    if sum(len(one.passages) for one in every) > room:
        return False
    if sum(row.answerable for one in every for row in one.rows) > _MOST_ANSWERS:
        return False
    return all(
        topic.questions.isdisjoint(one.questions)
        and not (_has_old_answer(one, topic) or _has_old_answer(topic, one))
        for one in others
    )


def _has_old_answer(topic: Topic, swapped: Topic) -> bool:
    old = [answer for row in swapped.rows for answer in row.original_answers]
    return bool(old) and any(contains(str(one), old, "strict") for one in topic.passages)


def _overlap(row: Example, words: frozenset[str]) -> float:
    asked = word_set(row.turns[-1].question)
    return len(asked & words) / (len(asked) + 1)


def _stays_unanswered(row: Example, passages: Sequence[Passage]) -> bool:
    """With no answer known, only a passage that has less to do with the question is safe."""
    if row.answerable:
        return False
    overlaps = {one: _overlap(row, word_set(str(one))) for one in passages}
    return max(overlaps[one] for one in row.turns[-1].passages) == max(overlaps.values())
