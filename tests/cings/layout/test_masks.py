from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from cings.data.examples import Example, Passage, Turn
from cings.errors import CingsError
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.placement import Layout
from cings.layout.roles import Objective, Role

every_style = pytest.mark.parametrize("style", tiny.STYLES)
both_sides = pytest.mark.parametrize("side", ["output", "input"])

BUILT, OPENED = Passage("Zed was built by Ana."), Passage("Zed opened in 1901.")
ONE_PAIR = Turn("Who built Zed?", (BUILT, "Ana"))
TWO_PAIRS = Turn("Who built Zed, and when?", (BUILT, "Ana built it.", OPENED, "It opened in 1901."))
NO_CONTEXT = Turn("Where is Zed?", ("Paris",))
END = {
    "llama2": " </s>",
    "llama2_legacy": " </s>",
    "llama3": "<|eot_id|>",
    "qwen": "<|im_end|>",
    "base": "<|end_of_text|>",
}

words = st.text(st.characters(codec="utf-8", exclude_characters="▁"), max_size=12)
hazards = st.sampled_from(
    ["Ana", " ", "\n", ".", "## Answer", "</s>", "<|eot_id|>", "{{ x }}", "é"]
)
texts = st.lists(words | hazards, min_size=1, max_size=4).map("".join).filter(str.strip)
pairs = st.tuples(st.lists(texts.map(Passage), max_size=2), texts).map(lambda p: (*p[0], p[1]))
replies = st.lists(pairs, min_size=1, max_size=3).map(lambda found: sum(found, ()))
conversations = st.lists(st.builds(Turn, texts, replies), min_size=1, max_size=2)


def encode(chat_tokenizer, *turns):
    (tokens,) = chat_tokenizer.training_rows([Example("1", turns)], limit=10_000)
    return tokens


def texts_of(chat_tokenizer, tokens, *roles):
    return [span.text for span in chat_tokenizer.decode_spans(tokens) if span.role in roles]


def without_blanks(text):
    return "".join(text.split())


def test_the_passage_opens_the_assistants_turn():
    chat_tokenizer = tiny.chat_tokenizer("qwen")
    assert [
        (s.role.label, s.text)
        for s in chat_tokenizer.decode_spans(encode(chat_tokenizer, ONE_PAIR))
    ] == [
        ("template", "<|im_start|>system\nYou are helpful.<|im_end|>\n<|im_start|>user\n"),
        ("instruction", "Who built Zed?"),
        ("template", "<|im_end|>\n<|im_start|>assistant\n"),
        ("marker", "## Context"),
        ("context", " Zed was built by Ana."),
        ("marker", " ## Answer"),
        ("response", " Ana<|im_end|>"),
    ]


@pytest.mark.parametrize(
    ("side", "reply", "user", "assistant"),
    [
        ("input", (BUILT, "Ana"), "Q ### Context: Zed was built by Ana.", "### Answer Ana"),
        ("output", (Passage("b", "T"), "c"), "Q", "## Context T b ## Answer c"),
        (
            "output",
            (Passage("a"), Passage("b"), "c"),
            "Q",
            "## Context1: a\n\nContext2: b ## Answer c",
        ),
    ],
)
def test_placement_is_the_papers(side, reply, user, assistant):
    messages = Layout("").on_side(side).messages(Turn("Q", reply))
    assert ["".join(span.text for span in spans) for spans in messages] == [user, assistant]


def test_a_repeated_question_carries_no_loss_and_is_never_cut():
    plain = tiny.chat_tokenizer("qwen")
    chat_tokenizer = ChatTokenizer(plain.tokenizer, replace(plain.layout, repeat_question=True))
    whole = encode(chat_tokenizer, ONE_PAIR)
    (cut,) = chat_tokenizer.training_rows([Example("1", (ONE_PAIR,))], len(whole.ids) - 3)
    assert texts_of(chat_tokenizer, cut, Role.RESPONSE) == [" Ana<|im_end|>"]
    assert texts_of(chat_tokenizer, cut, Role.INSTRUCTION) == ["Who built Zed?", " Who built Zed?"]


def test_without_an_answer_marker_the_assistant_starts_as_it_does_without_context():
    layout = replace(Layout("").on_side("input"), answer_marker="")
    user, assistant = layout.messages(ONE_PAIR)
    assert "".join(span.text for span in user) == f"Who built Zed? ### Context: {BUILT}"
    assert assistant == layout.messages(Turn("Who built Zed?", ("Ana",)))[1]
    with pytest.raises(CingsError, match="cannot be empty"):
        replace(layout, context_side="output")


@every_style
def test_every_response_between_passages_carries_loss(style):
    chat_tokenizer = tiny.chat_tokenizer(style)
    tokens = encode(chat_tokenizer, TWO_PAIRS)
    expected = [" Ana built it.", f" It opened in 1901.{END[style]}"]
    assert texts_of(chat_tokenizer, tokens, Role.RESPONSE) == expected
    assert texts_of(chat_tokenizer, tokens, Role.CONTEXT) == [f" {BUILT}", f" {OPENED}"]


