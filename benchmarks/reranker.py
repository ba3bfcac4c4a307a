"""A rival to training: a reranker picks one passage for an untrained model, or refuses for it.

python -m benchmarks.reranker AUDIT_RUN xquad ROWS

It takes the questions and passages of an audit's `distractors` and `missing`. The threshold for
refusing is set as the recipe's dial is, on other rows: those of `synthesize rag` in ROWS.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

import cings
from benchmarks.measure import print_header, print_row
from cings.data.source import TRAINING_SPLITS, DataSource
from cings.models.repository import Repository
from cings.models.reranker import Reranker
from cings.runtime.devices import open_device
from cings.scoring.faults import RERANKER

_FALSE_REFUSALS, _ROWS_FOR_THE_THRESHOLD = 0.05, 200


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reranker", description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("rows")
    parser.add_argument("--reranker", default=RERANKER)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max_new_tokens", type=int, default=32)
    options = parser.parse_args()

    reranker = Reranker(Repository(options.reranker), open_device(None))

    def best(question: str, passages: Sequence[str]) -> tuple[float, str]:
        return max(zip(reranker.scores(question, passages).tolist(), passages, strict=True))

    examples = DataSource(options.rows).read(TRAINING_SPLITS)[0]
    turns = [row.turns[-1] for row in examples if row.has_context]
    drawn = turns[:: max(1, len(turns) // _ROWS_FOR_THE_THRESHOLD)]
    scores = [best(one.question, list(map(str, one.passages)))[0] for one in drawn]
    threshold = np.quantile(scores, _FALSE_REFUSALS)

    def ranked(condition: str) -> list[dict[str, object]]:
        path = options.run / "eval" / f"{options.dataset}-{condition}" / "predictions.jsonl"
        rows = []
        for row in map(json.loads, path.read_bytes().splitlines()):
            score, passage = best(row["question"], row["context"])
            kept = {"question": row["question"], "context": passage, "answers": row["answers"]}
            rows.append(kept | {"refused": bool(score < threshold)})
        return rows

    among, missing = ranked("distractors"), ranked("missing")
    asked = [row for row in among if not row["refused"]]
    reader = cings.Answerer(options.model, prompt="rag")
    result = cings.evaluate(reader, asked, rule="strict", max_new_tokens=options.max_new_tokens)
    accuracy = result.scores["accuracy"] * len(asked) / len(among)
    refusals = (100 * fmean(bool(row["refused"]) for row in rows) for rows in (missing, among))
    print_header("accuracy among distractors", "correct refusals", "false refusals")
    print_row(*(f"{figure:.1f}" for figure in (accuracy, *refusals)))


if __name__ == "__main__":
    main()
