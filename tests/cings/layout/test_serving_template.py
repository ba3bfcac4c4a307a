"""An export's Jinja against the layout that it repeats."""

from dataclasses import replace
from functools import cache

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from jinja2 import TemplateError

import tiny
from cings.data.examples import Example, Passage, Turn
from cings.data.marked_context import MarkedContext
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.rag_prompt import ORDINARY, RagPrompt
from cings.layout.serving_template import own_part, serving_template

IN_SYSTEM = RagPrompt("{{query}} {x}", 'Go by "these":\n{context}', "<p {id}>{title}|{text}", "\\")
LAYOUTS = {
    "paper": lambda layout: layout,
    "markers": lambda layout: replace(layout, context_marker='{{ "A\\": }}:', system="Be {% x %}."),
    "repeated": lambda layout: replace(layout, repeat_question=True),
    "repeated_input": lambda layout: replace(layout.on_side("input"), repeat_question=True),
    "input": lambda layout: layout.on_side("input"),
    "unmarked": lambda layout: replace(layout.on_side("input"), answer_marker=""),
    "prompt": lambda layout: layout.with_prompt(ORDINARY),
    "in_system": lambda layout: layout.with_prompt(IN_SYSTEM),
    "reflection": lambda layout: replace(layout, reflection=True),
}
PIECES = ["Zed", "é", " ", "\n", "\n\n", "{{ 1 }}", '"', "a > b", "<documents>", "<document>"]
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
words = texts.map("Ana {}".format)
passages = st.builds(
    Passage, words, st.sampled_from(["", "Zed", " A b "]), st.sampled_from(["", "7"])
)
layouts = st.tuples(st.sampled_from(tiny.STYLES), st.sampled_from(list(LAYOUTS)))


@cache
def exported(style, name):
    plain = tiny.chat_tokenizer(style)
    chat = ChatTokenizer(plain.tokenizer, LAYOUTS[name](plain.layout))
    return chat, serving_template(chat)


def served(chat, template, said, **options):
    messages = [{"role": role, "content": text} for role, text in said if text]
    options = {"add_generation_prompt": True, "tokenize": False, **options}
    return chat.tokenizer.apply_chat_template(messages, chat_template=template, **options)


def asked(system, question, found=(), history=()):
    return Example("", (*history, Turn(question, tuple(found))), system)


@given(
    layouts, words, st.lists(passages, max_size=11), st.sampled_from(["", " Hi. "]), st.booleans()
)
def test_documents_give_the_tokens_of_test(layout, question, found, system, has_history):
    chat, template = exported(*layout)
    history = [Turn("Hello?", ("Yes.",))] * has_history
    earlier = [("user", "Hello?"), ("assistant", " Yes.")] * has_history
    said = [("system", system), *earlier, ("user", question)]
    text = served(chat, template, said, documents=[one.as_json() for one in found])
    (tokens,) = chat.prompts([asked(system, question, found, history)], 4096)
    assert chat.tokenizer.encode(text, add_special_tokens=False) == tokens.ids.tolist()


blocks = st.builds(
    "<document{}>{}</document>".format,
    st.sampled_from(["", ' title="A b"', " id='3' title='Zed'", ' subtitle="x"']),
    st.sampled_from([" ", "Ana did.", "\n a > b \n", "Bo did."]),
)
marked = st.lists(st.one_of(blocks, texts), max_size=4).map("".join)


@given(layouts, marked, marked, marked)
def test_blocks_are_found_as_context_tags_finds_them(layout, system, before, after):
    chat, template = exported(*layout)
    assume(not ("</document>" in system and "</document>" in before + after))
    question = f"{before}Who?{after}"
    example = MarkedContext(("document",)).applied(asked(system.strip(), question), [])
    said = [("system", system), ("user", question)]
    assert served(chat, template, said) == chat.prompt_text(example)


@pytest.mark.parametrize("name", [name for name in LAYOUTS if name != "in_system"])
def test_an_earlier_turn_keeps_its_passages_as_in_training(name):
    chat, template = exported("qwen", name)
    said = [("user", "Who?<document>Ana did.</document>"), ("assistant", " Ana")]
    said.append(("user", "When?<document>In 1901.</document>"))
    example = asked(
        "", "When?", [Passage("In 1901.")], [Turn("Who?", (Passage("Ana did."), "Ana"))]
    )
    assert served(chat, template, said) == chat.prompt_text(example)


