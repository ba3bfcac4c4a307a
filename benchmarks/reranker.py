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
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import cings
from benchmarks.measure import print_header, print_row
from cings.data.source import TRAINING_SPLITS, DataSource

_FALSE_REFUSALS, _ROWS_FOR_THE_THRESHOLD = 0.05, 200


class Reranker:
    def __init__(self, name: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._network = AutoModelForSequenceClassification.from_pretrained(name)

    @torch.no_grad()
    def best(self, question: str, passages: Sequence[str]) -> tuple[float, str]:
        pairs = [question] * len(passages), list(passages)
        inputs = self._tokenizer(*pairs, padding=True, truncation=True, return_tensors="pt")
        return max(zip(self._network(**inputs).logits[:, 0].tolist(), passages, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reranker", description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("rows")
    parser.add_argument("--reranker", default="cross-encoder/ms-marco-MiniLM-L6-v2")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max_new_tokens", type=int, default=32)
    options = parser.parse_args()

    reranker = Reranker(options.reranker)
    examples = DataSource(options.rows).read(TRAINING_SPLITS)[0]
    turns = [row.turns[-1] for row in examples if row.has_context]
    drawn = turns[:: max(1, len(turns) // _ROWS_FOR_THE_THRESHOLD)]
    scores = [reranker.best(one.question, list(map(str, one.passages)))[0] for one in drawn]
    threshold = np.quantile(scores, _FALSE_REFUSALS)

    def ranked(condition: str) -> list[dict[str, object]]:
        path = options.run / "eval" / f"{options.dataset}-{condition}" / "predictions.jsonl"
        rows = []
        for row in map(json.loads, path.read_bytes().splitlines()):
            score, passage = reranker.best(row["question"], row["context"])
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
