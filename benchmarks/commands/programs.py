"""Short programs, each for a fresh process: the peers, the floors, and calls of our Python API.

python -m benchmarks.commands.programs NAME ARGUMENT…

Each imports what it needs itself, since the imports are part of what a user waits for.
"""

import json
import runpy
import sys
from pathlib import Path
from typing import Any


def _rows(file: str) -> list[dict[str, Any]]:
    return list(map(json.loads, Path(file).read_bytes().splitlines()))


def nothing() -> None:
    """Python's own start."""


def copy(file: str) -> None:
    Path(f"{file}.copy").write_text("\n".join(map(json.dumps, _rows(file))))


def torchmetrics_squad(file: str) -> None:
    from torchmetrics.functional.text import squad

    rows = _rows(file)
    said = [{"id": row["id"], "prediction_text": row["prediction"]} for row in rows]
    gold: Any = [{"id": row["id"], "answers": {"text": row["answers"]}} for row in rows]
    squad(said, gold)


def scipy_bootstrap(*files: str) -> None:
    """One interval, of one measure."""
    import numpy as np
    from scipy.stats import bootstrap  # type: ignore[import-untyped]

    one, other = ([row["prediction"] in row["answers"] for row in _rows(file)] for file in files)
    bootstrap([np.subtract(one, other, dtype=float)], np.mean, method="percentile", batch=500)


def bm25s_search(file: str) -> None:
    import bm25s  # type: ignore[import-untyped]

    rows, index = _rows(file), bm25s.BM25()
    passages = list({row["context"] for row in rows})
    index.index(bm25s.tokenize(passages))
    index.retrieve(bm25s.tokenize([row["question"] for row in rows]), k=min(20, len(passages)))


def tokenise(model: str, file: str, passages: str) -> None:
    """For each number in `passages`, every row's prompt with so many copies of its passage."""
    from transformers import AutoTokenizer

    tokenizer, rows = AutoTokenizer.from_pretrained(model), _rows(file)
    for count in map(int, passages.split(",")):
        texts = (count * f"{row['context']}\n\n" + row["question"] for row in rows)
        tokenizer.apply_chat_template([[{"role": "user", "content": text}] for text in texts])


def load_and_save(model: str, folder: str) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    AutoModelForCausalLM.from_pretrained(model).save_pretrained(folder)
    AutoTokenizer.from_pretrained(model).save_pretrained(folder)


def pipeline(model: str, file: str, count: str, batch: str) -> None:
    import transformers

    from cings.data.examples import PROMPTED_REFUSAL

    generate: Any = transformers.pipeline("text-generation", model)
    generate.tokenizer.padding_side = "left"
    opening = "Answer the question from the passages below. If they do not contain the answer, say"
    texts = [
        f'{opening} "{PROMPTED_REFUSAL}"\n\n[1] {row["context"]}\n\nQuestion: {row["question"]}'
        for row in _rows(file)[: int(count)]
    ]
    chats = [[{"role": "user", "content": text}] for text in sorted(texts, key=len)]
    generate(chats, max_new_tokens=32, do_sample=False, batch_size=int(batch))


def harness(*arguments: str) -> None:
    sys.argv[1:] = arguments
    runpy.run_module("lm_eval", run_name="__main__")


def fit(model: str, file: str, folder: str) -> None:
    from datamodules import TextDataModule
    from lightning_modules import TextModule, Trainer

    module = TextModule(model)
    trainer = Trainer(max_epochs=1, default_root_dir=f"{folder}.own", enable_checkpointing=False)
    trainer.fit(module, TextDataModule(file, global_batch_size=8))
    module.export(f"{folder}.own/export")


def answerer(model: str, file: str, count: str) -> None:
    import cings

    ours = cings.Answerer(model, prompt="rag")
    for row in _rows(file)[: int(count)]:
        ours.ask(row["question"], context=[row["context"]], max_new_tokens=32)


def evaluate(file: str) -> None:
    import cings

    cings.evaluate(lambda rows: [row["context"][0]["text"][:20] for row in rows], file)


def entailment(model: str, file: str) -> None:
    """The checker's base, on each row's passage and answer."""
    import transformers

    pairs = [{"text": row["context"], "text_pair": row["prediction"]} for row in _rows(file)]
    transformers.pipeline("text-classification", model)(pairs, truncation=True)


def checker(file: str) -> None:
    import cings

    ours = cings.Checker()
    for row in _rows(file):
        ours.check(row["prediction"], [row["context"]], row["question"])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