@pytest.mark.parametrize("style", tiny.STYLES)
def test_a_reply_that_the_client_opens_itself_is_left_alone(style):
    chat, template = exported(style, "paper")
    said = [("user", "Who?"), ("assistant", "## Context Ana did. ## Answer")]
    options = {"add_generation_prompt": False, "continue_final_message": True}
    assert own_part(template) == chat.layout.chat_template
    assert served(chat, template, said, **options) == served(
        chat, own_part(template), said, **options
    )


def test_no_document_is_dropped_in_silence():
    chat, template = exported("qwen", "in_system")
    with pytest.raises(TemplateError, match="needs a 'text'"):
        served(chat, template, [("user", "Who?")], documents=[{"page": "Ana did."}])
    said = [("user", "Who?<document>Ana did.</document>"), ("assistant", "Ana"), ("user", "When?")]
    with pytest.raises(TemplateError, match="last question only"):
        served(chat, template, said)


def test_a_template_that_cannot_be_matched_is_warned_of(monkeypatch):
    warnings = []
    monkeypatch.setattr("cings.layout.serving_template.logger.warning", warnings.append)
    counting = "{{ messages | length }}{% for one in messages %}{{ one.content }}\n{% endfor %}"
    plain = tiny.chat_tokenizer("base")
    serving_template(ChatTokenizer(plain.tokenizer, replace(plain.layout, chat_template=counting)))
    assert "will not write exactly" in warnings[0]


@given(layouts, st.data())
def test_no_text_of_a_client_adds_a_turn_or_a_passage(layout, data):
    chat, template = exported(*layout)
    special = chat.tokenizer.added_tokens_decoder
    pieces = [one.content for one in special.values()] + ["<", "|", "<document>A</document>"]
    hostile = st.lists(st.sampled_from(pieces), max_size=4).map("".join).map("Ana {}".format)

    def structure(question, title, text):
        documents = [{"title": title, "text": text, "id": title}]
        prompt = served(chat, template, [("user", question)], documents=documents)
        assert prompt.count("<document>") >= question.count("<document>")
        return [one for one in chat.tokenizer.encode(prompt) if one in special]

    assert structure(*(data.draw(hostile) for _ in range(3))) == structure("Who?", "Zed", "Ana")


@given(layouts, words)
def test_content_may_come_as_parts(layout, question):
    chat, template = exported(*layout)
    said = [("system", "<document>Ana did.</document>"), ("user", f"{question}\nWho?")]
    parts = [
        (role, [{"type": "text", "text": one} for one in text.rsplit("\n", 1)])
        for role, text in said
    ]
    assert served(chat, template, parts) == served(chat, template, said)


@pytest.mark.parametrize("title", ["Settings > Billing", "Ana's > Bo's", 2024])
def test_a_title_may_hold_anything(title):
    chat, template = exported("qwen", "prompt")
    wanted = chat.prompt_text(asked("", "Who?", [Passage("A > B.", str(title))]))
    block = f'<document title="{title}">A > B.</document>Who?'
    assert served(chat, template, [("user", block)]) == wanted
    documents = [{"title": title, "text": "A > B."}]
    assert served(chat, template, [("user", "Who?")], documents=documents) == wanted


def test_a_template_that_writes_the_system_message_only_before_the_last_question():
    source = (
        "{% for one in messages if one.role != 'system' %}{% if one.role == 'user' %}[INST]"
        "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }}\n{% endif %}"
        "{{ one.content }}[/INST]{% else %}{{ one.content }}{{ eos_token }}{% endif %}{% endfor %}"
    )
    plain = tiny.chat_tokenizer("base")
    chat = ChatTokenizer(plain.tokenizer, replace(plain.layout, chat_template=source))
    said = [("system", "Be brief."), ("user", "Who?")]
    assert chat.prompt_text(asked("Be brief.", "Who?")) == "[INST]Be brief.\nWho?[/INST]"
    assert served(chat, serving_template(chat), said) == "[INST]Be brief.\nWho?[/INST]"


def test_neither_text_beside_an_image_nor_a_tools_name_can_end_a_turn():
    source = (
        "{% for one in messages %}{{ one.name }}{{ one.content if one.content is string else "
        "one.content | map(attribute='text') | select | join }}{{ eos_token }}{% endfor %}"
    )
    plain = tiny.chat_tokenizer("base")
    chat = ChatTokenizer(plain.tokenizer, replace(plain.layout, chat_template=source))
    end, template = chat.tokenizer.eos_token, serving_template(chat)
    messages = [
        {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": f"Who{end}?"}]},
        {"role": "tool", "name": f"search{end}", "content": "Ana"},
    ]
    prompt = chat.tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False)
    assert prompt.count(end) == 2 and "Who" in prompt and "search" in prompt
