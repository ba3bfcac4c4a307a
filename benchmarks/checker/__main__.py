"""The checker's agreement with labels, and its speed.

python -m benchmarks.checker FILE [--checker NAME] [--rows N] [--task QA] [--irrelevant 20]

FILE is RAGTruth's, or has rows as `configs/checker.yaml` takes them. `--irrelevant` hides each
row's passages among so many of other rows, and `--plain` leaves DeBERTa's attention as it is.
"""

import json
import random
import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from jsonargparse import auto_cli
from numpy.typing import NDArray
from sklearn.metrics import f1_score, roc_auc_score

import cings
from benchmarks.measure import print_header, print_row
from cings.checker.labelled import LabelledAnswer
from cings.data.records.files import read_file
from cings.scoring.options import DEFAULT_CHECKER
from cings_cli.process import prepare_process

_RESAMPLES = 2000


def measure(
    file: Path,
    checker: str = DEFAULT_CHECKER,
    rows: int | None = None,
    task: str = "QA",
    irrelevant: int = 0,
    plain: bool = False,
    keep: Path | None = None,
) -> None:
    """`keep` is a file for each row's label and support."""
    everything, chance = list(_labelled(file, task)), random.Random(0)
    chosen = chance.sample(everything, rows) if rows else everything
    chosen = [_hidden(row, everything, irrelevant, chance) for row in chosen]
    with patch("cings.checker.classifier.speed_up_attention") if plain else nullcontext():
        model = cings.Checker(checker)
    start = time.perf_counter()
    found = [model.check(row.answer, row.passages, row.question) for row in chosen]
    seconds = time.perf_counter() - start

    # An answer that was not checked counts as flagged, since it was not passed.
    supports = np.array([one.support or 0 for one in found])
    flawed, flagged = np.array([not row.supported for row in chosen]), supports < 0.5
    if keep:
        keep.write_text(json.dumps([flawed.tolist(), supports.tolist()]), "utf-8")
    figures = {
        "flawed": flawed.mean(),
        "flagged": flagged.mean(),
        "true ones passed": 1 - flagged[~flawed].mean(),
        "flawed ones caught": flagged[flawed].mean(),
        "AUROC": roc_auc_score(flawed, -supports),
        "F1": f1_score(flawed, flagged),
    }
    print_header("rows", "unchecked", *figures, "95%", "answers a second")
    print_row(
        len(chosen),
        sum(bool(one.unchecked) for one in found),
        *(f"{100 * share:.1f}" for share in figures.values()),
        _interval(flawed, flagged, [row.topic.hex() for row in chosen]),
        f"{len(chosen) / seconds:.2f}",
    )


def _labelled(path: Path, task: str) -> Iterator[LabelledAnswer]:
    for record in read_file(path, ()):
        fields = record.fields
        if "source_info" not in fields:
            yield LabelledAnswer.from_record(record)
        # The even sources of Data2txt were trained on.
        elif fields["task_type"] == task and (task != "Data2txt" or int(fields["source_id"]) % 2):
            source, question = fields["source_info"], ""
            passages = [source if isinstance(source, str) else json.dumps(source)]
            if task == "QA":
                question, passages = (
                    source["question"],
                    re.split(r"passage \d+:", source["passages"]),
                )
            context = tuple(filter(None, map(str.strip, passages)))
            yield LabelledAnswer(question, context, fields["response"], not fields["labels"], None)


def _hidden(
    row: LabelledAnswer, others: list[LabelledAnswer], count: int, chance: random.Random
) -> LabelledAnswer:
    pool = sorted({one.passages[0] for one in others} - set(row.passages)) if count else []
    added, place = chance.sample(pool, count), chance.randint(0, count)
    return replace(row, passages=(*added[:place], *row.passages, *added[place:]))


def _interval(flawed: NDArray[np.bool_], flagged: NDArray[np.bool_], topics: list[str]) -> str:
    """Of F1, with the answers to the same passages resampled together."""
    groups = np.unique(topics, return_inverse=True)[1]
    hits, both = (np.bincount(groups, one) for one in (flawed & flagged, flawed + 1 * flagged))
    draws = np.random.default_rng(0).integers(len(hits), size=(_RESAMPLES, len(hits)))
    low, high = np.percentile(200 * hits[draws].sum(1) / both[draws].sum(1), [2.5, 97.5])
    return f"[{low:.1f}, {high:.1f}]"


if __name__ == "__main__":
    prepare_process()
    auto_cli(measure)
