"""Gives the relative error of a VLM's first gradient in bf16, layer by layer.

python -m benchmarks.precision runs/quickstart-vlm/backbone/export

It does so with and without a token before the image. With --base, it also says how much of
the backbone's own fine-tuning is left once its weights are rounded to bf16.
"""

import argparse
import json
from dataclasses import replace
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from benchmarks.measure import print_header, print_row
from cings.batches.packing import PackedBatch, TrainingRow
from cings.data.examples import Example
from cings.data.images import LazyImage
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Role
from cings.models.loading import load_model
from cings.models.source import ModelSource
from cings.models.vision.llava import VisionLanguageModel
from cings.models.vision.source import VlmSource
from cings.synthesis.drawings import shapes
from cings_cli.process import prepare_process

_ROWS, _DRAWS = 8, 7
_LAYOUTS = ("image first", "token first")


def _captions(chat_tokenizer: ChatTokenizer) -> PackedBatch:
    files, rows = shapes(_ROWS, 1, seed=0), []
    for row in json.loads(files["captions.json"]):
        name, caption = row["image"], row["conversations"][1]["value"]
        example = Example.from_question("", (), (caption,), id=name, origin=name)
        (tokens,) = chat_tokenizer.training_rows([replace(example, image=name)], limit=2048)
        assert tokens
        image = LazyImage(name, files[f"images/{name}"].__bytes__)
        rows.append(
            TrainingRow(name, tokens.ids, tokens.roles, tokens.roles == Role.RESPONSE, image)
        )
    return PackedBatch.of(rows)


def _gradients(model: VisionLanguageModel, batch: PackedBatch, bf16: bool) -> list[Tensor]:
    """The projector's, and then each block's."""
    model.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        loss = model(batch).mean()
    loss.backward()
    return [
        torch.cat([weight.grad.ravel() for weight in part.parameters() if weight.grad is not None])
        for part in (model.projector, *model.blocks)
    ]


def _errors(model: VisionLanguageModel, batch: PackedBatch) -> list[str]:
    """For each part, the median over new projectors, since one draw says little."""
    draws = []
    for seed in range(_DRAWS):
        torch.manual_seed(seed)
        model.projector.linear_1.reset_parameters()
        pairs = zip(*(_gradients(model, batch, bf16) for bf16 in (False, True)), strict=True)
        draws.append([float((rounded - exact).norm() / exact.norm()) for exact, rounded in pairs])
    return [f"{median(errors):.0%}" for errors in zip(*draws, strict=True)]


@torch.no_grad()
def _print_rounding(blocks: nn.Module, base: str) -> None:
    start = parameters_to_vector(
        ModelSource(base).load_network(torch.float32).model.layers.parameters()
    )
    trained = parameters_to_vector(blocks.parameters())
    update, seen = trained - start, trained.bfloat16().float() - start.bfloat16().float()
    kept = (seen * update).sum() / update.square().sum()
    print(
        f"In bf16, {(seen == 0).float().mean():.0%} of the blocks' weights are still those of "
        f"{base}, and {kept:.0%} of the update is left along its own direction.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.precision", description=__doc__)
    parser.add_argument("model", help="A language model.")
    parser.add_argument("--base", help="The Llama-like model that it was trained from.")
    parser.add_argument("--tower", default="ViT-B-32-quickgelu")
    parser.add_argument("--image_size", type=int)
    options = parser.parse_args()
    prepare_process()
    source = VlmSource(options.model, vision_tower=options.tower, image_size=options.image_size)
    model = load_model(source, source.chat_tokenizer(), torch.float32).train()
    assert isinstance(model, VisionLanguageModel)
    layouts = (replace(source.layout, captions=True, opening_token=on) for on in (False, True))
    batches = [_captions(source.chat_tokenizer(layout)) for layout in layouts]
    if options.base:
        _print_rounding(model.blocks, options.base)
    errors = [_errors(model, batch) for batch in batches]
    for weight in model.network.parameters():  # From here on, only the arithmetic differs.
        weight.detach().copy_(weight.bfloat16())
    errors += [_errors(model, batch) for batch in batches]
    print_header("part", *_LAYOUTS, *(f"{name}, weights rounded" for name in _LAYOUTS))
    for number, row in enumerate(zip(*errors, strict=True)):
        print_row(f"block {number}" if number else "projector", *row)


if __name__ == "__main__":
    main()
