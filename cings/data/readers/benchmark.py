"""What the readers of VLM benchmarks share.

Each turns its official files into rows shaped like its Hub copy, so one `read` serves both.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from cings.data.examples import IMAGE_TOKEN, Example
from cings.data.readers.reader import Reader
from cings.data.records.files import read_file, records_at
from cings.data.records.record import Record
from cings.errors import CingsError
from cings.extensions import OfEachBenchmark

IN_SHORT = "Answer the question using a single word or phrase."
BY_LETTER = "Answer with the option's letter from the given choices directly."

REPLIES = ("prediction", "response", "pred", "text")


@dataclass(frozen=True)
class BenchmarkReader(Reader):
    """`answer_files` are the patterns by which saved answers are found in a folder, in order."""

    task: ClassVar[str]
    max_new_tokens: ClassVar[int] = 128  # as in LLaVA's scripts
    hub_subset: ClassVar[str | None] = None
    hub_splits: ClassVar[tuple[str, ...]] = ("test",)
    answer_files: ClassVar[tuple[str, ...]] = ("answers*.jsonl",)

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return False

    @classmethod
    def records(cls, location: str, subset: str | None, split: str | None) -> Iterator[Record]:
        path = Path(location).expanduser()
        if path.exists() and (official := cls.official(path)) is not None:
            return iter(official)
        splits = [split] if split else cls.hub_splits
        return records_at(location, cls.columns, subset or cls.hub_subset, splits, bool(split))

    @classmethod
    def official(cls, path: Path) -> Iterable[Record] | None:
        """The rows, if this file or folder is in the benchmark's own layout."""
        return None

    @classmethod
    def saved_answers(cls, files: Sequence[Path]) -> Iterator[Record]:
        """Rows that hold a reply, and perhaps enough gold for `read`."""
        for file in files:
            yield from read_file(file, ("id", "question_id", "prediction", "text", *cls.columns))

    @classmethod
    def answer_id(cls, answer: Record, known: Collection[str]) -> str:
        """The id of the row that another program's answer is for, or nothing if it has none."""
        return answer.optional_text("question_id", "questionid", "id", "index").strip()

    @classmethod
    def reply(cls, answer: Record) -> str:
        """The model's reply in a saved row. It is never `answer`, which is usually the gold."""
        return answer.text(*(next(([name] for name in REPLIES if answer.has(name)), REPLIES)))

    def example(
        self, record: Record, id: str, question: str, answers: tuple[str, ...], /, **gold: Any
    ) -> Example:
        if self.need_answers and not answers:
            raise record.error("the row has no gold answer. `predict` answers such rows")
        example = Example.from_question(question, (), answers, id=id, origin=record.origin)
        return replace(example, image=self.image_of(record), task=self.task, gold=gold)


def find_file(path: Path, *patterns: str) -> Path | None:
    """The first match in a folder, or beside a file."""
    folder = path if path.is_dir() else path.parent
    return next((file for pattern in patterns for file in sorted(folder.glob(pattern))), None)


def require_file(path: Path, name: str) -> Path:
    if found := find_file(path, name, f"data/{name}", f"../{name}"):
        return found
    raise CingsError(f"{path} needs {name} {'in' if path.is_dir() else 'beside'} it.")


def by_id(records: Iterable[Record], column: str) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for record in records:
        if (first := found.setdefault(record.text(column).strip(), record)) is not record:
            raise record.error(f"its {column} is taken by {first.origin}")
    return found


def joined(record: Record, column: str, others: Mapping[str, Record], file: object) -> Record:
    if (key := record.text(column).strip()) not in others:
        raise record.error(f"{file} has nothing for the {column} {key!r}")
    return others[key]


BENCHMARK_READERS = OfEachBenchmark[type[BenchmarkReader]]("READER")


def yes_or_no(record: Record, *names: str) -> tuple[str, ...]:
    label = record.optional_text(*names).strip().lower()
    if label not in ("yes", "no", ""):
        raise record.error(f"the gold answer should be yes or no, not {label!r}")
    return (label,) if label else ()


def bare_question(text: str) -> str:
    """Without the instruction that either LLaVA or MME adds."""
    bare = " ".join(text.replace(IMAGE_TOKEN, " ").split())
    return bare.removesuffix(IN_SHORT).removesuffix("Please answer yes or no.").strip()


def lettered(question: str, options: Mapping[str, str]) -> str:
    return "\n".join([question, *(f"{key}. {text}" for key, text in options.items()), BY_LETTER])
