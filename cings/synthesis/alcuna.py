"""ALCUNA: artificial organisms as lists of properties, and questions about them."""

import logging
from collections.abc import Iterator
from pathlib import Path

from cings.data.examples import Example
from cings.data.records.files import read_file, read_object
from cings.data.records.record import Record
from cings.synthesis.new_knowledge import Entity, EntityQuestion, Fact

logger = logging.getLogger("cings")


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
