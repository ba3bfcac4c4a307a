"""`export`: a standalone model from a checkpoint or an adapter."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cings.errors import CingsError
from cings_cli.model_options import add_model_options


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    meaning = "A checkpoint, an adapter to merge, or a full export to convert."
    add_model_options(parser, meaning, "--ckpt_path")
    parser.add_argument("--out", type=Path, required=True, help="A new folder.")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument(
        "--adapter", action="store_true", help="Leave a text checkpoint's adapter unmerged."
    )
    options = parser.parse_args(arguments)
    if options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        raise CingsError(f"{options.out} already exists. Choose another --out.")

    from cings.runs.checkpoint import MANIFEST
    from cings_cli.process import prepare_process

    prepare_process()
    path = Path(options.model).expanduser()
    if path.suffix == ".ckpt" or (path / MANIFEST).exists():
        _export_checkpoint(path, options)
    else:
        _export_model(options)
    print(f"The model is in {options.out}.")


def _export_checkpoint(path: Path, options: argparse.Namespace) -> None:
    from cings.runs.checkpoint import Checkpoint
    from cings_cli.resuming import offering_an_earlier_one
    from lightning_modules import TextModule, VlmModule

    with offering_an_earlier_one(path.resolve()):
        checkpoint = Checkpoint.open(path)
        built_with = checkpoint.record.model
        is_vlm = "vision_tower" in built_with
        if options.adapter and (is_vlm or not built_with["lora_rank"]):
            raise _no_adapter(path)
        module = (VlmModule if is_vlm else TextModule)(
            **built_with,
            export_dtype=options.dtype,
            trust_remote_code=options.trust_remote_code,
            allow_pickle=options.allow_pickle,
        )
        module.export_checkpoint(checkpoint, options.out, merge=not options.adapter)


def _export_model(options: argparse.Namespace) -> None:
    import torch

    from cings.models.export import export_model
    from cings.models.loading import load_merged
    from cings.models.vision.export import export_vlm
    from cings.models.vision.loading import load_vlm
    from cings.models.vision.source import VlmSource, open_model

    if options.adapter:
        raise _no_adapter(options.model)
    source = open_model(options.model, options.trust_remote_code, options.allow_pickle)
    chat_tokenizer = source.chat_tokenizer()
    training = source.record.training if source.record else {}
    if isinstance(source, VlmSource):
        vlm = load_vlm(source, chat_tokenizer, torch.float32, packed=False)
        export_vlm(vlm, chat_tokenizer, training, options.out, options.dtype)
    else:
        model = load_merged(source, chat_tokenizer, packed=False)
        export_model(model, chat_tokenizer, training, options.out, options.dtype)


def _no_adapter(model: object) -> CingsError:
    return CingsError(f"--adapter needs a checkpoint of a text model with LoRA, not {model}.")
