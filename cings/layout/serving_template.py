"""An export's chat template: the model's own, within one that lays documents out as in training.

A server knows only Jinja, so `templates/documents.jinja` must repeat what `Layout` does. Every
export checks that the two agree.
"""

import json
import logging
from importlib.resources import files
from typing import Any

from jinja2 import TemplateError

from cings.data.examples import Example, Passage
from cings.data.reflection import CLOSE_PASSAGE, OPEN_PASSAGE, RETRIEVE
from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.placement import QUESTION_MARKER, Layout
from cings.layout.rag_prompt import Part, message_parts
from cings.layout.roles import Message, Role

logger = logging.getLogger("cings")

_BEFORE_OWN = "{#- The model's own template follows. #}\n"
_AFTER_OWN = "{{ cings_ending }}"
_QUESTION: Part = ("question", "")
_CONTEXT: Part = ("context", "")
_PASSAGES = (Passage("Ana built it.", "Zed"), Passage("It is old."))
_SAMPLES = [
    Example.from_question("Who?", _PASSAGES[:count], ("Ana",), id="", origin="A sample")
    for count in range(3)
]


def serving_template(chat_tokenizer: ChatTokenizer) -> str:
    """The export's chat template. It warns if a server's prompt would differ from `test`'s."""
    try:
        for prompting in (False, True):
            template = _wrapped(chat_tokenizer, _headers(chat_tokenizer, prompting))
            if all(_agrees(chat_tokenizer, template, sample) for sample in _SAMPLES):
                return template
    except (CingsError, TemplateError, TypeError) as error:
        logger.warning("The chat template failed on a sample: %s", error)
    logger.warning(
        "With this chat template, a server's chat endpoint will not write exactly the prompt that "
        "was trained on. Compare its answers with those of `test` before you rely on it."
    )
    return _wrapped(chat_tokenizer, {"prompting": True, "header": "", "bare_header": ""})


def own_part(template: str) -> str:
    """The model's own template within an export's. Any other template is returned as it is."""
    _, is_wrapped, own = template.partition(_BEFORE_OWN)
    return own.removesuffix(_AFTER_OWN) if is_wrapped else template


def _wrapped(chat_tokenizer: ChatTokenizer, headers: dict[str, Any]) -> str:
    special = {"special_tokens": _special_tokens(chat_tokenizer), "break": "\N{ZERO WIDTH SPACE}"}
    forms = _forms(chat_tokenizer.layout) | headers | special
    settings = json.dumps(forms, ensure_ascii=False)  # That is Jinja too.
    documents = (files("cings.layout") / "templates/documents.jinja").read_text("utf-8")
    own = chat_tokenizer.template.exported.removesuffix("\n")  # as Jinja does with a template
    return f"{{%- set cings_layout = {settings} -%}}\n{documents}{_BEFORE_OWN}{own}{_AFTER_OWN}"


def _special_tokens(chat_tokenizer: ChatTokenizer) -> list[str]:
    """With the added tokens that the template writes, since not all turn markers are special."""
    added = chat_tokenizer.tokenizer.added_tokens_decoder.values()
    written = chat_tokenizer.template.sample
    tokens = (one.content for one in added if one.special or one.content in written)
    return [token for token in tokens if len(token.strip()) > 1]


def _forms(layout: Layout) -> dict[str, Any]:
    """The parts of each message that has passages, and of the only, the first and a later one."""
    prompt = layout.prompt
    forms: dict[str, Any] = {
        "default_system": layout.system.strip(),
        "system": message_parts(prompt.system) if prompt else [],
        "has_context_in_system": bool(prompt and prompt.has_context_in_system),
        "user": [_QUESTION],
        "opening": [],
        "gap": " ",
    }
    if layout.reflection:
        passage = [("", RETRIEVE + OPEN_PASSAGE), ("lines", ""), ("", CLOSE_PASSAGE)]
        forms |= {"opening": [_CONTEXT], "gap": ""}
        return forms | dict.fromkeys(("only", "first", "later"), passage)
    if prompt:
        forms["user"], passage = message_parts(prompt.user), prompt.passage_parts
        later = [("", prompt.separator), *passage]
        return forms | {"only": passage, "first": passage, "later": later}
    context = [
        _CONTEXT,
        *([("", f"{QUESTION_MARKER} "), _QUESTION] if layout.repeat_question else []),
    ]
    if layout.context_side == "output":
        forms["opening"] = [*context, ("", f" {layout.answer_marker}")]
    else:
        forms |= {"user": [_QUESTION, ("", " "), *context], "opening": [("", layout.answer_marker)]}
    numbered = [("number", ""), ("", ": "), ("whole", "")]
    first, later_stem = layout.numbered_markers
    return forms | {
        "only": [("", f"{layout.context_marker} "), ("whole", "")],
        "first": [("", first), *numbered],
        "later": [("", later_stem), *numbered],
    }


def _headers(chat_tokenizer: ChatTokenizer, prompting: bool) -> dict[str, Any]:
    """What training has between the question and the reply, beyond what the own template writes.

    A generation prompt may differ from that, as by a reasoning model's opening mark.
    """

    def header(example: Example) -> str:
        *asked, reply = chat_tokenizer.layout.conversation(example)
        messages = [{"role": one.speaker, "content": _prompt_part(one)} for one in asked]
        own = _rendered(chat_tokenizer, chat_tokenizer.template.exported, messages, prompting)
        prompt = chat_tokenizer.prompt_text(example)
        return prompt.removeprefix(own).removesuffix(_prompt_part(reply))

    bare, grounded, _ = _SAMPLES
    return {"prompting": prompting, "header": header(grounded), "bare_header": header(bare)}


def _prompt_part(message: Message) -> str:
    return "".join(span.text for span in message.content if span.role != Role.RESPONSE)


def _agrees(chat_tokenizer: ChatTokenizer, template: str, example: Example) -> bool:
    (turn,) = example.turns
    messages = [{"role": "user", "content": turn.question}]
    documents = list(map(Passage.as_json, turn.passages))
    served = _rendered(chat_tokenizer, template, messages, True, documents=documents)
    return served == chat_tokenizer.prompt_text(example)


def _rendered(
    chat_tokenizer: ChatTokenizer, template: str, messages: Any, prompting: bool, **more: Any
) -> str:
    text = chat_tokenizer.tokenizer.apply_chat_template(
        messages, chat_template=template, tokenize=False, add_generation_prompt=prompting, **more
    )
    return str(text)