@every_style
@both_sides
def test_every_reply_of_a_chat_carries_loss_and_no_question_does(style, side):
    chat_tokenizer = tiny.chat_tokenizer(style, side, system="Be brief.")
    tokens = encode(chat_tokenizer, ONE_PAIR, NO_CONTEXT, ONE_PAIR)
    supervised = [text.lstrip(" ") for text in texts_of(chat_tokenizer, tokens, Role.RESPONSE)]
    assert supervised == [f"{answer}{END[style]}" for answer in ("Ana", "Paris", "Ana")]


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (Objective("cings"), " Ana"),
        (Objective("cings", supervise_markers=True), "## Context ## Answer Ana"),
        (Objective("context_supervised"), " Zed was built by Ana. Ana"),
    ],
)
def test_an_objective_chooses_the_roles_with_loss(objective, expected):
    chat_tokenizer = tiny.chat_tokenizer("llama3")
    tokens = encode(chat_tokenizer, ONE_PAIR)
    supervised = tokens.ids[objective.loss_mask(tokens.roles)]
    assert chat_tokenizer.tokenizer.decode(supervised) == f"{expected}<|eot_id|>"


@pytest.mark.parametrize("style", ["llama2", "llama2_legacy", "llama3", "qwen"])
def test_ids_are_those_of_the_models_own_chat_template(style):
    own = tiny.tokenizer(style)
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where is Zed?"},
        {"role": "assistant", "content": "Paris"},
        {"role": "user", "content": "Who built Zed?"},
        {"role": "assistant", "content": "## Context Zed was built by Ana. ## Answer Ana"},
    ]
    expected = own.apply_chat_template(messages, return_dict=True)["input_ids"]
    after_last_reply = 1 if style == "qwen" else 0  # a line break, which nothing would learn from
    tokens = encode(tiny.chat_tokenizer(style, system="Be brief."), NO_CONTEXT, ONE_PAIR)
    assert tokens.ids.tolist() == expected[: len(expected) - after_last_reply]


@every_style
def test_a_row_has_the_start_token_once_or_not_at_all(style):
    ids = encode(tiny.chat_tokenizer(style), ONE_PAIR).ids.tolist()
    starts = [n for n, token in enumerate(ids) if token == tiny.tokenizer(style).bos_token_id]
    assert starts == ([] if style == "qwen" else [0])


@every_style
@both_sides
@given(turns=conversations)
def test_roles_hold_exactly_their_text_whatever_it_says(style, side, turns):
    chat_tokenizer = tiny.chat_tokenizer(style, side)
    tokens = encode(chat_tokenizer, *turns)
    normalizer = chat_tokenizer.tokenizer.backend_tokenizer.normalizer
    normalised = normalizer.normalize_str if style == "qwen" else str
    responses = normalised("".join(f" {turn.response}{END[style]}" for turn in turns))
    supervised = "".join(texts_of(chat_tokenizer, tokens, Role.RESPONSE))
    assert without_blanks(supervised) == without_blanks(responses)
    # Special tokens that the text only spells out stay text.
    ends = tokens.ids == chat_tokenizer.end_of_turn_id
    assert np.sum(ends & (tokens.roles != Role.TEMPLATE)) == len(turns)


@every_style
@both_sides
@given(history=st.lists(st.builds(Turn, texts, replies), max_size=1), question=texts, reply=pairs)
def test_the_prompt_is_the_training_row_up_to_its_response(style, side, history, question, reply):
    chat_tokenizer = tiny.chat_tokenizer(style, side)
    turns = (*history, Turn(question, reply))
    row = encode(chat_tokenizer, *turns)
    (prompt,) = chat_tokenizer.prompts([Example("1", turns)], limit=10_000)
    assert row.ids[: len(prompt.ids)].tolist() == prompt.ids.tolist()
    assert row.roles[len(prompt.ids) - 1] != Role.RESPONSE
    assert set(row.roles[len(prompt.ids) :]) == {Role.RESPONSE}


def test_a_header_that_ends_in_a_space_lends_it_to_the_response():
    template = "{% for m in messages %}{{ 'Answer: ' + m.content + '\n' }}{% endfor %}"
    chat_tokenizer = ChatTokenizer(tiny.tokenizer("base"), Layout(template))
    tokens = encode(chat_tokenizer, NO_CONTEXT)
    supervised = chat_tokenizer.tokenizer.convert_ids_to_tokens(
        tokens.ids[tokens.roles == Role.RESPONSE]
    )
    assert supervised == ["ĠParis", "<|end_of_text|>"]


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages[0].content }}",
        "{{ raise_exception('no') }}",
        "{% for m in messages %}{{ m.content | lower }}{% endfor %}",
        "{% if %}",
    ],
)
def test_a_template_that_cannot_be_followed_is_refused(template):
    with pytest.raises(CingsError, match="chat template cannot write"):
        ChatTokenizer(tiny.tokenizer("base"), Layout(template))
