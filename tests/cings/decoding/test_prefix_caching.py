"""A beginning that prompts share is read once, and no logit changes."""

import numpy as np
import pytest
import torch

import tiny
import tiny_vision
from cings.batches.packing import SharedPrefixes, with_marked_images
from cings.data.images import LazyImage
from cings.decoding.kv_cache import KvCache
from cings.models.language_model import LanguageModel
from plain import related_prompts

IMAGE = 3
WINDOWED = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}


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
        assert read[-1] < 0.6 * sum(map(len, prompts))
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
    shared = planned(prompts, shown)

    computed = {}
    for prompt, image, sources in zip(prompts, shown, shared.sources, strict=True):
        assert shared.ids[sources].tolist() == prompt
        assert shared.positions[sources].tolist() == list(range(len(prompt)))
        for end, source in enumerate(sources, start=1):
            past = prompt[:end], IMAGE in prompt[:end] and image.digest
            assert computed.setdefault(source, past) == past
    assert sorted(computed) == list(range(len(shared.ids)))
    owners = [computed[n][1] for n in np.flatnonzero(shared.ids == IMAGE)]
    assert owners == [shown[row].digest for row in shared.showing for _ in range(4)]


def test_questions_about_one_image_read_it_once():
    red, blue = (LazyImage.of(tiny_vision.image(colour)) for colour in ("red", "blue"))
    prompts = [[9, *[IMAGE] * 4, question] for question in (5, 6, 7, 8)]
    shared = planned(prompts, [red, blue, red, blue])
    assert sorted(shared.showing) == [0, 1] and len(shared.ids) == 2 * (6 + 1)


def planned(prompts, images):
    rows = list(map(np.array, prompts))
    pairs = zip(rows, images, strict=True)
    marked = with_marked_images((row, row == IMAGE, image and image.digest) for row, image in pairs)
    return SharedPrefixes.of(rows, marked)
