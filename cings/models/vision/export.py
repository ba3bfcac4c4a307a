"""Writes a VLM with its processor. One that we have assembled becomes a LLaVA."""

import copy
import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from cings.data.examples import IMAGE_TOKEN
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.models.language_model import LanguageModel
from cings.models.model_card import card_head, loading_code
from cings.models.record import ExportRecord
from cings.models.saving import exported_tokenizer, save_network
from cings.models.vision.llava import VisionLanguageModel, as_llava

# Processors pass a message as typed parts, where a language model's template expects a string.
_PARTS_TO_STRINGS = r"""{%- set flat = namespace(messages=[]) -%}
{%- if default_system and messages[0]['role'] != 'system' -%}
  {%- set flat.messages = [{'role': 'system', 'content': default_system}] -%}
{%- endif -%}
{%- for message in messages -%}
  {%- set content = message['content'] -%}
  {%- if content is not string -%}
    {%- set images = content | selectattr('type', 'equalto', 'image') | list | length -%}
    {%- set texts = content | selectattr('type', 'equalto', 'text') | map(attribute='text') -%}
    {%- set content = '<image>\n' * images + texts | join -%}
  {%- endif -%}
  {%- set flat.messages = flat.messages + [{'role': message['role'], 'content': content}] -%}
{%- endfor -%}
{%- set messages = flat.messages -%}
"""

_USAGE = """
## Show it an image

```python
{imports}

path = {path!r}
processor = AutoProcessor.from_pretrained(path)
model = {loader}.from_pretrained(path)
{settings}
image, question = "image.jpg", "What is in the image?"
content = [{{"type": "image", "path": image}}, {{"type": "text", "text": question}}]
inputs = processor.apply_chat_template(
    [{{"role": "user", "content": content}}],
    add_generation_prompt=True,
    tokenize=True,
    return_dict=True,
    return_tensors="pt",
)
output = model.generate(**inputs.to(model.dtype), max_new_tokens=64)
answer = processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
print(answer.strip())
```
"""
_CAPTIONS_ONLY = """
This model has had the first stage only. It writes a caption, whatever the question.
"""


def vlm_card(record: ExportRecord, path: str, model: LanguageModel) -> str:
    is_adapter = model.is_adapter and not isinstance(model, VisionLanguageModel)
    library = "peft" if is_adapter else "transformers"
    head = card_head(record, "A vision-language model", library, "image-text-to-text")
    usage = _USAGE.format(**loading_code(model, is_adapter, "AutoProcessor"), path=path)
    return head + (_CAPTIONS_ONLY if record.layout and record.layout.captions else "") + usage


def save_processor(own: Any, chat_tokenizer: ChatTokenizer, folder: Path) -> None:
    processor = copy.copy(own)
    processor.tokenizer = exported_tokenizer(chat_tokenizer)
    processor.chat_template = _processor_template(chat_tokenizer)
    processor.save_pretrained(folder)


def save_vlm(
    model: VisionLanguageModel, chat_tokenizer: ChatTokenizer, folder: Path, dtype: str
) -> None:
    """One standalone model, with its tower and with any adapter folded in."""
    llava, spec = as_llava(model), model.tower.spec
    save_network(llava, folder, dtype, partial(_published_name, spec.config.model_type))
    transformers.LlavaProcessor(
        spec.processor,
        exported_tokenizer(chat_tokenizer),
        patch_size=spec.config.patch_size,
        vision_feature_select_strategy=llava.config.vision_feature_select_strategy,
        num_additional_image_tokens=spec.class_tokens,
        chat_template=_processor_template(chat_tokenizer),
    ).save_pretrained(folder)


def _published_name(tower_type: str, name: str) -> str:
    """vLLM knows CLIP and SigLIP only by the longer names of the published LLaVA models."""
    if not tower_type.endswith("_vision_model"):
        return name
    return re.sub(r"^(model\.vision_tower\.)(?!vision_model\.)", r"\1vision_model.", name)


def _processor_template(chat_tokenizer: ChatTokenizer) -> str:
    if chat_tokenizer.layout.captions:
        return (
            "{{ "
            + json.dumps(chat_tokenizer.caption_opening + IMAGE_TOKEN, ensure_ascii=False)
            + " }}"
        )
    if chat_tokenizer.layout.typed_template:
        return chat_tokenizer.template.exported
    system = json.dumps(
        chat_tokenizer.layout.system.strip(), ensure_ascii=False
    )  # a Jinja string too
    setting = "{%- set default_system = " + system + " -%}\n"
    return setting + _PARTS_TO_STRINGS + chat_tokenizer.template.exported
