"""An export's README, with an example that needs nothing from cings."""

import json
from pathlib import Path

from cings.models.architecture import is_causal_lm
from cings.models.language_model import LanguageModel
from cings.models.record import ExportRecord
from cings.models.refusal_dial import RefusalDial
from cings.runtime.storage import could_be_hub_id

_HEAD = """\
---
library_name: {library}
pipeline_tag: {task}
{base_model}tags:
- cings
---

# {title}

Trained with cings, which implements
[Context-Informed Grounding Supervision](https://arxiv.org/abs/2506.15480).

```json
{training}
```
"""

_REFUSALS = """
## Refusals

{dial}
`cings export --model MODEL --out NEW --false_refusals 0.02` makes a copy that refuses less readily.
"""
_DIAL_NEEDS_MERGING = "Outside cings, this holds only once that command has merged the adapter.\n"

_USAGE = """
## Give it context

The chat template takes `documents`, and puts them where the model has learnt to find them.

```python
{imports}

path = {path!r}
tokenizer = AutoTokenizer.from_pretrained(path)
model = {loader}.from_pretrained(path)
{settings}
messages = [{{"role": "user", "content": "Who built the Zed bridge?"}}]
documents = [{{"title": "", "text": "The Zed bridge was built by Ana Okoro in 1901."}}]
inputs = tokenizer.apply_chat_template(
    messages, documents=documents, add_generation_prompt=True, return_dict=True, return_tensors="pt"
)
output = model.generate(**inputs, max_new_tokens=64)
answer = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
print(answer.strip())
```

For a question without context, leave `documents` out.

## Serve it

A client that can send only messages writes each passage into the system message or its last user
message, as `<document title="Zed">Ana built Zed.</document>`. Ask at temperature 0.
{closing}
| server | steps | run by the cings project |
|---|---|---|
| transformers | `transformers serve MODEL` | yes |
| llama.cpp | `python convert_hf_to_gguf.py MODEL --outtype q8_0 --outfile model.gguf`, \
then `llama-server -m model.gguf --jinja` | yes |
| vLLM | `vllm serve MODEL` | no |
| Ollama | Write `FROM ./model.gguf` into `Modelfile`, and run `ollama create NAME`. Ollama \
ignores this template, so send the text of `apply_chat_template` to `/api/generate`, with \
`"raw": true` | yes |
"""

_MERGE_FIRST = """
Merge this adapter first, with `cings export --model ADAPTER --out MODEL`,
which keeps the template and the stop token.
"""
_QUANTISED = """
This adapter was trained on its base in NF4. The merged model has those same weights, where the
example above has the unquantised ones.
"""


def loading_code(model: LanguageModel, is_adapter: bool, beside: str) -> dict[str, str]:
    """For an example that also imports the class `beside` from transformers."""
    is_causal = is_causal_lm(model.causal_lm)
    if not is_adapter:
        is_text = is_causal and beside == "AutoTokenizer"
        loader = "AutoModelForCausalLM" if is_text else "AutoModelForImageTextToText"
        return {
            "imports": f"from transformers import {loader}, {beside}",
            "loader": loader,
            "settings": "",
        }
    loader = "AutoPeftModelForCausalLM" if is_causal else "AutoPeftModel"
    return {
        "imports": f"from peft import {loader}\n"
        f"from transformers import {beside}, GenerationConfig",
        "loader": loader,
        "settings": "model.generation_config = GenerationConfig.from_pretrained(path)"
        "  # in place of the base model's\n",
    }


def card_head(record: ExportRecord, title: str, library: str, task: str) -> str:
    base = str(record.training.get("base_model", ""))
    on_hub = could_be_hub_id(base) and not Path(base).exists()
    return _HEAD.format(
        title=title,
        library=library,
        task=task,
        base_model=f"base_model: {base}\n" if on_hub else "",
        training=json.dumps(record.training, indent=2, ensure_ascii=False),
    )


def model_card(
    record: ExportRecord, path: str, model: LanguageModel, dial: RefusalDial | None
) -> str:
    is_adapter = model.is_adapter
    title = "A LoRA adapter" if is_adapter else "A fine-tuned language model"
    head = card_head(record, title, "peft" if is_adapter else "transformers", "text-generation")
    quantised = _QUANTISED if "quantization" in record.training else ""
    closing = _MERGE_FIRST + quantised if is_adapter else ""
    code = loading_code(model, is_adapter, "AutoTokenizer")
    if dial:
        head += _REFUSALS.format(dial=dial) + (_DIAL_NEEDS_MERGING if is_adapter else "")
    return head + _USAGE.format(**code, closing=closing, path=path)
