"""`export`: a standalone model from a checkpoint or an adapter."""

from collections.abc import Sequence

from cings.errors import CingsError, require_share
from cings.runtime.storage import is_occupied
from cings_cli.parser import Parser, path


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = Parser.of(command, description, "--model PATH --out DIR [options]")
    meaning = "A checkpoint, an adapter to merge, or a full export to convert."
    parser.add_model("--ckpt_path", help=meaning)
    add = parser.add_argument
    add("--out", type=path, required=True, help="A new folder.")
    dtypes = ["float32", "bfloat16", "float16"]
    add("--dtype", choices=dtypes, default="float32", help="The weights' number format.")
    parser.add_switch("--adapter", help="Leave a checkpoint's adapter unmerged.")
    meaning = "The share of answerable held-out questions that the model may refuse."
    add("--false_refusals", type=float | None, help=f"{meaning} By default as it is.")
    options = parser.parse_args(arguments)
    require_share("--false_refusals", options.false_refusals)
    if is_occupied(options.out):
        raise CingsError(f"{options.out} already exists. Choose another --out.")

    from cings.models.export import convert_model
    from cings.models.refusal_dial import NO_DIAL
    from cings.models.vision.opening import open_model
    from cings.runs.checkpoint import MANIFEST, Checkpoint
    from cings.runs.resuming import offering_an_earlier_one
    from cings_cli.process import prepare_process
    from lightning_modules import TextModule, VlmModule

    prepare_process()
    model = path(options.model)
    trust = {name: options[name] for name in ("trust_remote_code", "allow_pickle")}
    with offering_an_earlier_one(model.resolve()):
        is_checkpoint = model.suffix == ".ckpt" or (model / MANIFEST).exists()
        checkpoint = Checkpoint.open(model) if is_checkpoint else None
        built_with = checkpoint.record.model if checkpoint else {}
        is_vlm = "freeze_language_model" in built_with
        if options.adapter and ("vision_tower" in built_with or not built_with.get("lora_rank")):
            raise CingsError(
                f"--adapter needs a checkpoint of a text model or a pretrained VLM with LoRA, "
                f"not {model}."
            )
        if checkpoint and options.false_refusals is not None:
            raise CingsError(f"{model} is a checkpoint. {NO_DIAL}")
        if checkpoint:
            kind = VlmModule if is_vlm else TextModule
            module = kind(**built_with, **trust, export_dtype=options.dtype)
            module.export_checkpoint(checkpoint, options.out, merge=not options.adapter)
        else:
            source = open_model(options.model, **trust)
            convert_model(source, options.out, options.dtype, options.false_refusals)
    print(f"The model is in {options.out}.")
