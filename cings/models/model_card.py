"""An export's README, with an example that needs nothing from cings."""

import json
from pathlib import Path

from cings.data.examples import Example, Passage
from cings.layout.placement import Layout
from cings.layout.roles import Role, Span
from cings.models.record import ExportRecord
from cings.runtime.locations import could_be_hub_id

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

_USAGE = """
## Give it context

{placement} The model stops by itself.

```python
{imports}

path = {path!r}
tokenizer = AutoTokenizer.from_pretrained(path)
model = {loader}.from_pretrained(path)
{settings}
question = "Who built the Zed bridge?"
context = "The Zed bridge was built by Ana Okoro in 1901."
messages = [
{messages}
]
inputs = tokenizer.apply_chat_template(
    messages, {opening}=True, return_dict=True, return_tensors="pt"
)
output = model.generate(**inputs, max_new_tokens=64)
answer = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
print(answer.strip())
```

Without context, send the question alone as the last message, with `add_generation_prompt=True` and
no `continue_final_message`.
{closing}"""

_PLACEMENT = {
    "output": "The passage goes at the start of the **assistant's** message, which is left open.",
    "input": "The passage goes in the **user's** message, after the question.",
    "prompt": "The passage goes into the prompt that the model was trained with.",
    "reflection": "This is a Self-RAG model: the passage opens the **assistant's** message, "
    "between its tags. `cings ask --decoder self_rag` also lets it choose among passages.",
}
_FULL_MODEL = {
    "imports": "from transformers import AutoModelForCausalLM, AutoTokenizer",
    "loader": "AutoModelForCausalLM",
    "settings": "",
    "closing": "",
}
_ADAPTER = {
    "imports": "from peft import AutoPeftModelForCausalLM\n"
    "from transformers import AutoTokenizer, GenerationConfig",
    "loader": "AutoPeftModelForCausalLM",
    "settings": "model.generation_config = GenerationConfig.from_pretrained(path)"
    "  # in place of the base model's\n",
    "closing": "\nFor one standalone model, call `model.merge_and_unload()`, or run\n"
    "`cings export --model ADAPTER --out FOLDER`, which also keeps the layout and stop token.\n",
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


def model_card(record: ExportRecord, path: str, is_adapter: bool) -> str:
    title = "A LoRA adapter" if is_adapter else "A fine-tuned language model"
    head = card_head(record, title, "peft" if is_adapter else "transformers", "text-generation")
    own = next((kind for kind in ("reflection", "prompt") if getattr(record.layout, kind)), None)
    return head + _USAGE.format(
        **(_ADAPTER if is_adapter else _FULL_MODEL),
        placement=_PLACEMENT[own or record.layout.context_side],
        path=path,
        messages=_messages(record.layout),
        opening="continue_final_message"
        if record.layout.answer_marker
        else "add_generation_prompt",
    )


def _messages(layout: Layout) -> str:
    """Python source for the messages, taken from the layout itself so that it cannot drift."""
    example = Example.from_question("?", [Passage(".")], (".",), id="", origin="")
    *asked, reply = layout.conversation(example)
    contents = {one.speaker: _expression(one.content) for one in asked}
    if layout.answer_marker:
        contents["assistant"] = _expression(reply.content[:-1])
    return "\n".join(
        f"    {{'role': {role!r}, 'content': {content}}}," for role, content in contents.items()
    )


def _expression(spans: list[Span]) -> str:
    fields = {Role.INSTRUCTION: "{question}", Role.CONTEXT: "{context}"}
    if not any(span.role in fields for span in spans):
        return repr("".join(span.text for span in spans))
    text = "".join(
        span.text.replace(span.text.strip(), fields[span.role])
        if span.role in fields
        else span.text.replace("{", "{{").replace("}", "}}")
        for span in spans
    )
    return "question" if text == "{question}" else f"f{text!r}"
