"""CORG: answer groups of passages that do not contradict each other, and merge the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain
from typing import TypeVar

from cings.batches.prompts import Prompt
from cings.data.examples import Passage
from cings.data.predictions import Prediction
from cings.decoding.generator import Decoder, Generator
from cings.scoring.matching import normalise

_Key = TypeVar("_Key")

_SUBJECT_QUESTION = "What is the full name of the subject of this passage?"
_SUBJECT_TOKENS = 16
_PLURAL = "{} There are several by that name. Name each, and give its answer."


class Relation(Enum):
    DUPLICATED = auto()  # one entity, one answer
    COUNTERFACTUAL = auto()  # two answers, and nothing to show that they are of two entities
    AMBIGUOUS = auto()  # one answer, but only one passage says which entity it means
    DISTRACTING = auto()  # two entities


@dataclass(frozen=True)
class Claim:
    """What one passage says: the words that tell its entity from namesakes, and its answer."""

    descriptor: frozenset[str]
    answer: str

    @classmethod
    def of(cls, question: str, subject: str, answer: str) -> "Claim":
        """The question holds the shared name, so the subject's other words describe it."""
        asked = normalise(question.replace("'s", "")).split()
        return cls(frozenset(normalise(subject).split()).difference(asked), normalise(answer))

    def agrees_with(self, other: "Claim") -> bool:
        shorter, longer = sorted((self.answer, other.answer), key=len)
        return f" {shorter} " in f" {longer} "


def relate(first: Claim, second: Claim) -> Relation:
    is_same = first.descriptor == second.descriptor
    if first.descriptor and second.descriptor and not is_same:
        return Relation.DISTRACTING
    if not first.agrees_with(second):
        return Relation.COUNTERFACTUAL
    return Relation.DUPLICATED if is_same else Relation.AMBIGUOUS


def organise(claims: Sequence[Claim]) -> list[list[int]]:
    """Groups of passage numbers. No group holds a contradiction, and no claim is made twice."""
    groups: list[list[int]] = []
    for number in _reranked(claims):
        for group in groups:
            if all(relate(claims[number], claims[n]) is Relation.DISTRACTING for n in group):
                group.append(number)
                break
        else:
            groups.append([number])
    return groups


def _reranked(claims: Sequence[Claim]) -> list[int]:
    """Of passages that agree, the first stays, unless a later one describes its entity."""
    redundant = (Relation.DUPLICATED, Relation.AMBIGUOUS)
    kept: list[int] = []
    for number in sorted(range(len(claims)), key=lambda n: not claims[n].descriptor):
        if not any(relate(claims[number], claims[n]) in redundant for n in kept):
            kept.append(number)
    return sorted(kept)


@dataclass(frozen=True)
class Corg(Decoder):
    """A row with one passage or none is answered greedily."""

    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]:
        several = {n: prompt for n, prompt in enumerate(prompts) if len(_passages(prompt)) > 1}
        others = {n: prompt for n, prompt in enumerate(prompts) if n not in several}
        answers = _answers(generator, others) | _organised(generator, several)
        return [answers[n] for n in range(len(prompts))]


def _organised(generator: Generator, rows: Mapping[int, Prompt]) -> dict[int, Prediction]:
    def ask(row: int, numbers: Sequence[int], **changes: str) -> Prompt:
        prompt = rows[row]
        example = prompt.example.with_passages(_passages(prompt)[n] for n in numbers)
        return generator.prompt(example.with_last_turn(**changes), prompt.image)

    passages = {(row, n): one for row in rows for n, one in enumerate(_passages(rows[row]))}
    singly = {(row, n): ask(row, [n]) for row, n in passages}
    alone = _answers(generator, singly)
    untitled = {
        (row, n): ask(row, [n], instruction=_SUBJECT_QUESTION, cue="")
        for (row, n), passage in passages.items()
        if not passage.title.strip()
    }
    briefly = replace(generator, max_new_tokens=min(_SUBJECT_TOKENS, generator.max_new_tokens))
    subjects = {key: named.prediction for key, named in _answers(briefly, untitled).items()}

    claims: dict[int, list[Claim]] = {row: [] for row in rows}
    for key, passage in passages.items():
        subject = subjects.get(key, passage.title)
        claims[key[0]].append(Claim.of(alone[key].question, subject, alone[key].prediction))
    groups = {row: organise(claims[row]) for row in rows}

    # A group of one has been answered already.
    plural = {row: _PLURAL.format(rows[row].example.turns[-1].instruction.strip()) for row in rows}
    shared = {
        (row, group[0]): ask(row, group, instruction=plural[row])
        for row in rows
        for group in groups[row]
        if len(group) > 1
    }
    answers = alone | _answers(generator, shared)
    merged = {}
    for row, prompt in rows.items():
        each = (generator.passages_seen(singly[row, n]) for n in range(len(_passages(prompt))))
        parts = [answers[row, group[0]] for group in groups[row]]
        merged[row] = _merged(prompt, groups[row], parts).with_context(list(chain(*each)))
    return merged


def _merged(prompt: Prompt, groups: list[list[int]], answers: Sequence[Prediction]) -> Prediction:
    return Prediction.of(
        prompt.example,
        "\n".join(dict.fromkeys(answer.prediction for answer in answers if answer.prediction)),
        context_cut=any(answer.context_cut for answer in answers),
        unfinished=any(answer.unfinished for answer in answers),
        groups=[[number + 1 for number in group] for group in groups],
    )


def _answers(generator: Generator, prompts: Mapping[_Key, Prompt]) -> dict[_Key, Prediction]:
    return dict(zip(prompts, generator.greedy(list(prompts.values())), strict=True))


def _passages(prompt: Prompt) -> tuple[Passage, ...]:
    return prompt.example.turns[-1].passages
