"""AMBER: queries, their annotations, and the words that count as naming an object."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from cings.data.examples import Example
from cings.data.instructions import IN_SHORT
from cings.data.readers.vlm_benchmarks.reader import (
    BenchmarkReader,
    by_id,
    find_file,
    joined,
    require_file,
    yes_or_no,
)
from cings.data.records.files import read_file, read_lines, read_object
from cings.data.records.record import Record
from cings.errors import CingsError

_KINDS = {"hallucination": "existence", "attribute": "attribute", "relation": "relation"}


class AmberReader(BenchmarkReader):
    task = "amber"
    max_new_tokens = 1024
    columns = ("id", "image", "query", "type", "truth", "hallu")
    answer_files = ("responses/*.json", "amber*.json", "*.json")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record]:
        labels = require_file(path, "annotations.json")
        is_queries = path.is_file() and path.name.startswith("query")
        queries = (
            path if is_queries else find_file(labels, "query_all.json", "query/query_all.json")
        )
        if not queries:
            raise CingsError(f"{labels} needs query_all.json beside it.")
        annotations = by_id(read_file(labels, cls.columns), "id")
        for query in read_file(queries, cls.columns):
            yield query.with_fields(**joined(query, "id", annotations, labels).fields)

    def read(self, record: Record) -> Iterator[Example]:
        question, kind = record.filled_text("query"), record.text("type").strip().lower()
        if kind != "generative":
            group = next((name for part, name in _KINDS.items() if part in kind), kind)
            answers = yes_or_no(record, "truth")
            yield self.example(record, record.id, f"{question}\n{IN_SHORT}", answers, kind=group)
            return
        present, tempting = (
            [[name, *self._related.get(name, ())] for name in map(str, record.items(column)[1])]
            for column in ("truth", "hallu")
        )
        objects = {"present": present, "tempting": tempting}
        yield self.example(
            record, record.id, question, record.texts("truth"), kind=kind, **objects, **self._words
        )

    @cached_property
    def _related(self) -> dict[str, tuple[str, ...]]:
        file = require_file(Path(self.path).expanduser(), "relation.json")
        lists = read_object(file).items()
        return {
            name: Record({"words": words}, f"{file}, {name}").texts("words")
            for name, words in lists
        }

    @cached_property
    def _words(self) -> dict[str, list[str]]:
        safe = read_lines(require_file(Path(self.path).expanduser(), "safe_words.txt"))
        vocabulary = sorted({*self._related, *chain(*self._related.values())})
        return {"vocabulary": vocabulary, "safe_words": [word.strip() for _, word in safe]}
