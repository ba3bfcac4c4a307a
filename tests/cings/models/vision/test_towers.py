"""Our features against open_clip's and transformers' own."""

from pathlib import Path

import open_clip
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file, save_file
from transformers import AutoModel

import tiny_vision
from cings import CingsError
from cings.data.images import LazyImage
from cings.models.vision.source import VlmSource
from cings.models.vision.tower import VisionTower

IMAGES = [tiny_vision.image("red"), tiny_vision.image("blue", (30, 70))]


@pytest.fixture
def tower(base_model):
    def load(name, **options):
        source = VlmSource(str(base_model), vision_tower=str(name), **options)
        spec = source.spec
        return VisionTower(source.new_tower.load(), spec)

    return load


def features(tower):
    return tower([LazyImage.of(image) for image in IMAGES])


def pixels(tower):
    return tower.spec.processor(IMAGES, return_tensors="pt")["pixel_values"]


@pytest.mark.parametrize("quick_gelu", [True, False])
def test_features_equal_open_clips_second_last_block(tower, quick_gelu):
    theirs = tiny_vision.save_open_clip(Path("clip"), quick_gelu).visual
    ours = tower("clip")
    (expected,) = theirs.forward_intermediates(
        pixels(ours), indices=[-2], intermediates_only=True, output_fmt="NLC"
    )["image_intermediates"]
    assert expected.shape == (2, tiny_vision.POSITIONS, 24)
    torch.testing.assert_close(features(ours), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "weights"),
    [("ViT-B-32-quickgelu", "base_patch32"), ("ViT-L-14-quickgelu", "large_patch14")],
)
def test_openais_weights_give_open_clips_features(tower, name, weights):
    if not try_to_load_from_cache(
        f"timm/vit_{weights}_clip_224.openai", "open_clip_model.safetensors"
    ):
        pytest.skip(f"{name} has not been downloaded")
    theirs, ours = open_clip.create_model(name, pretrained="openai").visual.eval(), tower(name)
    with torch.no_grad():
        (expected,) = theirs.forward_intermediates(
            pixels(ours), indices=[-2], intermediates_only=True, output_fmt="NLC"
        )["image_intermediates"]
    assert (features(ours) - expected).norm() < 1e-4 * expected.norm()


def test_images_are_prepared_as_in_open_clips_evaluation(tower):
    ours = tower(tiny_vision.save_tower("clip", "open_clip"))
    transform = open_clip.image_transform(28, is_train=False)
    expected = torch.stack([transform(image) for image in IMAGES])
    # Two implementations of bicubic may differ by a level of 255, or 0.015, in each direction.
    torch.testing.assert_close(pixels(ours), expected, rtol=0, atol=0.031)


def test_padding_centres_the_image_on_the_mean_colour(tower):
    padded = pixels(tower(tiny_vision.save_tower("clip", "open_clip"), image_fit="pad"))[1]
    assert padded[:, :, [0, 3, -4, -1]].abs().max() < 0.02
    assert padded[2, :, 14].min() > 1


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (3, 40), (40, 1)])
def test_a_tiny_image_is_not_mistaken_for_its_channels(tower, size):
    ours = tower(tiny_vision.save_tower("clip", "open_clip"))
    red, green, blue = ours.spec.pixels(LazyImage.of(tiny_vision.image("red", size)))[0]
    assert red.min() > 0 > max(green.max(), blue.max())


@pytest.mark.parametrize("kind", tiny_vision.TOWERS[1:])
def test_features_equal_transformers_second_last_block_and_the_last_never_runs(tower, kind):
    ours = tower(tiny_vision.save_tower("tower", kind))
    theirs = AutoModel.from_pretrained("tower")
    states = getattr(theirs, "vision_model", theirs)(pixels(ours), output_hidden_states=True)
    blocks = next(part for part in ours.modules() if isinstance(part, torch.nn.ModuleList))
    blocks[-1].register_forward_pre_hook(lambda *_: pytest.fail("the last block ran"))
    expected = states.hidden_states[-2][:, -tiny_vision.POSITIONS :]
    torch.testing.assert_close(features(ours), expected)


def test_dinov2_takes_other_sizes_and_its_own_colours(tower):
    folder = tiny_vision.save_tower("dino", "dinov2")
    stored = '{"crop_size": {"height": 42, "width": 42}, "image_mean": [0, 0, 0]}'
    (folder / "preprocessor_config.json").write_text(stored)
    assert features(tower(folder)).shape == (2, 9, 24)
    assert features(tower(folder, image_size=56)).shape == (2, 16, 24)
    assert pixels(tower(folder)).min() >= 0


def test_a_classifier_without_a_pooler_is_the_same_tower_each_time(tower):
    path = tiny_vision.save_tower("vit", "vit") / "model.safetensors"
    save_file({name: w for name, w in load_file(path).items() if "pooler" not in name}, path)
    assert tower("vit").fingerprint == tower("vit").fingerprint


@pytest.mark.parametrize("kind", ["open_clip", "dinov2"])
def test_random_weights_are_opt_in_and_always_the_same(tower, kind):
    folder = tiny_vision.save_tower("tower", kind)
    next(folder.glob("*.safetensors")).unlink()
    with pytest.raises(CingsError, match=r"tower has no .*safetensors"):
        tower(folder)
    first, second = (tower(folder, vision_weights="random") for _ in "12")
    assert torch.equal(features(first), features(second))


@pytest.mark.parametrize(
    ("name", "size", "positions"), [(None, 224, 256), ("ViT-L-14-336-quickgelu", 336, 576)]
)
def test_the_default_is_openais_vit_l_14(base_model, name, size, positions):
    spec = VlmSource(str(base_model), vision_tower=name).spec
    assert (spec.size, spec.positions, spec.width, spec.layer) == (size, positions, 1024, -2)
    assert (spec.config.num_hidden_layers, spec.config.hidden_act) == (24, "quick_gelu")
    assert spec.mean == pytest.approx((0.48145466, 0.4578275, 0.40821073))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ViT-L-14", {}, "trained with QuickGELU.* --model.vision_tower ViT-L-14-quickgelu"),
        ("ViT-L-14", {"vision_weights": "laion9"}, "has no weights 'laion9'.* laion2b"),
        ("ViT-L-15", {}, "is no folder, and no name in open_clip"),
        ("RN50-quickgelu", {}, "is not a standard CLIP ViT"),
        ("ViT-B-16-SigLIP", {"vision_weights": "webli"}, "is not a standard CLIP ViT"),
        (  # Weights that are in hardly anyone's cache.
            "ViT-B-32",
            {"vision_weights": "commonpool_s_s13m_b4k"},
            "Cannot download the weights.* --model.vision_weights",
        ),
        ("ViT-L-14-quickgelu", {"image_size": 336}, "takes 224 pixels only"),
        ("clip", {"vision_weights": "weights.bin"}, "allow_pickle"),
        ("clip", {"vision_weights": "other/open_clip_model.safetensors"}, "does not hold the"),
        ("dino", {"image_size": 30}, "must be a multiple of 14"),
        ("dino", {"vision_weights": "openai"}, "brings its own weights"),
    ],
)
def test_a_tower_that_would_give_wrong_features_is_refused(tower, name, options, message):
    tiny_vision.save_open_clip(Path("clip"))
    tiny_vision.save_open_clip(Path("other"), layers=2)
    tiny_vision.save_tower("dino", "dinov2")
    with pytest.raises(CingsError, match=message):
        tower(name, **options)
