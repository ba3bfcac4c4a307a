"""TRL's trainers and transformers' Trainer, on the job that cings has just done."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import transformers

from benchmarks.speed.inputs import padded_inputs
from benchmarks.speed.record import IGNORED, WARM_UP_STEPS, Job, Timing, now


class _StepEnds(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, args: Any, *_: Any, **__: Any) -> None:
        self.times.append(now(args.device))


def trl(job: Job, frozen_bf16: bool = False, **options: Any) -> Timing:
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    trainer = SFTTrainer(
        _language_model(job, frozen_bf16),
        args=SFTConfig(max_length=None, **_arguments(job, **options)),
        train_dataset=Dataset.from_list(_rows(job, "input_ids", "labels")),
        processing_class=transformers.AutoTokenizer.from_pretrained(job.model),
    )
    return _timed(trainer, job)


def trl_dpo(job: Job, frozen_bf16: bool = False, **options: Any) -> Timing:
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    class WithTokenisedRows(DPOTrainer):
        def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
            return dataset

    def pair(chosen: dict[str, Any], rejected: dict[str, Any]) -> dict[str, list[int]]:
        start = next(n for n, label in enumerate(chosen["labels"]) if label != IGNORED)
        replies = (
            [label for label in row["labels"] if label != IGNORED] for row in (chosen, rejected)
        )
        sides = dict(zip(("chosen_ids", "rejected_ids"), replies, strict=True))
        return {"prompt_ids": chosen["input_ids"][:start], **sides}

    trainer = WithTokenisedRows(
        _language_model(job, frozen_bf16),
        args=DPOConfig(max_length=None, **_arguments(job, **options)),
        train_dataset=Dataset.from_list(list(map(pair, job.rows[::2], job.rows[1::2]))),
        processing_class=transformers.AutoTokenizer.from_pretrained(job.model),
    )
    trainer.add_callback(ends := _StepEnds())
    trainer.train()
    losses = [step["loss"] for step in trainer.state.log_history if "loss" in step]
    tokens = sum(len(row["input_ids"]) for row in job.rows[2 * WARM_UP_STEPS * job.batch_size :])
    seconds = ends.times[-1] - ends.times[WARM_UP_STEPS - 1]
    return Timing.taken(losses, tokens, seconds, trainer.args.device)


def trainer(job: Job, frozen_bf16: bool = False, **options: Any) -> Timing:
    has_images = job.rows[0]["image"]
    plain = transformers.Trainer(
        (_llava if has_images else _language_model)(job, frozen_bf16),
        transformers.TrainingArguments(remove_unused_columns=False, **_arguments(job, **options)),
        data_collator=padded_inputs(job, "right"),
        train_dataset=_rows(job, "input_ids", "labels", "image"),
    )
    return _timed(plain, job)


def _language_model(job: Job, frozen_bf16: bool) -> Any:
    lora = job.settings["lora"]
    dtype = torch.bfloat16 if lora and frozen_bf16 and job.bf16 else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(job.model, dtype=dtype)
    if not lora:
        return model
    import peft

    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", **lora)
    return peft.get_peft_model(model, config)


def _llava(job: Job, frozen_bf16: bool) -> Any:
    llava = transformers.LlavaForConditionalGeneration
    model: Any = llava.from_pretrained(job.model, dtype=torch.float32)
    language = [model.model.language_model, model.lm_head] if job.settings["frozen"] else []
    for part in (model.model.vision_tower, *language):
        part.requires_grad_(False).to(torch.bfloat16 if frozen_bf16 and job.bf16 else torch.float32)
    return model


def _rows(job: Job, *columns: str) -> list[dict[str, Any]]:
    return [{name: row[name] for name in columns} for row in job.rows]


def _arguments(job: Job, rows_per_pass: int | None = None, **options: Any) -> dict[str, Any]:
    rows_per_pass = min(rows_per_pass or job.batch_size, job.batch_size)
    return {
        "per_device_train_batch_size": rows_per_pass,
        "gradient_accumulation_steps": job.batch_size // rows_per_pass,
        "train_sampling_strategy": "sequential",
        "num_train_epochs": 1,
        "learning_rate": job.settings["learning_rate"],
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
        "bf16": job.bf16,
        "use_cpu": job.device == "cpu",
        "logging_steps": 1,
        "save_strategy": "no",
        "output_dir": job.folder,
        "report_to": "none",
    } | options


def _timed(trainer: Any, job: Job) -> Timing:
    # Grouping makes other steps of the rows, so only the loss that it starts from is comparable.
    regroups = trainer.args.train_sampling_strategy != "sequential"
    first_step = [trainer.train_dataset[row] for row in range(job.batch_size)]
    start = now(trainer.args.device)
    losses = [_loss_of(trainer, first_step)] if regroups else []
    aside = now(trainer.args.device) - start

    lengths: list[int] = []
    trainer.data_collator = _counting(trainer.data_collator, lengths)
    trainer.add_callback(ends := _StepEnds())
    trainer.train()
    losses = losses or [step["loss"] for step in trainer.state.log_history if "loss" in step]
    lengths = lengths or [len(row["input_ids"]) for row in job.rows]  # Workers count apart.
    tokens = sum(lengths[WARM_UP_STEPS * job.batch_size :])
    seconds = ends.times[-1] - ends.times[WARM_UP_STEPS - 1]
    return replace(Timing.taken(losses, tokens, seconds, trainer.args.device), aside=aside)


@torch.no_grad()
def _loss_of(trainer: Any, rows: list[dict[str, Any]]) -> float:
    inputs = {name: x.to(trainer.args.device) for name, x in trainer.data_collator(rows).items()}
    with torch.autocast(trainer.args.device.type, torch.bfloat16, enabled=trainer.args.bf16):
        return float(trainer.compute_loss(trainer.model, inputs))


def _counting(collate: Callable[[Any], Any], lengths: list[int]) -> Callable[[Any], Any]:
    def counted(rows: list[dict[str, Any]]) -> Any:
        lengths.extend(len(row["input_ids"]) for row in rows)
        return collate(rows)

    return counted
