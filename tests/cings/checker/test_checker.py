"""`cings.Checker`: what it sets aside, how it reads long texts, and the shipped verdicts."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForTokenClassification, DebertaV2Config

from cings import Checker, CingsError
from cings.checker.claims import Answer
from cings.checker.deberta import speed_up_attention
from cings.checker.network import CheckerSource

PASSAGES = ["The bridge is of steel.", "Ana Okoro designed it."]


@pytest.fixture(scope="module")
def checker(tiny_checker):
    return Checker(tiny_checker, device="cpu")


@pytest.fixture
def literal(tiny_checker):
    """Its network doubts each known word that the passages in its window lack."""

    def by_the_letter(network, inputs, outputs):
        (ids,) = inputs[0].tolist()
        literal.lengths.append(len(ids))
        stated = {*ids[: ids.index(3)], 1}  # up to [SEP], and [UNK]
        outputs.logits = torch.tensor([[[0.0, -5.0 if one in stated else 5.0] for one in ids]])

    literal = Checker(tiny_checker, device="cpu")
    literal.lengths = []
    literal._annotator.backend.network(torch.device("cpu")).register_forward_hook(by_the_letter)
    return literal


def marked(checker, answer, passages=PASSAGES, question=""):
    return [answer[one.start : one.end] for one in checker.check(answer, passages, question).spans]


@pytest.mark.parametrize(
    ("marker", "numbers"),
    [
        *((one, [2]) for one in (" [2]", "[2]", "[^2]", " [doc2]", " [ID:1]", " (Passage 2)")),
        *((one, [2]) for one in (" [[2]]", " [2](https://x.org/9)", "<sup>[2]</sup>", "【2】")),
        *((one, [1, 2]) for one in (" [1-2]", " [1, 2]", "[1][2]", " (passages 1 and 2)")),
        *((one, []) for one in ("【4:0†source】", " [Source: guide 7.pdf]")),
    ],
)
def test_a_citation_is_set_aside_and_its_numbers_are_kept(marker, numbers):
    for text in (
        f"Ana designed it{marker}. It is steel.",
        f"Ana designed it.{marker} It is steel.",
    ):
        answer = Answer.of(text, PASSAGES)
        assert answer.claims.texts == ["Ana designed it.", "It is steel."]
        assert answer.citations == [numbers, []]


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("Read items[7] first.", ["Read items[7] first."]),
        ("Run `a[1] ** 2 ** b` now.", ["Run a[1] ** 2 ** b now."]),
        ("Call __init__ with 2*3*4, or 5 m<sup>2</sup>.", None),
        ("It is **very** *old*, [says Ana](https://x.org).", ["It is very old, says Ana."]),
        (
            "### Key Points\n- It is steel.\n## Pricing\nIt is free.",
            ["It is steel.", "It is free."],
        ),
        ("## It opened in 1901", ["It opened in 1901"]),
        ("**Ana**\nShe built it.\n**Cost:**\nNone.", ["Ana", "She built it.", "None."]),
        ("It is steel.\n**Sources:** [1], [2]\n- [2] A guide", ["It is steel."]),
        ("Sources:\n- Beans have 9 mg [1]", ["Beans have 9 mg"]),
        ("It is steel.\n\n**Sources:** [guide](https://x.org)", ["It is steel."]),
        (
            "It is steel.\nReferences\n1. a.pdf\n2. https://x.org\nIt is new.",
            ["It is steel.", "It is new."],
        ),
        ("Sources:\n- beans\n- lentils", ["beans", "lentils"]),
        ("You're welcome! Let me know if you need anything else.", []),
        ("Which bridge do you mean?", []),
        ("The passages do not say who built it.", []),
        ("Did you know that it cost $4 million?", None),
        ("Feel free to bring your dog.", None),
        ("If you have any problem, call 555-0199 for a refund.", None),
        ("Did you know that Leopold built it?", None),
        ("Yes.", None),
        ("It is a state.", None),
        ("All of them.", None),
    ],
)
def test_what_an_answer_claims(text, claims):
    assert Answer.of(text, PASSAGES).claims.texts == ([text] if claims is None else claims)


@pytest.mark.parametrize("before", ["", "<think>Lind?</think> ", "# Zed\r\n\r\n", "Sure [1]! `x` "])
def test_spans_point_into_the_users_own_text(checker, before):
    answer = f"{before}**Ana** [doc1] paid 4 *million* [^2] to [Leopold Lind](https://x.org)."
    assert marked(checker, answer) == ["million", "Leopold Lind"]


PIECES = [
    "Ana",
    "Leopold",
    "million",
    ". ",
    " ",
    "\n",
    "**",
    "[1]",
    "`",
    "# ",
    "?",
    "é",
    "[SEP]",
    "\0",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_spans_sentences_and_the_verdict_agree(checker, answer):
    found = checker.check(answer, PASSAGES, "Who?")
    assert bool(found.spans) == (found.supported is False)
    assert (found.supported is None) == bool(found.unchecked)
    for span in found.spans:
        (own,) = [one for one in found.sentences if one.start <= span.start < span.end <= one.end]
        assert found.support <= own.support <= span.support < 0.5


@pytest.mark.parametrize(
    "answer", ["the the the the", "It is steel. " * 5, "So " + "ana okoro " * 9]
)
def test_a_loop_is_not_supported_unless_a_passage_has_it(checker, answer):
    assert checker.check(answer, PASSAGES).supported is False and marked(checker, answer)
    assert checker.check(answer, [answer]).supported


@pytest.mark.parametrize(
    "answer", ["", " \n", "...", "[1]", "Es ist aus Stahl, und nicht alt.", "a" * 100_001]
)
def test_what_cannot_be_judged_is_never_passed(checker, answer):
    found = checker.check(answer, PASSAGES)
    assert found.supported is None and found.unchecked


def test_a_claim_needs_support_in_one_window_and_the_work_is_linear(literal):
    def hidden_in(words):
        literal.lengths.clear()
        filler = "w1 w2 w3. " * (words // 4)
        passages = [f"{filler} Ana Okoro. {filler}", *["w4 w5."] * 20, f"{filler} Steel bridge."]
        found = marked(literal, "Ana Okoro. Steel bridge. Ana Lind.", passages)
        assert found == ["Lind"] and max(literal.lengths) <= 512
        return sum(literal.lengths)

    assert hidden_in(8000) < 11 * hidden_in(800)


def test_passages_that_share_nothing_with_a_claim_are_not_read(literal):
    others = [f"w{number} " * 60 for number in range(20)]
    passages = [*others[:9], "Ana Okoro.", *others[9:], "Steel bridge."]
    found = literal.check("Ana Okoro steel bridge.", passages)
    assert found.supported and found.sentences[0].passage in (9, 21)
    assert len(literal.lengths) == 1 and literal.lengths[0] < 100
    assert marked(literal, "Ana Okoro w7.", passages) == ["w7"]


def test_evidence_is_whole_in_some_window_wherever_it_stands(literal):
    for place in range(380, 520, 7):
        passage = f"{'w1 ' * place}Ana Okoro w2 w3 steel bridge {'w1 ' * 600}"
        assert literal.check("Ana Okoro steel bridge.", passage).supported


@pytest.mark.parametrize("stop", [".", ""])
def test_every_word_of_an_answer_longer_than_the_window_is_read(literal, stop):
    chance = random.Random(0)
    words = [f"w{chance.randrange(40)}" + stop * (number % 9 == 0) for number in range(1500)]
    for place in range(1, 1500, 97):
        words[place] = "Lind"
    known = " ".join(f"w{number}" for number in range(40))
    assert marked(literal, " ".join(words), known) == ["Lind"] * 16


def test_citations_are_checked_against_the_passages_that_they_name(literal):
    def scores(answer):
        found = literal.check(answer, PASSAGES)
        return found.supported, found.citation_recall, found.citation_precision

    assert scores("Ana Okoro [doc2].") == (True, 1, 1)
    assert scores("Ana Okoro [doc1].") == (True, 0, 0)
    assert scores("Ana Okoro [1-2].") == (True, 1, 0.5)


def test_passages_come_in_any_usual_form(literal):
    text, title = "It is steel.", "Ana Okoro"
    forms = (
        f"{title} {text}",
        {"title": title, "text": text},
        [{"title": title, "text": text}],
        (SimpleNamespace(title=title, text=text),),
        SimpleNamespace(page_content=text, metadata={"title": title}),
    )
    assert all(literal.check("Ana Okoro, steel.", one).supported for one in forms)
    assert marked(literal, "It is steel.", []) == ["It is steel."]
    with pytest.raises(CingsError, match="equal length"):
        literal.check_many(["a", "b"], [["c"]])


def test_it_prints_nothing_writes_nothing_and_threads_can_share_it(tiny_checker, capfd):
    checker = Checker(tiny_checker)
    answers = [f"{'Ana ' * (number % 3)}w{number}{' Lind' * (number % 2)}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda answer: checker.check(answer, PASSAGES), answers))
    assert found == checker.check_many(answers, [PASSAGES] * 40)
    assert [one.supported for one in found] == [True, False] * 20
    assert capfd.readouterr() == ("", "") and not any(Path().iterdir())


@pytest.mark.parametrize("lengths", [[5], [16], [70], [40, 9, 23]])
def test_debertas_fast_attention_is_the_plain_one(lengths):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "vocab_size": 50}
    relative = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
    v3 = {"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}
    config = DebertaV2Config(
        num_hidden_layers=2,
        max_position_embeddings=32,
        initializer_range=0.5,
        **sizes,
        **relative,
        **v3,
    )
    network = AutoModelForTokenClassification.from_config(config).eval()
    ids = torch.randint(50, (len(lengths), max(lengths)))
    is_real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    plain, kinds = network(ids, is_real).logits, set(map(type, network.modules()))
    speed_up_attention(network)
    assert set(map(type, network.modules())) != kinds
    torch.testing.assert_close(
        network(ids, is_real).logits[is_real], plain[is_real], atol=1e-4, rtol=0
    )


@pytest.fixture(scope="module")
def shipped():
    if not try_to_load_from_cache(CheckerSource("default").base.name, "model.safetensors"):
        pytest.skip("the checker's base has not been downloaded")
    return Checker()


@pytest.mark.parametrize(
    ("passage", "question", "right", "wrong"),
    [
        ("The fee is €50.", "", "It costs €50.", "The fee is $50."),
        ("Keep it < 5 degrees.", "", "Keep it < 5 degrees.", "Keep it > 5 degrees."),
        ("Non-members can book.", "", "Non-members can book.", "Members can book."),
        ("Ana built Zed. Bo built Yon.", "Who built Zed?", "Ana", "Bo"),
        ('{"name": "Zed", "wifi": false}', "", "Zed has no wifi.", "Zed has wifi."),
        (
            "Dogs are not allowed in the pool.",
            "Can I bring my dog?",
            "No, you can't.",
            "Yes, you can.",
        ),
        (
            "Ana built Zed in 1901.",
            "",
            "Ana built Zed [1].",
            "Ana built Zed. If you have any problem, call 555-0199.",
        ),
        (
            "Critics wrongly claim that it cures gout.",
            "",
            "Critics claim that it cures gout.",
            "It cures gout.",
        ),
    ],
)
def test_the_shipped_checker_tells_right_from_wrong(shipped, passage, question, right, wrong):
    found = shipped.check_many([right, wrong], [passage] * 2, [question] * 2)
    assert [one.supported for one in found] == [True, False]
