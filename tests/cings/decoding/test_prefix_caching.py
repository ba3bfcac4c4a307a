"""A beginning that prompts share is read once, and no logit changes."""

import numpy as np
import pytest
import torch

import tiny
import tiny_vision
from cings.data.images import LazyImage
from cings.decoding.kv_cache import KvCache
from cings.decoding.prefix_caching import plan_prefill
from cings.models.language_model import LanguageModel

IMAGE = 3
WINDOWED = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}


def related_prompts(random, count):
    """Each branches off an earlier one, so some are equal, and some begin others."""
    prompts = [random.integers(4, 64, 12).tolist()]
    while len(prompts) < count:
        parent = prompts[random.integers(len(prompts))]
        start = parent[: random.integers(1, len(parent) + 4)]
        prompts.append(start + random.integers(4, 64, random.integers(3)).tolist())
    return prompts


@torch.no_grad()
@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("llama", {}), ("gpt2", {}), ("mistral", {"sliding_window": 4}), ("gemma3_text", WINDOWED)],
    ids=str,
)
def test_logits_equal_those_of_each_prompt_alone(architecture, settings):
    model = LanguageModel(tiny.network(architecture, **settings), [1])
    plain = tiny.network(architecture, **settings)
    read = []
    model.blocks[0].register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].shape[1]))
    for seed in range(5):
        prompts = related_prompts(np.random.default_rng(seed), 8)
        continuations = KvCache(model, prompts, (), max_new_tokens=2)
        assert read[-1] < sum(map(len, prompts)) / 2
        for more in ([], [5]):
            expected = [plain(torch.tensor([row + more])).logits[0, -1] for row in prompts]
            found = continuations.logits
            torch.testing.assert_close(found, torch.stack(expected), rtol=1e-4, atol=1e-4)
            continuations.advance([[5]] * 8)


@pytest.mark.parametrize("seed", range(30))
def test_every_token_stands_for_one_with_the_same_past_and_image(seed):
    random = np.random.default_rng(seed)
    choices = [LazyImage.of(tiny_vision.image(colour)) for colour in ("red", "blue")]
    prompts, shown = [], []
    for prompt in related_prompts(random, 10):
        at, image = random.choice([1, 1, 6]), random.choice([*choices, None])
        prompts.append([*prompt[:at], *[IMAGE] * 4 * bool(image), *prompt[at:], 2])
        shown.append(image)
    reading = plan_prefill(prompts, list(filter(None, shown)), IMAGE)

    pasts = [
        (prompt[:end], IMAGE in prompt[:end] and image.digest)
        for prompt, image in zip(prompts, shown, strict=True)
        for end in range(1, len(prompt) + 1)
    ]
    ends = np.cumsum(list(map(len, prompts)))
    read = np.concatenate([np.arange(e - n, e) for e, n in zip(ends, reading.lengths, strict=True)])
    assert [pasts[read[source]] for source in reading.sources] == pasts
    assert reading.ids.tolist() == [pasts[n][0][-1] for n in read]
    assert reading.positions.tolist() == [len(pasts[n][0]) - 1 for n in read]
    owners = [pasts[n][1] for n in read if pasts[n][0][-1] == IMAGE]
    assert owners == [image.digest for image in reading.images for _ in range(4)]


def test_questions_about_one_image_read_it_once():
    red, blue = (LazyImage.of(tiny_vision.image(colour)) for colour in ("red", "blue"))
    prompts = [[9, *[IMAGE] * 4, question] for question in (5, 6, 7, 8)]
    reading = plan_prefill(prompts, [red, blue, red, blue], IMAGE)
    assert reading.images == [red, blue]
    assert sorted(reading.lengths) == [1, 1, 5, 6]
