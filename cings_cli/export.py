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

    from cings.layout.encoder import Encoder
    from cings.models.export import export_model
    from cings.models.loading import load_merged
    from cings.models.source import ModelSource
    from cings_cli.process import prepare_process

    prepare_process()
    source = ModelSource(options.model, options.trust_remote_code, options.allow_pickle)
    encoder = Encoder(source.tokenizer, source.layout)
    training = source.record.training if source.record else {}
    model = load_merged(source, encoder, packed=False)
    export_model(model, encoder, training, options.out, options.dtype)
    print(f"The model is in {options.out}.")
