"""`ask`: one answer, on standard output."""

import argparse
from collections.abc import Sequence

from cings_cli.model_options import add_device_option, add_model_options, add_precision_option


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    add_model_options(parser, "An export, a model folder or a Hub id.")
    parser.add_argument("--question", required=True)
    parser.add_argument("--context", action="append", help="A passage. Repeat it for several.")
    parser.add_argument("--image", help="An image, for a vision-language model.")
    parser.add_argument("--max_new_tokens", type=int, default=300)
    parser.add_argument(
        "--decoder",
        "--model.decoder",
        default="greedy",
        help="Or cad, adacad, corg, self_rag or FILE.py:CLASS.",
    )
    parser.add_argument(
        "--decoder_option",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=NUMBER",
        help="One of the decoder's settings, as in alpha=0.5.",
    )
    parser.add_argument(
        "--no_context_adapter", help="A second LoRA adapter, for a question without context."
    )
    add_device_option(parser)
    add_precision_option(parser)
    options = parser.parse_args(arguments)

    from cings import Answerer
    from cings.data.images import LazyImage
    from cings_cli.process import prepare_process

    prepare_process()
    if options.image is not None:
        LazyImage.of(options.image).verify()  # before the weights load
    answerer = Answerer(
        options.model,
        device=options.device,
        precision=options.precision,
        trust_remote_code=options.trust_remote_code,
        allow_pickle=options.allow_pickle,
        decoder=options.decoder,
        decoder_options=dict(options.decoder_option),
        no_context_adapter=options.no_context_adapter,
    )
    answer = answerer.ask(
        options.question,
        options.context,
        image=options.image,
        max_new_tokens=options.max_new_tokens,
    )
    print(answer)


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, not {text!r}") from error
