"""`score`: figures from saved answers, without a model."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    parser.add_argument("--task", choices=["accuracy"], default="accuracy")
    parser.add_argument(
        "--predictions", type=Path, required=True, help="Rows of id, prediction and answers."
    )
    parser.add_argument(
        "--references", help="A dataset to take the gold answers from instead, joined by id."
    )
    options = parser.parse_args(arguments)

    from cings.predictions import read_predictions, with_gold_answers
    from cings.scoring.accuracy import score_answers

    rows = read_predictions(options.predictions, need_answers=not options.references)
    if options.references:
        from datamodules.sources.source import read_references

        rows = with_gold_answers(rows, read_references(options.references), options.predictions)
    print(json.dumps(score_answers(rows)))
