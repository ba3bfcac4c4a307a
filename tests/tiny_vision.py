"""Small vision towers of real architectures, and images with rows about them."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel

TOWERS = ("open_clip", "clip", "clip_vision_model", "dinov2", "siglip_vision_model", "vit")
POSITIONS = 4
COLOURS = {"red": (220, 20, 20), "green": (20, 180, 20), "blue": (20, 20, 220)}


def save_tower(folder, kind):
    folder = Path(folder)
    torch.manual_seed(1)  # not the seed of `--model.vision_weights random`
    if kind == "open_clip":
        save_open_clip(folder)
        return folder
    sizes = {
        "hidden_size": 24,
        "intermediate_size": 48,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
    }
    vision = sizes | {"image_size": 28, "patch_size": 14}
    settings = {"vision_config": vision, "text_config": sizes} if kind == "clip" else vision
    AutoModel.from_config(AutoConfig.for_model(kind, **settings)).save_pretrained(folder)
    return folder


def save_open_clip(folder, quick_gelu=True, **vision):
    """Returns open_clip's own model. Every weight is disturbed, so no mix-up goes unseen."""
    import open_clip

    sizes = {"image_size": 28, "patch_size": 14, "width": 24, "head_width": 12, "layers": 3}
    config = {
        "embed_dim": 8,
        "quick_gelu": quick_gelu,
        "vision_cfg": sizes | vision,
        "text_cfg": {"vocab_size": 10, "width": 8, "heads": 2, "layers": 1},
    }
    model = open_clip.CLIP(**config).eval()
    for weight in model.parameters():
        weight.detach().add_(0.1 * torch.randn_like(weight))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return model


def image(colour, size=(50, 36)):
    noise = np.random.default_rng(sum(size)).integers(-20, 20, (size[1], size[0], 3))
    return Image.fromarray((COLOURS[colour] + noise).astype(np.uint8))


def conversation(id, image, *texts):
    messages = [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(texts)]
    return {"id": id, "conversations": messages} | ({"image": image} if image else {})


# The first three differ only in their images.
CHATS = [
    conversation(1, "red.png", "<image>\nWhat is it?", "Ana."),
    conversation("b", "green.png", "What is it?\n<image>", "Bo built it."),
    conversation(3, "blue.png", "<image>\nWhat is it?", "Paris."),
    conversation(3, "blue.png", "<image>\nWho built Zed?", "Cy", "When?", "It opened in 1901."),
    conversation("e", None, "Where is Paris?", "France"),
]


def save_chats(folder):
    (folder / "images").mkdir(parents=True)
    for colour, size in zip(COLOURS, [(50, 36), (30, 70), (28, 28)], strict=True):
        image(colour, size).save(folder / f"images/{colour}.png")
    (folder / "chats.json").write_text(json.dumps(CHATS))
    return folder / "chats.json"
