"""NQ-Conflict: a file of edited rows, and beside it the originals in the same order."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cings.data.examples import Dropped, Example
from cings.data.fields import passages_in
from cings.data.readers.reader import Reader
from cings.data.records.files import read_file
from cings.data.records.record import Record

logger = logging.getLogger("cings")


class NqConflictReader(Reader):
    columns = ("question", "context", "answer")

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return record.has("ic_examples", "ico_examples")

    def read(self, record: Record) -> Iterator[Example | Dropped]:
        for column in self.columns:
            record.require(column)
        question, answers = record.text("question"), record.texts("answer")
        example = Example.from_question(
            question, passages_in(record, "context"), answers, id=record.id, origin=record.origin
        )
        if self._originals is None:
            yield example
            return
        asked, original = self._originals.get(record.number, ("", ()))
        if asked.split() != question.split():
            raise record.error(
                f"row {record.number} of {self._originals_file} does not ask the same question, "
                "and the two files are paired by position"
            )
        if original:
            yield replace(example, original_answers=original)
        else:
            yield Dropped(record.origin, "the original has no answer")

    @property
    def _originals_file(self) -> Path:
        edited = Path(self.path).expanduser()
        return edited.with_name(edited.name.replace("conflict", "orig"))

    @cached_property
    def _originals(self) -> dict[int, tuple[str, tuple[str, ...]]] | None:
        path = self._originals_file
        if path.name == Path(self.path).name or not path.is_file():
            logger.warning(
                "%s has no file of originals beside it, named with `orig` for `conflict`. So "
                "there is no memorisation ratio, and rows with no original answer stay in.",
                self.path,
            )
            return None
        rows = read_file(path, self.columns)
        return {row.number: (row.text("question"), row.texts("answer")) for row in rows}
