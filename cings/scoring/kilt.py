"""KILT's own downstream scores. Its `accuracy` is strict equality, not the paper's containment."""

from collections.abc import Sequence

from cings.data.predictions import Prediction
from cings.scoring.answers import normalise, word_f1
from cings.scoring.scores import Scores


def score_kilt(rows: Sequence[Prediction]) -> Scores:
    columns = zip(*map(_row_scores, rows), strict=True)
    accuracy, em, f1 = (100 * sum(column) / len(rows) for column in columns)
    return {"score": em, "rows": len(rows), "accuracy": accuracy, "em": em, "f1": f1}


def _row_scores(row: Prediction) -> tuple[float, float, float]:
    if not (said := row.prediction.strip()):
        return 0, 0, 0
    plain, gold = normalise(said), [normalise(answer) for answer in row.answers]
    f1 = max(word_f1(plain.split(), answer.split()) for answer in gold or [""])
    return said in row.answers, plain in gold, f1
