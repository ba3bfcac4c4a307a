"""What is timed: for each workload, cings's commands, and the peer in each of its settings."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

from benchmarks.speed import llama_server
from benchmarks.speed.materials import POPE_QUESTIONS, QUESTIONS_SHARING, Materials

Options = dict[str, Any]


@dataclass(frozen=True)
class Scale:
    batch: int  # rows in a step of text; steps with images have half as many
    steps: int
    answered_rows: int
    on_gpu: bool


@dataclass(frozen=True)
class Workload:
    """`settings` are the peer's. All run in the first round, and those in `always` in every one."""

    command: list[str]
    peer: str
    settings: dict[str, Options]
    always: tuple[str, ...] = ()
    variants: dict[str, list[str]] = field(default_factory=dict)  # of our command
    primed: tuple[str, ...] = ()  # variants that first run untimed, to fill a cache
    is_whole: bool = False  # The clock runs from the process's start to its end.
    steps: int | None = None  # after which a training is stopped

    def only(self, names: Collection[str]) -> Self:
        settings = {name: own for name, own in self.settings.items() if name in names}
        variants = {name: own for name, own in self.variants.items() if name in names}
        return replace(self, settings=settings, variants=variants)


def _fit(config: str, model: str, batch: int) -> list[str]:
    """A long run, of which the first steps are timed. Its sizes are those that a user gets."""
    return [
        "fit",
        f"--config=configs/{config}.yaml",
        f"--model.pretrained={model}",
        "--model.learning_rate=2e-5",
        "--model.schedule=constant",
        "--model.warmup_ratio=0",
        f"--data.global_batch_size={batch}",
        "--trainer.max_epochs=1000",
        "--trainer.enable_checkpointing=false",
    ]


def _text(materials: Materials, scale: Scale, rows: str, lora: bool = False) -> Workload:
    command = [*_fit("text_cings", materials.base, scale.batch), *materials.rows(rows)]
    command += ["--config=configs/lora.yaml"] if lora else []
    has_trl, is_thorough = find_spec("trl") is not None, rows != "selfrag" or scale.on_gpu
    fast = {"frozen_bf16": True, "gradient_checkpointing": False}
    most = {"rows_per_pass": 8}  # the default of both peers
    settings: dict[str, Options] = {
        "default": most,
        "two rows a pass": fast | {"rows_per_pass": 2},
        "one row a pass": fast | {"rows_per_pass": 1},
    }
    variants = {}
    if is_thorough:
        settings |= {
            "padded batches": fast | most,
            "grouped by length": fast | most | {"train_sampling_strategy": "group_by_length"},
            "one row, recomputing": fast | {"rows_per_pass": 1, "gradient_checkpointing": True},
        }
        variants["cings, recomputing"] = ["--model.activation_checkpointing=true"]
        variants["cings, short passes"] = ["--data.micro_batch_tokens=512"]
        other = "not compiled" if scale.on_gpu else "compiled"
        variants[f"cings, {other}"] = [f"--model.compile={not scale.on_gpu}"]
    if is_thorough and has_trl:
        settings["padding-free"] = fast | most | {"padding_free": True}
    if scale.on_gpu:
        settings["compiled"] = fast | most | {"torch_compile": True}
        variants["cings, FSDP"] = ["--trainer.strategy=fsdp"]
    if scale.on_gpu and find_spec("liger_kernel"):  # Its kernels are for GPUs only.
        liger = settings["grouped by length"] | {"use_liger_kernel": True}
        settings |= {f"Liger, {n} rows a pass": liger | {"rows_per_pass": n} for n in (8, 16, 32)}
    peer = "training_peers.trl" if has_trl else "training_peers.trainer"
    return Workload(command, peer, settings, ("padded batches",), variants, steps=scale.steps)


def _whole_fit(materials: Materials, scale: Scale) -> Workload:
    """With imports, loading, and a checkpoint at the end, on six times as many steps."""
    steady = _text(materials, replace(scale, steps=6 * scale.steps), "squad")
    names = ("grouped by length", "padded batches")
    settings = {name: steady.settings[name] | {"save_strategy": "epoch"} for name in names}
    length = f"--trainer.max_steps={steady.steps}"
    command = [*steady.command, length, "--trainer.enable_checkpointing=true"]
    return Workload(command, steady.peer, settings, names, is_whole=True)


