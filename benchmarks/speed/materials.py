"""The rows and models that the workloads use: the user's files, or else generated ones."""

import json
import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.measure import cings
from benchmarks.shapes import shaped_like
from cings.data.source import DataSource

RANDOM_MODELS = {"toy": "toy", "135m": "SmolLM2 135M", "1b": "Llama 3.2 1B", "8b": "Llama 3.1 8B"}
_WORDS = "the river town was built by a king in year of long war and it has one old bridge".split()  # noqa: SIM905
_ROWS = 2048
POPE_QUESTIONS = 18  # about each image
QUESTIONS_SHARING = 16  # one context or image, in the rows that are about sharing


@dataclass(frozen=True)
class Materials:
    """Each is made when it is first needed, and is kept in `folder` for the next time."""

    folder: Path
    model: str
    tower: str
    given: dict[str, list[str] | None]  # by kind of rows: their file, and perhaps their images

    def rows(self, kind: str) -> list[str]:
        """The options that name rows of this kind."""
        path, *images = self.given.get(kind) or self._generated(kind)
        folders = [f"--data.images={one}" for one in images]
        skipping = ["--data.skip_missing_images=true"] if images else []
        return [f"--data.path={path}", *folders, *skipping]

    def rewritten(self, passages: int, question: str) -> str:
        """The option for questions in that wording, each with its passage among other rows'."""
        path, chance = self.folder / f"questions-{passages}.jsonl", random.Random(0)
        source = DataSource((self.given.get("questions") or self._generated("questions"))[0])
        turns = {one.turns[0].passages[0].text: one.turns[0] for one in source.read([])[0]}
        rows = []
        for text, turn in turns.items():
            context = [text, *chance.sample([one for one in turns if one != text], passages - 1)]
            chance.shuffle(context)
            rows.append({"question": question.format(turn.question), "context": context})
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return f"--data.path={path}"

    @property
    def chatting(self) -> str:
        """A model that gives long answers of its own accord."""
        is_smol_base = self.model.startswith("HuggingFaceTB/") and "Instruct" not in self.model
        return f"{self.model}-Instruct" if is_smol_base else self.base

    @cached_property
    def base(self) -> str:
        if self.model not in RANDOM_MODELS:
            return self.model
        folder = self.folder / self.model
        if not (folder / "tokenizer.json").exists():
            _save_random_model(folder, RANDOM_MODELS[self.model])
        return str(folder)

    @cached_property
    def trained(self) -> str:
        """A model that has learnt to stop, so that its answers have a realistic length."""
        if self.model in RANDOM_MODELS:
            return self.base
        recipe = ("--config=configs/text_cings.yaml", f"--model.pretrained={self.base}")
        steps = ("--data.global_batch_size=8", "--trainer.max_steps=25")
        return self._export("trained", *recipe, *self.rows("squad"), *steps)

    @cached_property
    def vlm(self) -> str:
        return self._export(
            "vlm",
            "--config=configs/vlm_pretrain.yaml",
            f"--model.pretrained={self.trained}",
            f"--model.vision_tower={self.tower}",
            *["--model.vision_weights=random"] * (self.model in RANDOM_MODELS),
            "--model.projector=mlp",  # A peer would train both layers of an exported linear one.
            *self.rows("captions"),
            "--data.global_batch_size=1",
            "--trainer.max_steps=1",
        )

    def _export(self, name: str, *options: str) -> str:
        run = self.folder / name
        if not (run / "export").exists():
            place = (f"--trainer.default_root_dir={run}", "--overwrite", "--trainer.devices=1")
            cings("fit", *options, *place, "--trainer.enable_checkpointing=false")
        return str(run / "export")

    def _generated(self, kind: str) -> tuple[str, ...]:
        path, chance = self.folder / f"{kind}.jsonl", random.Random(kind)
        has_images = kind in ("captions", "conversations", "pope", "images")
        images = self.folder / "shapes/images"
        if has_images and not images.exists():
            cings("synthesize", "shapes", "--out", images.parent)

        def words(least: int, most: int) -> str:
            return " ".join(chance.choices(_WORDS, k=chance.randint(least, most)))

        contexts = [
            words(300, 500) for _ in range(_ROWS // QUESTIONS_SHARING) if kind == "contexts"
        ]

        def row(number: int) -> dict[str, str]:
            is_long = kind in ("selfrag", "conversations")
            exchange = {
                "question": words(6, 16),
                "answer": words(*(30, 200) if is_long else (1, 8)),
            }
            if kind == "contexts":
                return exchange | {"context": contexts[number // QUESTIONS_SHARING]}
            if kind == "pairs":
                return exchange | {"context": words(300, 500), "rejected": words(9, 12)}
            if not has_images:
                return exchange | {"context": words(80, 320)}
            image = number // {"pope": POPE_QUESTIONS, "images": QUESTIONS_SHARING}.get(kind, 1)
            return exchange | {"image": f"train-{image % 480 + 1}.png"}

        path.write_text("".join(json.dumps(row(number)) + "\n" for number in range(_ROWS)))
        return (str(path), str(images)) if has_images else (str(path),)


def _save_random_model(folder: Path, model: str) -> None:
    config = shaped_like(model, max_position_embeddings=8192, bos_token_id=None, eos_token_id=0)
    torch.manual_seed(0)
    with torch.device(torch.accelerator.current_accelerator(check_available=True) or "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    torch.cuda.empty_cache()
    # Every id has a word, so that answers can be compared as text.
    known = ["</s>", "<unk>", *_WORDS]
    names = [*known, *(f"w{n}" for n in range(config.vocab_size - len(known) - 1))]
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(names)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>").save_pretrained(folder)
