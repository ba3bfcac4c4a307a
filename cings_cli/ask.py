"""`ask`: one answer, on standard output."""

from collections.abc import Sequence

from cings_cli.parser import Parser, mapping


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = Parser.of(command, description, "--model MODEL --question TEXT [options]")
    parser.add_model(help="An export, a model folder or a Hub id.")
    add = parser.add_argument
    add("--question", required=True, help="What to ask.")
    add("--context", action="append", help="A passage. Repeat it for several.")
    add("--image", action="append", help="An image, for a VLM. Repeat it for several.")
    add("--max_new_tokens", type=int, default=300, help="The most tokens in the answer.")
    meaning = "Or cad, adacad, corg, self_rag or FILE.py:CLASS."
    add("--decoder", "--model.decoder", default="greedy", help=meaning)
    meaning = "The decoder's settings, as in {alpha: 0.5}."
    parser.add_mapping("--decoder_options", "--model.decoder_options", of=float, help=meaning)
    add("--no_context_adapter", help="A second LoRA adapter, for a question without context.")
    parser.add_device()
    parser.add_precision()
    options = parser.parse_args(arguments)
    decoder_options = mapping(options, "decoder_options", float)

    from cings import Answerer
    from cings.data.images import LazyImage
    from cings_cli.process import prepare_process

    prepare_process()
    for image in options.image or ():
        LazyImage.of(image).verify()  # before the weights load
    answerer = Answerer(
        options.model,
        device=options.device,
        precision=options.precision,
        trust_remote_code=options.trust_remote_code,
        allow_pickle=options.allow_pickle,
        decoder=options.decoder,
        decoder_options=decoder_options,
        no_context_adapter=options.no_context_adapter,
    )
    answer = answerer.ask(
        options.question,
        options.context,
        image=options.image,
        max_new_tokens=options.max_new_tokens,
    )
    print(answer)
