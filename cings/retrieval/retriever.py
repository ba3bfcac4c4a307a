"""Builds or opens an index, and adds each question's best passages to its row."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from filelock import FileLock

from cings.data.examples import Example
from cings.data.native_rows import native_row
from cings.data.selection import Selection
from cings.errors import CingsError
from cings.retrieval.corpus import Corpus
from cings.retrieval.index import EmbedderSettings, Hit, Index, Ranker
from cings.retrieval.recall import has_answer, recall
from cings.runtime.storage import write_json_lines

logger = logging.getLogger("cings")


@dataclass(frozen=True)
class IndexRequest:
    """The index in `folder`, which is built from `corpus` if it is not there."""

    folder: Path
    corpus: Corpus | None
    shard_size: int

    def settings(self, **chosen: str | None) -> EmbedderSettings:
        """An index remembers its encoder, so that questions are encoded as its passages were."""
        index = Index.open(self.folder)
        if not (index or self.corpus):
            raise CingsError(f"There is no index {self.folder}. Name its passages with --corpus.")
        changes = {name: value for name, value in chosen.items() if value is not None}
        return replace(index.settings if index else EmbedderSettings(), **changes)

    def built(self, settings: EmbedderSettings, ranker: Ranker) -> Index:
        settings = replace(settings, encoder=ranker.encoder)
        folder, stamp = self.folder.resolve(), self.corpus.stamp if self.corpus else ""
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            index = Index.open(self.folder) or Index.create(
                folder,
                self.corpus or (),
                self.shard_size,
                settings,
                corpus=stamp,
                weights=ranker.weights,
            )
        index = index.for_use_with(settings, stamp or index.corpus, ranker.weights)
        ranker.build(index)
        return index


def questions_by_file(
    selection: Selection, out: Path | None, overwrite: bool
) -> dict[Path, list[Example]]:
    """The rows to retrieve for, by the file that they go to. A benchmark has a file of its own."""
    benchmarks = selection.benchmarks
    targets = list(map(benchmarks.retrieved_file, benchmarks.names)) if benchmarks else []
    targets += [out] if out else []
    for target in targets:
        if target.suffix != ".jsonl":
            raise CingsError(f"--out is written as JSON Lines, so {target} must end in .jsonl.")
        if target.is_dir() or (target.exists() and not overwrite):
            raise CingsError(f"{target} already exists. Replace it with --overwrite.")
    datasets = selection.read(need_answers=False)[0].values()
    for rows, census in datasets:
        census.keep_all(rows)
        census.report()
    return {target: rows for target, (rows, _) in zip(targets, datasets, strict=True)}


def retrieve(
    index: Index, ranker: Ranker, datasets: Mapping[Path, Sequence[Example]], top_k: int
) -> dict[str, dict[str, float]]:
    """Writes each file, and returns its recall."""
    # One search serves all the datasets, since it reads the whole index.
    questions = [row.turns[-1].question for rows in datasets.values() for row in rows]
    hits = iter(index.search(ranker, questions, top_k) if questions else ())
    scores = {}
    for path, rows in datasets.items():
        found = list(islice(hits, len(rows)))
        write_json_lines(path, map(_row, rows, found))
        scores[str(path)] = {"rows": len(rows), **recall(rows, found, top_k)}
    logger.info("%s holds %s passages.", index.folder, f"{sum(index.shard_sizes):,}")
    return scores


def _row(example: Example, hits: Sequence[Hit]) -> dict[str, object]:
    passages = [
        {**hit.document._asdict(), "score": hit.score, "hasanswer": has_answer(hit, example)}
        for hit in hits
    ]
    # With its gold in a column of its own, a row can be read with either kind of context.
    return native_row(example.with_passages(example.turns[-1].passages)) | {"ctxs": passages}
