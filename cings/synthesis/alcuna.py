"""Rows about ALCUNA's artificial organisms: their facts become sentences, and those a paragraph."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cings.data.examples import Example, Passage
from cings.data.records.files import read_file, read_object
from cings.data.records.record import Record
from cings.judge.client import Form, Judge, Question
from cings.scoring.matching import contains
from cings.synthesis.counterfactual import labelled
from cings.synthesis.outcome import Outcome

logger = logging.getLogger("cings")

_PARAGRAPH = """\
Turn the sentences above into one flowing paragraph, in the style of an encyclopaedia. Keep \
every fact, with its names and numbers exactly as they are, and add none. Reply with \
"Paragraph:" and then the paragraph."""


class Fact(NamedTuple):
    subject: str
    relation: str
    values: tuple[str, ...]

    @property
    def sentence(self) -> str:
        return f"For {self.subject}, {self.relation}: {', '.join(self.values)}."


@dataclass(frozen=True)
class EntityQuestion:
    """`needs` are the facts from which it can be answered. None means that no fact answers it."""

    example: Example
    form: str
    needs: tuple[Fact, ...] | None


@dataclass(frozen=True)
class Entity:
    name: str
    facts: tuple[Fact, ...]
    questions: tuple[EntityQuestion, ...]


def new_knowledge(entities: Sequence[Entity], writer: Judge, max_facts: int) -> Outcome:
    """A question is kept only if the paragraph still holds what it asks about."""
    told = [_told(entity, max_facts) for entity in entities]
    paragraphs = writer.ask(list(map(_ask_paragraph, entities, told)))
    outcome = Outcome()
    for entity, facts, paragraph in zip(entities, told, paragraphs, strict=True):
        for question in entity.questions:
            outcome.add(question.form, question.example, _row(question, entity, facts, paragraph))
    return outcome


def _told(entity: Entity, max_facts: int) -> list[Fact]:
    """What questions need comes first, since that may lead on to other entities."""
    needed = (fact for question in entity.questions for fact in question.needs or ())
    return list(dict.fromkeys([*needed, *entity.facts]))[:max_facts]


def _ask_paragraph(entity: Entity, facts: Sequence[Fact]) -> Question[str]:
    def parse(reply: str) -> str | None:
        paragraph = labelled("paragraph", reply)
        return paragraph if paragraph and contains(paragraph, [entity.name]) else None

    material = {"subject": entity.name, "sentences": [fact.sentence for fact in facts]}
    return Question(material, _PARAGRAPH, parse, must_end=True, form=Form.labelled("Paragraph"))


def _row(
    question: EntityQuestion, entity: Entity, facts: Sequence[Fact], paragraph: str | None
) -> Example | str:
    if question.needs is None:
        return "it asks about a property that the entity lacks"
    if not set(question.needs) <= set(facts):
        return "its facts are beyond --max_facts"
    if not paragraph:
        return "the model wrote no usable paragraph"
    example = question.example
    if question.form == "fill-in-blank":  # The first answer is trained on, so it must be there.
        answers = tuple(answer for answer in example.answers if contains(paragraph, [answer]))
        is_told = all(contains(paragraph, fact.values) for fact in question.needs)
    else:
        answers = example.answers
        is_told = all(contains(paragraph, [one]) for fact in question.needs for one in fact.values)
    if not (answers and is_told):
        return "the paragraph lost a fact that it needs"
    reply = (Passage(paragraph, entity.name), answers[0])
    return replace(example, answers=answers).with_last_turn(reply=reply)


def read_alcuna(path: Path) -> Iterator[Entity]:
    """`path` is meta_data.jsonl, or the folder that holds it and id2question.json."""
    listing = path / "meta_data.jsonl" if path.is_dir() else path
    file = listing.with_name("id2question.json")
    questions = read_object(file)
    for record in read_file(listing, ("artificial_entity",)):
        for entity in record.records("artificial_entity"):
            name, id = entity.filled_text("name"), entity.text("id").strip()
            if id not in questions:
                logger.warning("%s: %s has no questions for the id %s.", entity.origin, file, id)
                continue
            asked = Record({"questions": questions[id]}, f"{file}, {id}").records("questions")
            rank = [Fact(name, "rank", entity.texts("rank"))] if entity.texts("rank") else []
            yield Entity(
                name,
                (*rank, *(_fact(name, one) for one in entity.records("property"))),
                tuple(_question(name, f"{id}-{n}", one) for n, one in enumerate(asked, start=1)),
            )


def _fact(subject: str, property: Record) -> Fact:
    return Fact(subject, property.filled_text("name"), property.texts("values"))


def _question(subject: str, id: str, record: Record) -> EntityQuestion:
    if not (answers := record.texts("answers")):
        raise record.error("the question has no 'answers'")
    example = Example.from_question(
        record.text("question"), (), answers, id=id, origin=record.origin
    )
    meta = Record(record.mapping("meta_data"), record.origin)
    needs = None if meta.optional_text("difference") == "dropout" else tuple(_needs(subject, meta))
    return EntityQuestion(example, record.optional_text("form") or "other", needs)


def _needs(subject: str, meta: Record) -> Iterator[Fact]:
    if hops := meta.items("hop_triplets")[1]:
        for hop in hops:
            if not (isinstance(hop, list) and len(hop) == 3):
                raise meta.error("each of 'hop_triplets' should be a subject, relation and object")
            yield Fact(str(hop[0]), str(hop[1]), (str(hop[2]),))
    elif meta.items("related_property")[1]:
        yield _fact(subject, meta.records("related_property")[-1])  # of a variation, the new one
