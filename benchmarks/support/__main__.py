"""Fits the support checker's weights, or measures its agreement with people.

python -m benchmarks.support fit RAGTRUTH_TRAIN EXPERTQA
python -m benchmarks.support test RAGTRUTH_TEST TASK [ROWS]
"""

import math
import random
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score
from sklearn.model_selection import GroupKFold

from benchmarks.measure import print_header, print_row
from benchmarks.support.labelled import Labelled, brief, expertqa, ragtruth
from cings.models.repository import Repository
from cings.runtime.storage import default_cache_folder
from cings.scoring.options import ScoringOptions
from cings.scoring.support.checker import THRESHOLD
from cings.scoring.support.entailment import EntailmentModel
from cings.scoring.support.local import ClaimFeatures, LocalBackend
from cings_cli.process import prepare_process

# ExpertQA's labels go by stricter and less even rules, and the brief rows repeat RAGTruth's.
_SHARES = {"ExpertQA": 0.15, "one sentence": 0.3}
_FOLDS, _BANDS_OF_LENGTH, _RESAMPLES = 6, 5, 1000
_PARTS: dict[str, Callable[[ClaimFeatures], float]] = {
    "new words": lambda one: one.new,
    "entailment": lambda one: 1 - one.entailment,
}


def _signs(rows: Sequence[Labelled], cache: Path) -> list[list[ClaimFeatures]]:
    backend = LocalBackend(EntailmentModel(Repository(ScoringOptions.checker), cache))
    return backend.signs([row.answer.claims for row in rows], None)


def fit(training: str, experts: str) -> None:
    """Each row of the table is scored by weights that were fitted without its passages."""
    whole = list(ragtruth(Path(training)))
    rows = [*whole, *expertqa(Path(experts)), *brief(whole)]
    signs = _signs(rows, default_cache_folder())
    owners = [row for row, own in zip(rows, signs, strict=True) for _ in own]
    features = [one.features for own in signs for one in own]
    table = np.array([list(one.values()) for one in features])
    labels = np.array([label for row in rows for label in row.claims_are_flawed])
    shares = np.array([_SHARES.get(row.task, 1) for row in owners])

    def fitted(part: NDArray[np.int_] | slice) -> dict[str, float]:
        model = LogisticRegression(C=10, fit_intercept=False, max_iter=1000)
        weights = model.fit(table[part], labels[part], shares[part]).coef_[0]
        return dict(zip(features[0], weights.round(2).tolist(), strict=True))

    unseen: dict[str, dict[str, float]] = {}  # by source, the weights that were fitted without it
    for seen, others in GroupKFold(_FOLDS).split(table, groups=[row.source for row in owners]):
        unseen |= dict.fromkeys((owners[n].source for n in others), fitted(seen))
    supports = [
        math.prod(one.support_under(unseen[row.source]) for one in own)
        for row, own in zip(rows, signs, strict=True)
    ]
    _report(rows, signs, supports)
    print("_WEIGHTS =", fitted(slice(None)))


def test(path: str, task: str, most: int | None) -> None:
    rows = [row for row in ragtruth(Path(path)) if row.task == task]
    rows, start = random.Random(0).sample(rows, most) if most else rows, time.perf_counter()
    with TemporaryDirectory() as empty:
        signs = _signs(rows, Path(empty))
    print(f"{len(rows) / (time.perf_counter() - start):.1f} answers a second\n")
    _report(rows, signs, [math.prod(one.support for one in own) for own in signs])


def _report(
    rows: Sequence[Labelled], signs: list[list[ClaimFeatures]], supports: list[float]
) -> None:
    risks = {"all": 1 - np.array(supports)}
    risks |= {name: np.array([sum(map(of, own)) for own in signs]) for name, of in _PARTS.items()}
    risks["length"] = np.array([len(row.row.prediction.split()) for row in rows])
    flawed, flagged = np.array([bool(row.flaws) for row in rows]), np.array(supports) < THRESHOLD
    counts = ("task", "rows", "flawed", "flagged", "precision", "recall", "F1", "95%")
    print_header(*counts, *(f"AUROC, {name} (at like length)" for name in risks))
    for task in dict.fromkeys(row.task for row in rows):
        own = np.array([row.task == task for row in rows])
        truth, said, lengths = flawed[own], flagged[own], risks["length"][own]
        shares = (
            f"{100 * of(truth, said):.1f}" for of in (precision_score, recall_score, f1_score)
        )
        sources = np.array([row.source for row in rows])[own]
        areas = (_areas(truth, risk[own], lengths) for risk in risks.values())
        print_row(
            task,
            own.sum(),
            truth.sum(),
            said.sum(),
            *shares,
            _interval(truth, said, sources),
            *areas,
        )


def _areas(truth: NDArray[np.bool_], risk: NDArray[np.float64], lengths: ArrayLike) -> str:
    """The second compares only answers within the same fifth by length."""
    if truth.all():
        return ""
    bands = np.array_split(np.argsort(lengths, kind="stable"), _BANDS_OF_LENGTH)
    mixed = [band for band in bands if 0 < truth[band].sum() < len(band)]
    pairs = [truth[band].sum() * (~truth[band]).sum() for band in mixed]
    alike = np.average([roc_auc_score(truth[band], risk[band]) for band in mixed], weights=pairs)
    return f"{100 * roc_auc_score(truth, risk):.1f} ({100 * alike:.1f})"


def _interval(truth: NDArray[np.bool_], said: NDArray[np.bool_], sources: ArrayLike) -> str:
    """Of F1, with a source's answers resampled together."""
    groups = np.unique(sources, return_inverse=True)[1]
    hits, both = (np.bincount(groups, one) for one in (truth & said, truth + said.astype(int)))
    draws = np.random.default_rng(0).integers(len(hits), size=(_RESAMPLES, len(hits)))
    low, high = np.percentile(200 * hits[draws].sum(1) / both[draws].sum(1), [2.5, 97.5])
    return f"[{low:.1f}, {high:.1f}]"


if __name__ == "__main__":
    prepare_process()
    match sys.argv[1:]:
        case ["fit", training, experts]:
            fit(training, experts)
        case ["test", path, task, *most]:
            test(path, task, int(most[0]) if most else None)
        case _:
            sys.exit(__doc__)
