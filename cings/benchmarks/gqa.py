"""GQA's balanced test-dev questions. On the Hub, the images are a dataset of their own."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import (
    IN_SHORT,
    BenchmarkReader,
    bare_question,
    find_file,
)
from cings.data.records.files import is_dataset, read_file, read_object, records_at
from cings.data.records.record import Record
from cings.scoring.matching import exact_match
from cings.scoring.rules import Counts, Figures, Rules, Totals
from cings.scoring.scores import Measure

_HUB_IMAGES = "testdev_balanced_images"


class GqaReader(BenchmarkReader):
    task = "gqa"
    columns = ("question_id", "id", "imageid", "image", "question", "text", "answer")
    hub_subset = "testdev_balanced_instructions"
    hub_splits = ("testdev",)
    answer_files = ("answers*.jsonl", "*predictions*.json")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record] | None:
        names = ("testdev_balanced_questions.json", "*questions*.json*")
        file = find_file(path, *names) if path.is_dir() else path
        first = next(read_file(file, cls.columns), None) if file else None
        if not file or not first or first.has(*cls.columns):
            return read_file(file, cls.columns) if file else None
        return (
            Record(row, f"{file}, {id}").with_fields(id=id) for id, row in read_object(file).items()
        )

    def read(self, record: Record) -> Iterator[Example]:
        if image := record.optional_text("imageid").strip():
            record = record.with_fields(image=self._hub_images.get(image, f"{image}.jpg"))
        id = record.optional_text("question_id").strip() or record.id
        question = f"{bare_question(record.filled_text('question', 'text'))}\n{IN_SHORT}"
        answers = tuple(answer.lower() for answer in record.texts("answer"))
        yield self.example(record, id, question, answers, image=image)

    @cached_property
    def _hub_images(self) -> dict[str, object]:
        path = Path(self.path).expanduser()
        is_hub_copy = is_dataset(self.path) and (not path.exists() or self.official(path) is None)
        if not (self.embedded and is_hub_copy):
            return {}
        rows = records_at(self.path, (), _HUB_IMAGES, self.hub_splits)
        return {row.text("id").strip(): row.fields.get("image") for row in rows}


class Gqa(Rules):
    measures = (Measure("accuracy", "accuracy"),)

    def is_right(self, row: Prediction) -> bool:
        return row.prediction.strip().rstrip(".").lower() == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        is_right = self.is_right(row)
        is_misread = not is_right and exact_match(row.prediction, row.answers)
        return {"rows": 1, "right": is_right, "unclear": bool(is_misread or row.is_empty)}

    def figures(self, totals: Totals) -> Figures:
        return {"accuracy": totals.percent("right", "rows"), "unclear_rows": totals["unclear"]}


READER, RULES = GqaReader, Gqa()
