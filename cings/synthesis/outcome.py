"""What a generator makes of its rows, what that shares with test rows, and how it is stored."""

import logging
import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cings.data.examples import Example
from cings.data.native_rows import native_row, write_row_files
from cings.errors import CingsError
from cings.judge.client import Judge
from cings.runtime.storage import write_json
from cings.scoring.matching import plain_words
from cings.synthesis.distractors import stretches

logger = logging.getLogger("cings")

_FORMAT_VERSION = 1


@dataclass
class Outcome:
    """Each row that was tried is either `made`, beside the row it came from, or `lost`."""

    made: list[Example] = field(default_factory=list)
    sources: list[Example] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    tried: Counter[str] = field(default_factory=Counter)
    passed: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)

    def add(self, kind: str, source: Example, result: Example | str) -> None:
        """`result` is the new row, or the reason why there is none."""
        self.tried[kind] += 1
        if isinstance(result, str):
            self.lost[result] += 1
        else:
            self.passed[kind] += 1
            self.made.append(result)
            self.sources.append(source)
            self.kinds.append(kind)

    def shuffled(self, chance: random.Random) -> "Outcome":
        """So that the first rows of a file, which --data.limit takes, are of all kinds."""
        order = chance.sample(range(len(self.made)), len(self.made))
        return replace(
            self,
            made=[self.made[n] for n in order],
            sources=[self.sources[n] for n in order],
            kinds=[self.kinds[n] for n in order],
        )

    def report(self) -> dict[str, Any]:
        def rate(passed: int, tried: int) -> dict[str, Any]:
            return {"tried": tried, "passed": passed, "pass_rate": 100 * passed / max(tried, 1)}

        return {
            **rate(len(self.made), self.tried.total()),
            "by_kind": {kind: rate(self.passed[kind], count) for kind, count in self.tried.items()},
            "lost": dict(self.lost.most_common()),
        }


@dataclass(frozen=True)
class DerivedFiles:
    """`writer` is the model that writes the rows, if any. `models` names one for a kind of row."""

    kind: str
    folder: Path
    writer: Judge | None
    keeps_originals: bool
    overwrite: bool
    models: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.folder.is_file():
            raise CingsError(f"--out is a folder, and {self.folder} is a file.")

    def report(self, outcome: Outcome) -> dict[str, Any]:
        if not self.writer:
            return outcome.report()
        usage = {"model": self.writer.options.model, **self.writer.take_usage()}
        return outcome.report() | {"generator": usage, "tokens": dict(self.writer.tokens)}

    def write(self, outcome: Outcome, report: dict[str, Any]) -> None:
        if not outcome.made:
            raise CingsError("No row passed, so nothing was written.")
        rows, originals = self.folder / f"{self.kind}.jsonl", self.folder / "original.jsonl"
        marked = zip(outcome.made, map(self._mark, outcome.kinds), strict=True)
        files = {rows.name: [native_row(row) | mark | row.metadata for row, mark in marked]}
        if self.keeps_originals:
            files[originals.name] = list(map(native_row, outcome.sources))
        write_row_files(self.folder, files, self.overwrite, re.escape(originals.name))
        content = {"format_version": _FORMAT_VERSION, **report}
        write_json(self.folder / f"{self.kind}-report.json", content)
        logger.info("%s rows are in %s.", f"{len(outcome.made):,}", rows)

    def _mark(self, kind: str) -> dict[str, Any]:
        model = self.writer.options.model if self.writer else self.models.get(kind)
        return {"model_made": bool(model), "made_by": model or self.kind}


def overlap(training: Sequence[Example], test: Sequence[Example], name: str) -> dict[str, int]:
    """Counts test rows, and warns of any. Distractors do not count, since they teach no answer."""
    asked = set(map(_question, training))
    texts = {passage for row in training for passage in row.gold_passages}
    tested = {passage: stretches(passage) for row in test for passage in row.gold_passages}
    wanted = set().union(*tested.values())
    shared = {one for passage in texts for one in stretches(passage) if one in wanted}
    seen = {passage for passage, own in tested.items() if 2 * len(own & shared) >= len(own)}
    counts = {
        "rows": len(test),
        "same_question": sum(_question(row) in asked for row in test),
        "same_passage": sum(not seen.isdisjoint(row.gold_passages) for row in test),
    }
    if counts["same_question"] or counts["same_passage"]:
        logger.warning(
            "%s overlaps the training rows: of its %d rows, %d have the same question, and %d the "
            "same gold passage, or half of it. Scores on it will be too high. `split` "
            "keeps documents apart, but not copies of one.",
            name,
            *counts.values(),
        )
    return counts


def _question(example: Example) -> str:
    return " ".join(plain_words(example.turns[-1].question))
