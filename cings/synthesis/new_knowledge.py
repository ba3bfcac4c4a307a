"""Rows about entities that do not exist: their facts become sentences, and those a paragraph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cings.data.examples import Example, Passage
from cings.judge.client import Judge, Question
from cings.judge.forms import Form
from cings.scoring.answers import contains
from cings.synthesis.counterfactual import labelled
from cings.synthesis.outcome import Outcome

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
