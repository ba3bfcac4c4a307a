import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from cings.data.examples import Example, Passage, Turn
from cings.layout.roles import Role


def encode(chat_tokenizer, reply, limit, question="Who built Zed?"):
    (tokens,) = chat_tokenizer.training_rows([Example("1", (Turn(question, reply),))], limit)
    return tokens


def texts_of(chat_tokenizer, tokens, role):
    return [span.text for span in chat_tokenizer.decode_spans(tokens) if span.role == role]


@pytest.mark.parametrize("style", tiny.STYLES)
@pytest.mark.parametrize("side", ["output", "input"])
@given(sizes=st.lists(st.integers(1, 30), min_size=1, max_size=3), limit=st.integers(1, 250))
def test_only_context_is_cut_and_never_within_a_character(style, side, sizes, limit):
    chat_tokenizer = tiny.chat_tokenizer(style, side)
    reply = sum(((Passage("Zed 橋 " * size), "Ana") for size in sizes), ())
    whole, cut = encode(chat_tokenizer, reply, 10_000), encode(chat_tokenizer, reply, limit)
    if cut is None:
        assert sum(whole.roles != Role.CONTEXT) + len(sizes) > limit
        return
    assert len(cut.ids) == len(whole.ids) - cut.removed <= limit
    assert bool(cut.removed) == (len(whole.ids) > limit)
    for role in (Role.TEMPLATE, Role.INSTRUCTION, Role.RESPONSE):
        assert texts_of(chat_tokenizer, cut, role) == texts_of(chat_tokenizer, whole, role)
    kept, passages = (texts_of(chat_tokenizer, row, Role.CONTEXT) for row in (cut, whole))
    assert kept
    assert all(map(str.startswith, passages, kept))


def test_twenty_passages_lose_the_last_ones_and_keep_the_question():
    chat_tokenizer = tiny.chat_tokenizer("llama3")
    passages = [Passage(f"Zed opened in {year}.") for year in range(1901, 1921)]
    (prompt,) = chat_tokenizer.prompts(
        [Example.from_question("When?", passages, id="1", origin="")], 80
    )
    text = chat_tokenizer.tokenizer.decode(prompt.ids)
    assert len(prompt.ids) <= 80
    assert "When?" in text
    assert "## Context1: Zed opened in 1901.\n\nContext2: Zed opened in 1902." in text
    assert "1920" not in text
    assert text.endswith(" ## Answer")


def test_the_longest_context_is_cut_first():
    chat_tokenizer = tiny.chat_tokenizer("llama3")
    reply = (Passage("Zed " * 200), "Ana", Passage("Zed opened in 1901."), "1901")
    tokens = encode(chat_tokenizer, reply, limit=80)
    assert len(tokens.ids) == 80
    assert texts_of(chat_tokenizer, tokens, Role.CONTEXT)[1] == " Zed opened in 1901."


def test_a_row_that_is_too_long_without_its_context_is_given_up():
    chat_tokenizer = tiny.chat_tokenizer("llama3")
    assert encode(chat_tokenizer, (Passage("Zed"), "Ana " * 100), limit=80) is None
    assert encode(chat_tokenizer, ("Ana",), limit=80, question="Who? " * 100) is None


@given(place=st.integers(0, 5), limit=st.integers(30, 200), cites=st.booleans())
def test_a_row_that_is_trained_on_shows_its_answer(place, limit, cites):
    chat_tokenizer = tiny.chat_tokenizer("llama3")
    passages = [Passage(f"Zed opened in {1901 + n}. It is old.", gold=False) for n in range(5)]
    passages.insert(place, Passage("Zed is old, and was built by Ana.", gold=True))
    reply = (*passages, f"Ana [{place + 1}]" if cites else "Ana")
    example = Example("1", (Turn("Who built Zed?", reply),), answers=("Ana",))
    (tokens,) = chat_tokenizer.training_rows([example], limit)
    if tokens:
        shown = texts_of(chat_tokenizer, tokens, Role.CONTEXT)
        (found,) = (n for n, text in enumerate(shown) if "Ana" in text)
        assert len(tokens.ids) <= limit and (found == place or not cites)
    else:
        alone = encode(chat_tokenizer, (passages[place], "Ana"), 10_000)
        assert cites or len(alone.ids) > limit
