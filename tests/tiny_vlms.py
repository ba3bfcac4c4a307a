"""Pretrained VLMs' architectures with their real processors, at a tiny size."""

import copy
from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModelForImageTextToText

import tiny

HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 32,
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]},
}
_TEMPLATE = """{{ bos_token }}
{%- for m in messages %}<|start_header_id|>{{ m.role }}{{ '\\n' }}
  {%- if m.content is string %}{{ m.content }}{% else %}
    {%- for part in m.content %}{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}
  {%- endif %}<|eot_id|>
{%- endfor %}
{%- if add_generation_prompt %}<|start_header_id|>assistant{{ '\\n' }}{% endif %}"""
_SIZES = {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.2}
_TOWER = _SIZES | {
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 7,
}


def save_vlm(folder, kind):
    tokenizer = copy.deepcopy(tiny.tokenizer("llama3"))
    tokenizer.pad_token = tokenizer.eos_token
    processor, image, (architecture, text), settings = (KINDS | {"smolvlm": _idefics3})[kind](
        tokenizer
    )
    processor.chat_template = _TEMPLATE.replace("IMAGE", image)
    processor.save_pretrained(folder)
    ends = {"eos_token_id": tokenizer.convert_tokens_to_ids("<|eot_id|>")}
    text_config = tiny.network(architecture, len(tokenizer), **text, **ends).config.to_dict()
    config = AutoConfig.for_model(kind, text_config=text_config, **settings)
    network = AutoModelForImageTextToText.from_config(config)
    torch.manual_seed(0)
    for weight in network.parameters():  # Some projectors start at zero.
        weight.detach().add_(0.1 * torch.randn_like(weight))
    network.save_pretrained(folder)
    return Path(folder)


def _with_tokens(tokenizer, **tokens):
    tokenizer.add_tokens(list(tokens.values()), special_tokens=True)
    tokenizer._set_model_specific_special_tokens(tokens)
    return tokenizer.convert_tokens_to_ids(list(tokens.values()))


def _idefics3(tokenizer):
    """It cuts an image into tiles."""
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    tokenizer.add_tokens([*tiles, "<global-img>"], special_tokens=True)
    sizes = {"size": {"longest_edge": 56}, "max_image_size": {"longest_edge": 28}}
    images = transformers.Idefics3ImageProcessor(**sizes)
    processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=4)
    settings = {"vision_config": _TOWER, "image_token_id": processor.image_token_id}
    return processor, "<image>", ("llama", {}), settings | {"pad_token_id": 1}


def _gemma3(tokenizer):
    """An image's tokens all attend to each other."""
    ids = _with_tokens(tokenizer, boi_token="<boi>", eoi_token="<eoi>", image_token="<soft>")
    images = transformers.Gemma3ImageProcessor(size={"height": 28, "width": 28})
    processor = transformers.Gemma3Processor(images, tokenizer, image_seq_length=4)
    settings = dict(
        zip(("boi_token_index", "eoi_token_index", "image_token_index"), ids, strict=True)
    )
    settings |= {"vision_config": _TOWER, "mm_tokens_per_image": 4}
    return processor, "<boi>", ("gemma3_text", {"head_dim": 8}), settings


def _mistral3(tokenizer):
    """An image keeps its shape, and each of its rows ends in a token."""
    tokenizer.add_tokens(["[IMG]", "[IMG_BREAK]", "[IMG_END]"], special_tokens=True)
    images = transformers.PixtralImageProcessor(size={"longest_edge": 56}, patch_size=7)
    processor = transformers.PixtralProcessor(images, tokenizer, 7, spatial_merge_size=2)
    tower = _TOWER | {"model_type": "pixtral", "image_size": 56}
    settings = {"vision_config": tower, "image_token_index": processor.image_token_id}
    return processor, "[IMG]", ("mistral", {}), settings | {"tie_word_embeddings": False}


def _qwen3_5(tokenizer):
    """An image's tokens have positions in three dimensions."""
    names = ("vision_start", "image", "vision_end", "video")
    ids = _with_tokens(tokenizer, **{f"{name}_token": f"<|{name}|>" for name in names})
    size = {"shortest_edge": 28 * 28, "longest_edge": 56 * 56}
    images = transformers.Qwen2VLImageProcessor(size=size, patch_size=7)
    processor = transformers.Qwen3VLProcessor(
        images, tokenizer, transformers.Qwen3VLVideoProcessor()
    )
    tower = _SIZES | {"depth": 1, "num_heads": 2, "patch_size": 7, "out_hidden_size": 32}
    settings = {f"{name}_token_id": id for name, id in zip(names, ids, strict=True)}
    settings |= {"vision_config": tower | {"num_position_embeddings": 16}}
    return processor, "<|vision_start|><|image|><|vision_end|>", ("qwen3_5_text", HYBRID), settings


KINDS = {"idefics3": _idefics3, "gemma3": _gemma3, "mistral3": _mistral3, "qwen3_5": _qwen3_5}
