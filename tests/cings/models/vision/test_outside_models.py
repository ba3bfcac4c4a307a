"""LLaVA models that were made elsewhere, against their own processor and `generate`."""

import copy
import json
from pathlib import Path

import pytest
import torch
import transformers

import tiny
import tiny_vision
from cings import Answerer
from cings.data.examples import Example
from cings.models.vision.source import VlmSource

# Like LLaVA-1.5's, this takes only lists of parts, and writes neither a first token nor a last.
CAPITALS = r"""{%- for m in messages -%}
  {{ m.role | upper + ': ' }}
  {%- for part in m.content if part.type == 'image' %}{{ '<image>\n' }}{% endfor -%}
  {%- for part in m.content if part.type == 'text' %}{{ part.text + ' ' }}{% endfor -%}
{%- endfor -%}
{%- if add_generation_prompt %}ASSISTANT:{% endif -%}"""
# Here the image stands on the header's line, and a reply's header differs from a prompt's.
TAGGED = r"""{%- for m in messages -%}
  {{ '<|im_start|>' + m.role + ' ' }}
  {%- for p in m.content %}{{ '<image>' if p.type == 'image' else '\n' + p.text }}{% endfor -%}
  {{ '<|im_end|>' }}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif -%}"""


def save_llava(folder, style, template):
    tokenizer = copy.deepcopy(tiny.tokenizer(style))
    tokenizer.chat_template = None
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    is_clip = template == CAPITALS
    tower = tiny_vision.save_tower(
        "tower", "clip_vision_model" if is_clip else "siglip_vision_model"
    )
    strategy = {"vision_feature_select_strategy": "default" if is_clip else "full"}
    text = tiny.network(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id).config
    vision = transformers.AutoConfig.from_pretrained(tower)
    config = transformers.LlavaConfig(
        vision_config=vision, text_config=text, image_token_index=len(tokenizer) - 1, **strategy
    )
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    square = {"height": 28, "width": 28}
    images = (
        transformers.CLIPImageProcessor(size={"shortest_edge": 28}, crop_size=square)
        if is_clip
        else transformers.SiglipImageProcessor(size=square)
    )
    transformers.LlavaProcessor(
        images,
        tokenizer,
        14,
        chat_template=template,
        num_additional_image_tokens=int(is_clip),
        **strategy,
    ).save_pretrained(folder)
    return folder


def assert_same_as_plain(folder):
    tiny_vision.image("red").save("red.png")
    content = [{"type": "image", "path": "red.png"}, {"type": "text", "text": "Who built Zed?"}]
    processor = transformers.AutoProcessor.from_pretrained(folder)
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    source = VlmSource(folder)
    turns = Example.from_question("Who built Zed?", id="", origin="").turns
    (prompt,) = source.chat_tokenizer().prompts([Example("1", turns, image="red")], 512)
    assert prompt.ids.tolist() == inputs["input_ids"][0].tolist()
    pixels = source.spec.processor(tiny_vision.image("red"), return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(pixels, inputs["pixel_values"])

    model = transformers.LlavaForConditionalGeneration.from_pretrained(folder)
    output = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0, len(prompt.ids) :]
    answer = Answerer(folder, precision="32", device="cpu").ask(
        "Who built Zed?", image="red.png", max_new_tokens=8
    )
    assert answer == processor.decode(output, skip_special_tokens=True).strip()


@pytest.mark.parametrize(
    ("style", "template"),
    [("llama2", CAPITALS), ("llama2_legacy", CAPITALS), ("qwen", TAGGED)],
    ids=["llama2", "legacy", "qwen"],
)
def test_prompt_image_and_answer_are_the_models_own_also_after_training(stage_two, style, template):
    assert_same_as_plain(save_llava("llava", style, template))
    stage_two.fit("run", "--model.pretrained", "llava")
    assert_same_as_plain("run/export")


def test_a_template_in_the_older_file():
    Path(save_llava("llava", "llama2", CAPITALS), "chat_template.jinja").unlink()
    Path("llava/chat_template.json").write_text(json.dumps({"chat_template": CAPITALS}))
    assert_same_as_plain("llava")
