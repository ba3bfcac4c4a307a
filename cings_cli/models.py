"""The small commands that take a model: `ask`, `export` and `general`.

Each imports what it needs only once it runs, so that its `--help` waits for no torch.
"""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cings.errors import CingsError, require_share
from cings.runtime.storage import is_occupied
from cings_cli.options import Loading
from cings_cli.parser import path

if TYPE_CHECKING:
    from cings.runs.checkpoint import Checkpoint

Precision = Literal["auto", "bf16", "32"]


def ask(
    *,
    model: str,
    question: str,
    context: Sequence[str] = (),
    image: Sequence[str] = (),
    max_new_tokens: int = 300,
    decoder: str = "greedy",
    decoder_options: dict[str, float] | None = None,
    no_context_adapter: str | None = None,
    precision: Precision = "auto",
    loading: Loading,
) -> None:
    """
    Args:
        model: An export, a model folder or a Hub id.
        question: What to ask.
        context: A passage. Repeat it for several.
        image: An image, for a VLM. Repeat it for several.
        max_new_tokens: The most tokens in the answer.
        decoder: Or cad, adacad, corg, self_rag or FILE.py:CLASS.
        decoder_options: The decoder's settings, as in {alpha: 0.5}.
        no_context_adapter: A second LoRA adapter, for a question without context.
        precision: auto is bf16 where the hardware has it.
    """
    from cings import Answerer
    from cings.data.images import LazyImage
    from cings_cli.process import prepare_process

    prepare_process()
    for name in image:
        LazyImage.of(name).verify()  # before the weights load
    answerer = Answerer(
        model,
        precision=precision,
        decoder=decoder,
        decoder_options=decoder_options,
        no_context_adapter=no_context_adapter,
        **asdict(loading),
    )
    print(answerer.ask(question, context, image=image, max_new_tokens=max_new_tokens))


def export(
    *,
    model: str,
    out: Path,
    dtype: Literal["float32", "bfloat16", "float16"] = "float32",
    adapter: bool = False,
    false_refusals: float | None = None,
    force: bool = False,
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
) -> None:
    """
    Args:
        model: A checkpoint, an adapter to merge, or a full export to convert.
        out: A new folder.
        dtype: The weights' number format.
        adapter: Leave a checkpoint's adapter unmerged.
        false_refusals: The share of answerable held-out questions that the model may refuse. By
            default it stays as it is.
        force: Export a model that its run found worse than the one that it started from.
        trust_remote_code: Run code that comes with the model.
        allow_pickle: Load .bin weights if there are no others.
    """
    require_share("--false_refusals", false_refusals)
    if is_occupied(out):
        raise CingsError(f"{out} already exists. Choose another --out.")

    from cings.models.export import convert_model
    from cings.models.export_verdict import ExportVerdict
    from cings.models.refusal_dial import NO_DIAL
    from cings.models.vision.opening import open_model
    from cings.runs.checkpoint import MANIFEST, Checkpoint
    from cings.runs.resuming import suggest_previous_checkpoint
    from cings_cli.process import prepare_process

    prepare_process()
    folder = path(model)
    trust: dict[str, Any] = {"trust_remote_code": trust_remote_code, "allow_pickle": allow_pickle}
    with suggest_previous_checkpoint(folder.resolve()):
        is_checkpoint = folder.suffix == ".ckpt" or (folder / MANIFEST).exists()
        checkpoint = Checkpoint.open(folder) if is_checkpoint else None
        built_with = checkpoint.record.model if checkpoint else {}
        if adapter and ("vision_tower" in built_with or not built_with.get("lora_rank")):
            raise CingsError(
                f"--adapter needs a checkpoint of a text model or a pretrained VLM with LoRA, "
                f"not {folder}."
            )
        verdict = ExportVerdict.of(_export_of(checkpoint) if checkpoint else folder)
        if verdict and not force:
            verdict.refuse_if_worse(model)
        if not checkpoint:
            convert_model(open_model(model, **trust), out, dtype, false_refusals)
        elif false_refusals is not None:
            raise CingsError(f"{folder} is a checkpoint. {NO_DIAL}")
        elif not checkpoint.record.layout:
            raise CingsError(f"{folder} is of your own module. Use its `load_from_checkpoint`.")
        else:
            from lightning_modules import TextModule, VlmModule  # Only a checkpoint needs them.

            kind = VlmModule if "freeze_language_model" in built_with else TextModule
            module = kind(**built_with, **trust, export_dtype=dtype)
            module.export_checkpoint(checkpoint, out, merge=not adapter)
    if verdict:
        verdict.write(out)
    print(f"The model is in {out}.")


def _export_of(checkpoint: "Checkpoint") -> Path:
    """The run's export if it has the same weights, and else the checkpoint's own folder."""
    from cings.models.record import is_export_of
    from cings.runs.folder import RunFolder

    export = RunFolder(checkpoint.folder.resolve().parent.parent).export
    return export if is_export_of(export, checkpoint.record.training) else checkpoint.folder


def general(
    *,
    model: str,
    tasks: str | None = None,
    include_path: Path | None = None,
    limit: int | None = None,
    shots: int | None = None,
    batch_size: int = 8,
    out: Path | None = None,
    overwrite: bool = False,
    print_config: bool = False,
    precision: Precision = "auto",
    loading: Loading,
) -> None:
    """
    Args:
        model: An export, an adapter, a model folder or a Hub id.
        tasks: Names with commas, each perhaps NAME:METRIC. By default the paper's eight.
        include_path: A folder of your own tasks, in the harness's YAML.
        limit: Use only each task's first rows.
        shots: Examples in each prompt. By default the task's own.
        batch_size: The most rows to score at once.
        out: The run folder. By default the export's own.
        overwrite: Measure again what the run folder has.
        print_config: Check and show the options, and run nothing.
        precision: auto is bf16 where the hardware has it.
    """
    options = dict(locals())
    from cings.evaluation.general import GeneralTasks
    from cings.models.source import ModelSource
    from cings.runs.folder import RunFolder, run_of
    from cings.runtime.devices import open_device
    from cings.scoring.scores import PAPER_TASKS
    from cings_cli.process import prepare_process

    names = list(PAPER_TASKS) if tasks is None else tasks.split(",")
    chosen = GeneralTasks(names, include_path, limit, shots, batch_size)
    if print_config:
        print(json.dumps(options, indent=2, default=str))
        return
    prepare_process()
    source = ModelSource(model, loading.trust_remote_code, loading.allow_pickle)
    device, folder = open_device(loading.device), RunFolder(out or run_of(path(model)))
    with redirect_stdout(sys.stderr), folder.owned([folder.general]):
        scores = chosen.measure(source, device, precision, folder, overwrite)
    print(json.dumps(scores, indent=2))
