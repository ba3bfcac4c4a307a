"""`export`: a standalone model from an adapter."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cings.errors import CingsError
from cings_cli.model_options import add_model_options


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    add_model_options(parser, "An adapter to merge, or a full export to convert.")
    parser.add_argument("--out", type=Path, required=True, help="A new folder.")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    options = parser.parse_args(arguments)
    if options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        raise CingsError(f"{options.out} already exists. Choose another --out.")

    import torch

    from cings.models.export import export_model
    from cings.models.loading import load_merged
    from cings.vision.export import export_vlm
    from cings.vision.loading import load_vlm
    from cings.vision.source import VlmSource, open_model
    from cings_cli.process import prepare_process

    prepare_process()
    source = open_model(options.model, options.trust_remote_code, options.allow_pickle)
    encoder = source.encoder()
    training = source.record.training if source.record else {}
    if isinstance(source, VlmSource):
        vlm = load_vlm(source, encoder, torch.float32, packed=False)
        export_vlm(vlm, encoder, training, options.out, options.dtype)
    else:
        model = load_merged(source, encoder, packed=False)
        export_model(model, encoder, training, options.out, options.dtype)
    print(f"The model is in {options.out}.")
