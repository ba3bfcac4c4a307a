"""Callbacks that time the real `fit` and `predict`, and write down the job for the peers."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.record import IGNORED, WARM_UP_STEPS, Job, Timing, now, write
from cings.batches.packing import PackedBatch, TrainingStep
from cings.batches.prompts import USUAL_BATCH_SIZE, EvaluationBatch, Prompt
from cings.data.images import LazyImage
from cings.data.predictions import Prediction
from cings.decoding.generator import Generator


class _Recorder(Callback):
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def _write(
        self, module: Any, timing: Timing, rows: list[dict[str, Any]], batch: int, **settings: Any
    ) -> None:
        bf16 = module.trainer.precision == "bf16-mixed"
        model, folder = module.source.location, str(self._folder / "peer")
        job = Job(model, module.device.type, bf16, rows, batch, settings, folder)
        write(job, self._folder / "job.json")
        write(timing, self._folder / "timing.json")

    def _file_of(self, image: LazyImage | None) -> str | None:
        if image is None:
            return None
        path = self._folder / image.digest
        path.write_bytes(image.read())
        return str(path)


class Training(_Recorder):
    """It stops the run after so many `steps`."""

    def __init__(self, folder: str, steps: int | None = None) -> None:
        super().__init__(folder)
        self._steps = steps

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._ends: list[float] = []
        self._losses: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self._losses.append(float(trainer.callback_metrics["train/loss"]))
        self._ends.append(now(module.device))
        trainer.should_stop = len(self._ends) == self._steps

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        epoch: Any = module.datamodule.train_dataloader()
        steps = list(islice(replace(epoch, position=lambda: (0, 0)), len(self._ends)))
        tokens = sum(step.tokens for step in steps[WARM_UP_STEPS:])
        seconds = self._ends[-1] - self._ends[WARM_UP_STEPS - 1]
        timing = Timing.taken(self._losses, tokens, seconds, module.device)
        start = now(module.device)
        per_token = (
            _operations(module, lambda: _forward_and_backward(module, steps[-1])) / steps[-1].tokens
        )
        rows = [row for step in steps for one in step.micro_batches for row in self._rows(one)]
        network = module.language_model.network
        adapter = getattr(network, "peft_config", {}).get("default")
        self._write(
            module,
            replace(timing, operations=per_token * tokens, aside=now(module.device) - start),
            rows,
            len(steps[0].names),
            learning_rate=module.optimization.learning_rate,
            frozen=not any(weight.requires_grad for weight in network.parameters()),
            lora=adapter and {n: getattr(adapter, n) for n in ("r", "lora_alpha", "lora_dropout")},
        )

    def _rows(self, batch: PackedBatch) -> list[dict[str, Any]]:
        labels = torch.full_like(batch.input_ids, IGNORED)
        labels[batch.predict_at + 1] = batch.targets
        images = batch.images or [None] * len(batch.lengths)
        split = (batch.input_ids.split(batch.lengths), labels.split(batch.lengths), images)
        return [
            {"input_ids": ids.tolist(), "labels": own.tolist(), "image": self._file_of(image)}
            for ids, own, image in zip(*split, strict=True)
        ]


class Answering(_Recorder):
    def on_predict_start(self, trainer: Trainer, module: Any) -> None:
        self._batches: list[EvaluationBatch] = []
        self._answers: list[str] = []
        self._start = self._end = now(module.device)

    def on_predict_batch_end(
        self, trainer: Trainer, module: Any, rows: list[Prediction], batch: EvaluationBatch, *_: Any
    ) -> None:
        self._batches.append(batch)
        self._answers += [row.prediction for row in rows]
        self._end = now(module.device)

    def on_predict_end(self, trainer: Trainer, module: Any) -> None:
        model, limits = module.language_model, self._batches[0].limits
        generator = Generator(model, module.engine.input_spec.chat_tokenizer, *limits)
        rows = [self._row(one, generator) for batch in self._batches for one in batch.prompts]
        tokens = sum(len(row["input_ids"]) for row in rows)
        timing = Timing.taken(self._answers, tokens, self._end - self._start, module.device)
        getattr(model, "_recent", {}).clear()  # Or the last images would go uncounted.
        operations = _operations(module, lambda: list(map(module.engine.answer, self._batches)))
        self._write(
            module,
            replace(timing, operations=operations),
            rows,
            limits.batch or USUAL_BATCH_SIZE,
            max_new_tokens=limits.answer,
            stop_ids=model.stop_ids,
        )

    def _row(self, prompt: Prompt, generator: Generator) -> dict[str, Any]:
        return {
            "input_ids": prompt.tokens.ids.tolist(),
            "uninformed_ids": generator.without_context(prompt).tokens.ids.tolist(),
            "image": self._file_of(prompt.image),
        }


def _forward_and_backward(module: Any, step: TrainingStep) -> None:
    for batch in step.to(module.device).micro_batches:
        module(batch).sum().backward()


def _operations(module: Any, work: Callable[[], object]) -> int:
    """Counting slows the work down, so it is done again, after the clock has stopped."""
    prepacked = {torch.ops.mkldnn._linear_pointwise: _prepacked_operations}
    with (
        torch.compiler.set_stance("force_eager"),
        module.trainer.precision_plugin.forward_context(),
        FlopCounterMode(display=False, custom_mapping=prepacked) as counter,
    ):
        work()
    return counter.get_total_flops()


def _prepacked_operations(inputs: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * inputs.numel() * weight[0]