def _vlm(materials: Materials, scale: Scale, config: str, rows: str) -> Workload:
    command = _fit(config, materials.vlm, scale.batch // 2) + materials.rows(rows)
    fast = {"frozen_bf16": True, "dataloader_num_workers": 4 * scale.on_gpu}
    cached, other = "cings, from cached features", "16 rows" if scale.on_gpu else "one row"
    sharded = {"cings, FSDP": ["--trainer.strategy=fsdp"]} if scale.on_gpu else {}
    return Workload(
        [*command, "--model.vision_tower=null"],
        "training_peers.trainer",
        {
            "default": {"rows_per_pass": 8},
            "frozen parts in bf16": fast | {"rows_per_pass": 8},
            f"the same, {other} a pass": fast | {"rows_per_pass": 16 if scale.on_gpu else 1},
        },
        variants={cached: [f"--model.feature_cache={materials.folder}/features"]} | sharded,
        primed=(cached,),
        steps=scale.steps,
    )


def _shared(materials: Materials, scale: Scale, kind: str) -> Workload:
    """Many questions about each context or image, with two of those in a step on a CPU."""
    batch = QUESTIONS_SHARING * max(1, scale.batch // 4)
    if kind == "contexts":
        work = _text(materials, replace(scale, batch=batch), kind)
        options = ["--data.prompt=rag", "--data.group_by=context"]
    else:
        work = _vlm(materials, replace(scale, batch=2 * batch), "vlm_finetune", kind)
        options = ["--data.group_by=image"]
    whole = {"cings, whole rows": ["--model.share_prefixes=false"]}
    return replace(work, command=[*work.command, *options], variants=whole, primed=())


def _pairs(materials: Materials, scale: Scale) -> Workload:
    """A long context and short answers. Neither side's pass of the starting model is timed."""
    command = [*_fit("text_context_dpo", materials.base, scale.batch), *materials.rows("pairs")]
    command += [f"--data.limit={scale.batch * scale.steps}", "--trainer.gradient_clip_val=0"]
    fast = {"gradient_checkpointing": False, "precompute_ref_log_probs": True}
    settings: dict[str, Options] = {
        "default": {"rows_per_pass": 8},
        "one pair a pass": fast | {"rows_per_pass": 1},
        "padded batches": fast | {"rows_per_pass": 8},
    }
    return Workload(command, "training_peers.trl_dpo", settings, steps=scale.steps)


def _predict(config: str, model: str, rows: int, answer_tokens: int) -> list[str]:
    return [
        "predict",
        f"--config=configs/{config}.yaml",
        f"--model.pretrained={model}",
        f"--model.max_new_tokens={answer_tokens}",
        f"--data.limit={rows}",
    ]


_ORDINARY_PROMPT = ("--data.context_side=input", "--data.answer_marker=")


def _batch_sizes(scale: Scale) -> dict[str, Options]:
    sizes = (128, 256, 768) if scale.on_gpu else (8, 2)
    return {"default": {}} | {f"{n} rows a batch": {"rows_per_pass": n} for n in sizes}


def _qa(materials: Materials, scale: Scale) -> Workload:
    command = _predict("text_eval", materials.trained, scale.answered_rows, 32)
    command += materials.rows("questions")
    return Workload(command, "answering_peers.generate", _batch_sizes(scale) | _servers(scale))


def _servers(scale: Scale) -> dict[str, Options]:
    settings: dict[str, Options] = {
        "continuous batching": {"peer": "answering_peers.continuous_batching"}
    }
    if llama_server.SOURCE and not scale.on_gpu:
        served = {"peer": "llama_server.answer", "slots": 8}
        settings |= {
            "llama-server": served,
            "llama-server, 16 bits": served | {"weights": "f16"},
            "llama-server, 8 bits": served | {"weights": "q8_0"},
        }
    return settings


def _long(materials: Materials, scale: Scale) -> Workload:
    """An instruction model answers from five passages, in up to 64 tokens."""
    command = _predict("text_eval", materials.chatting, scale.answered_rows // 8, 64)
    command += [materials.rewritten(5, "{} Answer in detail."), *_ORDINARY_PROMPT]
    return Workload(command, "answering_peers.generate", _batch_sizes(scale) | _servers(scale))


def _quote(materials: Materials, scale: Scale) -> Workload:
    """One row at a time, as `ask` has it."""
    command = _predict("text_eval", materials.chatting, max(1, scale.answered_rows // 24), 200)
    command += [materials.rewritten(1, "Repeat this text word for word."), *_ORDINARY_PROMPT]
    settings: dict[str, Options] = {
        "default": {},
        "prompt lookup": {"prompt_lookup_num_tokens": 10},
    }
    command += ["--data.eval_batch_size=1"]
    return Workload(command, "answering_peers.generate", settings, ("default",))


def _adacad(materials: Materials, scale: Scale) -> Workload:
    command = _predict("text_eval", materials.trained, scale.answered_rows // 3, 32)
    return Workload(
        [*command, *materials.rows("questions"), "--model.decoder=adacad"],
        "answering_peers.adacad",
        {"default": {"use_cache": False}, "with a cache": {}},
    )


def _pope(materials: Materials, scale: Scale, model: str | None = None) -> Workload:
    """A reply is two tokens: yes or no, and the end of the turn."""
    images = max(1, scale.answered_rows // (96 if model else 48))
    command = _predict("vlm_eval", model or materials.vlm, images * POPE_QUESTIONS, 2)
    command += [*materials.rows("pope"), "--data.captions=false"]
    command += ["--data.format=pope"] if materials.given["pope"] else []
    return Workload(command, "answering_peers.generate", _batch_sizes(scale))


WORKLOADS: dict[str, Callable[[Materials, Scale], Workload]] = {
    "squad": partial(_text, rows="squad"),
    "fit": _whole_fit,
    "selfrag": partial(_text, rows="selfrag"),
    "lora": partial(_text, rows="selfrag", lora=True),
    "stage_one": partial(_vlm, config="vlm_pretrain", rows="captions"),
    "stage_two": partial(_vlm, config="vlm_finetune", rows="conversations"),
    "contexts": partial(_shared, kind="contexts"),
    "images": partial(_shared, kind="images"),
    "pairs": _pairs,
    "qa": _qa,
    "long": _long,
    "quote": _quote,
    "pope": _pope,
    "smolvlm": partial(_pope, model="HuggingFaceTB/SmolVLM-256M-Instruct"),
    "adacad": _adacad,
}
