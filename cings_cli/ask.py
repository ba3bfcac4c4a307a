"""`ask`: one answer, on standard output."""

import argparse
from collections.abc import Sequence

from cings_cli.model_options import add_model_options


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    add_model_options(parser, "An export, a model folder or a Hub id.")
    parser.add_argument("--question", required=True)
    parser.add_argument("--context", action="append", help="A passage. Repeat it for several.")
    parser.add_argument("--image", help="A picture, for a vision-language model.")
    parser.add_argument("--max_new_tokens", type=int, default=300)
    parser.add_argument("--device", help="By default a GPU, if there is one.")
    parser.add_argument("--precision", choices=["auto", "bf16", "32"], default="auto")
    options = parser.parse_args(arguments)

    from cings import Answerer
    from cings.pictures import Picture
    from cings_cli.process import prepare_process

    prepare_process()
    if options.image is not None:
        Picture.of(options.image).verify()  # before the weights load
    answerer = Answerer(
        options.model,
        device=options.device,
        precision=options.precision,
        trust_remote_code=options.trust_remote_code,
        allow_pickle=options.allow_pickle,
    )
    answer = answerer.ask(
        options.question,
        options.context,
        image=options.image,
        max_new_tokens=options.max_new_tokens,
    )
    print(answer)
