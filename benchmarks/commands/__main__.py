"""Times whole commands and Python calls, on few rows and on many, beside a peer or a floor.

python -m benchmarks.commands ROWS [--only NAME ...]

ROWS has questions with passages and answers. A time is that of the CPU, in a fresh process, with
its imports. Work that runs a model gets a fiftieth of the rows.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub.constants import HF_HOME

from benchmarks.measure import print_header, print_row
from cings.data.source import TRAINING_SPLITS, DataSource

_SHARE_FOR_A_MODEL = 50


class Work(NamedTuple):
    """Ours is a command of cings, unless it starts with `@`. That marks one of `programs`."""

    ours: str
    peer: str
    theirs: str
    has_sizes: bool = True


_COPY = "reading and writing the rows", "@copy {rows}"
_SQUAD = "torchmetrics' SQuAD", "@torchmetrics_squad {a}"
_ENTAILMENT = "its base, in a pipeline", "@entailment cross-encoder/nli-deberta-v3-base {few}"
_ROWS = "--model.pretrained {model} --data.path {rows}"
_FEW = "--model.pretrained {model} --data.path {few} --trainer.default_root_dir {out}"
_ANSWERING = f"{_FEW} --data.prompt rag --model.max_new_tokens 32"
_PIPELINE = "transformers' pipeline, 8 a batch", "@pipeline {model} {few} 100 8"
_FIT = (
    f"fit --config configs/text_cings.yaml {_FEW} --data.global_batch_size 8 "
    "--trainer.max_epochs 1 --trainer.enable_checkpointing false"
)
_TASK = "--tasks choice --include_path {folder}/tasks --batch_size 8"
_STUDY = "study --config configs/studies/objectives.yaml --root {out} --dry-run"
WORK = {
    "split": Work("split --data {rows} --out {out}", *_COPY),
    "synthesize swap": Work("synthesize swap --data {rows} --out {out}", *_COPY),
    "synthesize rag": Work("synthesize rag --data {rows} --out {out}", *_COPY),
    "synthesize claims": Work("synthesize claims --data {rows} --out {out}", *_COPY),
    "synthesize pairs": Work("synthesize pairs --data {rows} --out {out}", *_COPY),
    "synthesize facts": Work("synthesize facts --train_rows {count} --out {out}", *_COPY),
    "retrieve": Work(
        "retrieve --corpus {rows} --questions {rows} --encoder bm25 --index {out} "
        "--out {out}.jsonl",
        "bm25s",
        "@bm25s_search {rows}",
    ),
    "score": Work("score --predictions {a}", *_SQUAD),
    "evaluate": Work("@evaluate {rows}", *_SQUAD),
    "compare": Work(
        "compare {folder}/a {folder}/b --out {out}",
        "SciPy, for one interval",
        "@scipy_bootstrap {a} {b}",
    ),
    "inspect": Work(
        f"inspect --config configs/text_cings.yaml {_ROWS}",
        "tokenising the rows",
        "@tokenise {model} {rows} 1",
    ),
    "an audit's prompts": Work(
        f"inspect --config configs/text_audit.yaml --prompts {_ROWS}",
        "tokenising as much",
        "@tokenise {model} {rows} 0,1,5,5",
    ),
    "score --task faithfulness": Work(
        "score --task faithfulness --predictions {few}", *_ENTAILMENT
    ),
    "Checker.check": Work("@checker {few}", *_ENTAILMENT),
    "test": Work(f"test --config configs/text_eval.yaml {_ANSWERING}", *_PIPELINE),
    "predict": Work(f"predict --config configs/text_eval.yaml {_ANSWERING}", *_PIPELINE),
    "validate": Work(f"validate --config configs/text_cings.yaml {_ANSWERING}", *_PIPELINE),
    "general": Work(
        f"general --model {{model}} {_TASK} --out {{out}}",
        "lm-eval's command",
        f"@harness --model_args pretrained={{model}} --device cpu {_TASK}",
    ),
    "Trainer.fit": Work("@fit {model} {few} {out}", "our `fit`", _FIT),
    "Answerer.ask": Work(
        "@answerer {model} {few} 20", "transformers' pipeline", "@pipeline {model} {few} 20 1"
    ),
    "ask": Work(
        "ask --model {model} --question {question} --context {context} --max_new_tokens 32",
        "transformers' pipeline",
        "@pipeline {model} {few} 1 1",
        has_sizes=False,
    ),
    "export": Work(
        "export --model {model} --out {out}",
        "loading and saving",
        "@load_and_save {model} {out}.plain",
        False,
    ),
    "init": Work("init {out}", "starting Python", "@nothing", False),
    "study --dry-run": Work(_STUDY, "starting Python", "@nothing", False),
    "study --dry-run, again": Work(_STUDY, "starting Python", "@nothing", False),
}


def _seconds(line: str, names: dict[str, object], folder: Path) -> float:
    module = "benchmarks.commands.programs" if line.startswith("@") else "run"
    words = [word.format_map(names) for word in shlex.split(line.removeprefix("@"))]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", module, *words],
        capture_output=True,
        text=True,
        env=os.environ | {"XDG_CACHE_HOME": f"{folder}/cache", "HF_HOME": HF_HOME},
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\n{shlex.join(words)} ended with {done.returncode}.")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _inputs(path: str, count: int, folder: Path) -> dict[str, object]:
    """The rows, and the answers of two runs, which miss every second and every third."""
    rows: list[dict[str, Any]] = [
        {
            "id": str(number),
            "question": one.turns[-1].question,
            "context": one.turns[-1].passages[0].text,
            "answers": list(one.answers),
        }
        for number, one in enumerate(DataSource(path, limit=count).read(TRAINING_SPLITS)[0])
    ]

    def answered(miss: int) -> list[dict[str, Any]]:
        return [
            row | {"prediction": rows[n - (n % miss == 0)]["answers"][0]}
            for n, row in enumerate(rows)
        ]

    few = answered(2)[::_SHARE_FOR_A_MODEL]
    choices = [row | {"choices": [row["answers"][0], "Nobody knows"]} for row in few]
    task = {
        "task": "choice",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": f"{folder}/choices.jsonl"}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "{{context}}\n\n{{question}}",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
    }
    files = {
        "rows": (folder / "rows.jsonl", rows),
        "few": (folder / "few.jsonl", few),
        "choices": (folder / "choices.jsonl", choices),
        "task": (folder / "tasks/choice.yaml", [task]),
        "a": (folder / "a/eval/qa/predictions.jsonl", answered(2)),
        "b": (folder / "b/eval/qa/predictions.jsonl", answered(3)),
    }
    for file, own in files.values():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{json.dumps(row)}\n" for row in own))
    paths = {name: file for name, (file, _) in files.items()}
    return {**rows[0], "folder": folder, "count": count, **paths}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("rows")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 5000])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", nargs="+", choices=WORK, metavar="NAME", default=list(WORK))
    options = parser.parse_args(arguments)

    print_header("work", "beside", *(f"seconds and speed, {size:,} rows" for size in options.sizes))
    with tempfile.TemporaryDirectory() as scratch:
        folders = {Path(scratch, str(size)): size for size in options.sizes}
        inputs = {folder: _inputs(options.rows, size, folder) for folder, size in folders.items()}
        for number, name in enumerate(options.only):
            work, cells = WORK[name], []
            for folder in list(inputs)[: None if work.has_sizes else 1]:
                out = folder / ("study" if work.ours == _STUDY else f"out-{number}")
                names = inputs[folder] | {"model": options.model, "out": out}
                ours, theirs = (_seconds(one, names, folder) for one in (work.ours, work.theirs))
                cells.append(f"{ours:.1f}, {theirs / ours:.2f}x")
            print_row(name, work.peer, *cells, *[""] * (len(inputs) - len(cells)))


if __name__ == "__main__":
    main(sys.argv[1:])
