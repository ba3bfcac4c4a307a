"""Builds or opens an index, and adds each question's best passages to its row."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from cings.data.examples import Example
from cings.data.native_rows import native_row
from cings.data.selection import Selection
from cings.errors import CingsError
from cings.retrieval.corpus import Corpus
from cings.retrieval.index import EmbedderSettings, Hit, Index, Ranker
from cings.runtime.progress import with_progress
from cings.runtime.storage import write_json_lines
from cings.scoring.matching import are_mostly_long, normalise

if TYPE_CHECKING:
    from cings.models.reranker import Reranker

logger = logging.getLogger("cings")

_CUTOFFS = (1, 5, 20, 100)
_RERANKED = 20  # at least, for each question


def _have_answer(hits: Sequence[Hit], example: Example) -> Iterator[bool]:
    """As whole words, and in the text alone, since a title often just repeats the question."""
    answers = set(filter(str.strip, map(_between_spaces, example.answers)))
    texts = (_between_spaces(hit.document.text) for hit in hits)
    return (any(answer in text for answer in answers) for text in texts)


@lru_cache(2**13)  # A passage is found for many questions.
def _between_spaces(text: str) -> str:
    return f" {normalise(text)} "


def _are_gold(hits: Sequence[Hit], example: Example) -> Iterator[bool]:
    gold = {_words(one.text) for one in example.turns[-1].passages}
    return (_words(hit.document.text) in gold for hit in hits)


def _first_rank(flags: Iterable[bool]) -> float:
    return next((rank for rank, flag in enumerate(flags, start=1) if flag), math.inf)


@lru_cache(2**13)
def _words(text: str) -> str:
    return " ".join(text.split())


def recall(
    examples: Sequence[Example], hits: Sequence[Sequence[Hit]], top_k: int
) -> dict[str, float]:
    """Percentages, each over the rows that have what it looks for."""
    rows = list(zip(examples, hits, strict=True))
    answered = [(row, best) for row, best in rows if row.answers]
    if are_mostly_long([row.answers for row, _ in answered]):
        logger.warning(
            "recall@k does not apply, and is left out: most answers are sentences, which a "
            "passage may support without containing them."
        )
        answered = []
    found = {
        "recall": [_first_rank(_have_answer(best, row)) for row, best in answered],
        "gold_recall": [_first_rank(_are_gold(best, row)) for row, best in rows if row.has_context],
    }
    cutoffs = [*(k for k in _CUTOFFS if k < top_k), top_k]
    return {
        f"{name}@{k}": 100 * sum(rank <= k for rank in ranks) / len(ranks)
        for name, ranks in found.items()
        if ranks
        for k in cutoffs
    }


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
    for rows, row_counts in datasets:
        row_counts.keep_all(rows)
        row_counts.report()
    return {target: rows for target, (rows, _) in zip(targets, datasets, strict=True)}


def retrieve(
    index: Index,
    ranker: Ranker,
    datasets: Mapping[Path, Sequence[Example]],
    top_k: int,
    reranker: "Reranker | None" = None,
) -> dict[str, dict[str, float]]:
    """Writes each file, and returns its recall."""
    # One search serves all the datasets, since it reads the whole index.
    questions = [row.turns[-1].question for rows in datasets.values() for row in rows]
    depth = max(top_k, _RERANKED) if reranker else top_k
    searched = index.search(ranker, questions, depth) if questions else []
    if unmatched := sum(not one for one in searched):
        logger.warning("No passage matches %d of the questions, so they have none.", unmatched)
    if reranker:
        pairs = with_progress(zip(questions, searched, strict=True), "Reranking", len(questions))
        searched = [_reranked(reranker, *pair)[:top_k] for pair in pairs]
    hits = iter(searched)
    scores = {}
    for path, rows in datasets.items():
        found = list(islice(hits, len(rows)))
        write_json_lines(path, map(_row, rows, found))
        scores[str(path)] = {"rows": len(rows), **recall(rows, found, top_k)}
    logger.info("%s holds %s passages.", index.folder, f"{sum(index.shard_sizes):,}")
    return scores


def _reranked(reranker: "Reranker", question: str, hits: Sequence[Hit]) -> list[Hit]:
    scores = reranker.scores(question, [str(hit.document.passage) for hit in hits]).tolist()
    rescored = (hit._replace(score=score) for hit, score in zip(hits, scores, strict=True))
    return sorted(rescored, key=lambda hit: -hit.score)


def _row(example: Example, hits: Sequence[Hit]) -> dict[str, object]:
    passages = [
        {**hit.document._asdict(), "score": hit.score, "hasanswer": has_answer}
        for hit, has_answer in zip(hits, _have_answer(hits, example), strict=True)
    ]
    # With its gold in a column of its own, a row can be read with either kind of context.
    return native_row(example.with_passages(example.turns[-1].passages)) | {"ctxs": passages}
