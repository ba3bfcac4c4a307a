"""The checker behind the commands, and the scores that rest on it."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import tiny
from cings import CingsError, evaluate
from cings.checker.citations import cited_passages, recall_and_precision
from cings.checker.classifier import TokenClassifier
from cings.scoring import UnsupportedRate
from cings.scoring.matching import rouge_l
from cings.scoring.sentences import citations_in, sentence_spans
from cings.scoring.words import is_english
from command_line import curves
from files import read_json, read_rows, write_rows
from judge_server import material_of

CONTEXT = ["The Zed bridge opened in 1901. It is made of steel.", "Ana Okoro designed the bridge."]
RIGHT, INVENTED = (
    "Ana Okoro designed the bridge.",
    "It cost 40 million dollars, paid by King Leopold.",
)


def row(prediction, **more):
    return {
        "question": "What is known of Zed?",
        "context": CONTEXT,
        "prediction": prediction,
        **more,
    }


@pytest.fixture
def check(cings, tiny_checker):
    def checked(rows, *more, out="run", **how):
        options = ("--predictions", write_rows("rows.jsonl", rows), "--checker", tiny_checker)
        outcome = cings("score", "--task=faithfulness", *options, "--out", out, *more, **how)
        stored = Path(out, "eval/faithfulness/predictions.jsonl")
        return outcome, stored.exists() and read_rows(stored)

    return checked


@pytest.mark.parametrize(("change", "checked_again"), [((), 2), (("--refusals=[steel]",), 3)])
def test_a_stopped_check_goes_on(check, monkeypatch, change, checked_again):
    rows = [row(f"{(RIGHT, INVENTED)[n % 2]} See part {n}.") for n in range(150)]
    _, whole = check(rows, *change, out="whole")
    verdicts, batches = TokenClassifier.verdicts, []

    def stopping_once(*arguments):
        batches.append(arguments)
        if len(batches) == 2:
            raise CingsError("Stopped.")
        return verdicts(*arguments)

    monkeypatch.setattr(TokenClassifier, "verdicts", stopping_once)
    check(rows, refused=True)
    journal = Path("run/eval/faithfulness/checked.jsonl")
    journal.write_text(journal.read_text() + '{"digest": "cut off')
    assert check(rows, *change)[1] == whole
    assert len(batches) == 2 + checked_again and not journal.exists()


def test_each_sentence_gets_its_support_and_its_passage(check):
    answer = f"Sure!\n1. {RIGHT} {INVENTED}"
    outcome, (mixed, right, refusal) = check([row(answer), row(RIGHT), row("I don't know.")])
    found = [(answer[one["start"] : one["end"]], one["passage"]) for one in mixed["sentences"]]
    assert found == [("Sure!", None), (RIGHT, 1), (INVENTED, None)]
    assert mixed["support"] == mixed["sentences"][2]["support"] < 0.1 < 0.9 < right["support"]
    assert [answer[one["start"] : one["end"]] for one in mixed["spans"]] == ["million", "Leopold"]
    flags = [(one["supported"], one["refusal"]) for one in (mixed, right, refusal)]
    assert flags == [(False, False), (True, False), (True, True)]
    assert outcome.json["unsupported_rate"] == 50
    assert outcome.json["refusal_rate"] == pytest.approx(100 / 3)
    assert not outcome.json.keys() & {"accuracy", "false_refusals", "citation_recall"}


def test_correct_and_false_refusals_come_together(check):
    rows = [row("Weiss nicht", answerable=False), row("Weiss nicht"), row(RIGHT), row(RIGHT)]
    scores = check(rows, "--refusals=[weiss nicht]")[0].json
    assert (scores["correct_refusals"], scores["false_refusals"]) == (100, pytest.approx(100 / 3))


def test_what_cannot_be_checked_is_counted_and_in_no_rate(check):
    german = "Die Brücke wurde von Ana gebaut, und sie ist aus Stahl."
    outcome, rows = check(
        [row(german), row("Yes.", question=""), row(RIGHT), row(RIGHT, context=[])]
    )
    assert [one["supported"] for one in rows] == [None, None, True, False]
    assert (outcome.json["unchecked_rows"], outcome.json["unsupported_rate"]) == (2, 50)
    assert "not in English" in outcome.err and "bare yes or no" in rows[1]["unchecked"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Zażółć gęślą jaźń było bardzo miłe.", False),
        ("桥是安娜建造的。", False),
        ("El puente fue construido por Ana en 1901.", False),
        ("plot,yield_t_per_ha,price_per_tonne", True),
        ("Gabriel García Márquez", True),
        ("El Niño and La Niña warm the sea.", True),
        ("flour, sugar, eggs, crème fraîche, butter, salt, milk, yeast", True),
    ],
)
def test_english_is_told_from_other_languages(text, expected):
    assert is_english(text) == expected


def test_rows_without_context_and_other_models_are_refused(check, span_reader):
    assert (
        "--columns '{context: NAME}'"
        in check([{"prediction": "A", "src": "A"}], refused=True)[0].err
    )
    assert "is no checker" in check([row("A")], "--checker", span_reader, refused=True)[0].err


def test_an_answer_without_citations_scores_nothing_if_others_have_them(check):
    rows = [row(f"It is made of steel.[1] {RIGHT[:-1]} [1][2]."), row(f"{RIGHT} [3]"), row(RIGHT)]
    assert [one["citation_recall"] for one in check(rows)[1]] == [1, 0, 0]


def test_a_dry_run_gives_no_rate(check, judge):
    rows, options = [row(RIGHT), row(RIGHT, context=[])], ("--checker=judge", *judge.options)
    scores = check(rows, *options, "--judge.dry_run=true")[0].json
    assert scores["unsupported_rate"] is None and scores["score"] is None


def test_a_reply_that_is_empty_or_cut_off_is_no_refusal_and_is_counted(check):
    replies = [row(""), row("<think>I don't know"), row("I don't know. But", unfinished=True)]
    outcome, rows = check([one | {"answerable": False} for one in replies])
    assert [(one["refusal"], one["supported"]) for one in rows] == [(False, None)] * 3
    assert (outcome.json["correct_refusals"], outcome.json["unchecked_rows"]) == (0, 3)
    abstains = check([replies[0] | {"answerable": False}], "--rule=squad", out="squad")[0]
    assert abstains.json["correct_refusals"] == 100


@pytest.mark.parametrize(
    ("sentence", "needed", "expected"),
    [
        ("a [1][2]", {0, 1}, (1, 1)),  # Neither is enough alone, and both are needed.
        ("a [1, 2]", {0}, (1, 0.5)),
        ("a [1][2][3][4]", {3}, (0, 0)),  # Only the first three count.
        ("a [1][9]", {0}, (0, 0)),
        ("a", set(), (0, 0)),
    ],
)
def test_alces_rules(sentence, needed, expected):
    claims = [cited_passages(citations_in(sentence), 4)]
    assert recall_and_precision(claims, lambda _, cited: needed <= set(cited)) == expected


def test_the_judge_can_be_the_checker(check, judge):
    def reply(request):
        sentences = material_of(request)["sentences"]
        return (
            "?"
            if "Hm." in sentences.values()
            else json.dumps({n: 2 * (one == RIGHT) for n, one in sentences.items()})
        )

    judge.reply = reply
    outcome, (mixed, failed) = check(
        [row(f"{INVENTED} {RIGHT}"), row("Hm.")], "--checker=judge", *judge.options
    )
    assert [(one["support"], one["passage"]) for one in mixed["sentences"]] == [(0, None), (1, 1)]
    assert failed["support"] is None and outcome.json["checker"] == "judge test"


def test_a_model_that_refuses_everything_is_not_called_better(check, cings):
    for name, answers in (("tries", (RIGHT, INVENTED)), ("refuses", ("I don't know.",) * 2)):
        pair = [row(answers[0], answer="Bo"), row(answers[1], answerable=False)]
        check(pair * 20, out=name)
    printed = cings("compare", "tries", "refuses", "--out=report").out
    verdicts = read_json("report/report.json")["datasets"]["faithfulness"]["verdicts"]["refuses"]
    assert "better" not in verdicts.values() and "trade-off" in printed
    assert (verdicts["correct_refusals"], verdicts["false_refusals"]) == ("trade-off", "worse")


def test_runs_without_gold_answers_compare(check, cings):
    check([row(INVENTED)] * 20, out="invents")
    check([row(RIGHT)] * 20, out="quotes")
    cings("compare", "invents", "quotes", "--out=report")
    verdicts = read_json("report/report.json")["datasets"]["faithfulness"]["verdicts"]["quotes"]
    assert verdicts["unsupported_rate"] == "better"


def test_test_validation_and_python_give_the_same_rate(cings, trained):
    tiny_checker = tiny.save_checker(Path("checker"), doubted=["bo"])
    options = (
        "--scoring.faithfulness=true",
        "--scoring.checker",
        tiny_checker,
        "--model.pretrained",
        trained,
    )
    rate = cings.test("run", *options).json["facts"]["unsupported_rate"]
    assert cings.test("run", *options, stage="validate").json[
        "val/unsupported_rate"
    ] == pytest.approx(rate)
    rows, metric = (
        read_rows("run/eval/facts/predictions.jsonl"),
        UnsupportedRate(str(tiny_checker)),
    )
    for one in rows:
        metric.update([one["prediction"]], [one["context"]], [one["question"]])
    assert float(metric.compute()) == pytest.approx(rate) and 0 < rate < 100


def test_training_logs_the_rate_and_stays_the_same(cings, tiny_checker):
    held_out = ("--data.validation_size=2", "--trainer.max_epochs=2")
    cings.fit("plain", *held_out)
    cings.fit(
        "checked", *held_out, "--scoring.faithfulness=true", "--scoring.checker", tiny_checker
    )
    assert curves("checked")["train/loss"] == curves("plain")["train/loss"]
    assert len(curves("checked")["val/refusal_rate"]) == 2


def test_questions_need_no_gold_answers(cings, tiny_checker):
    rows = [{"question": "Who?", "context": CONTEXT}]
    result = evaluate(lambda _: [INVENTED], rows, faithfulness=True, checker=str(tiny_checker))
    assert result.scores["unsupported_rate"] == 100 and "accuracy" not in result.scores
    options = ("--scoring.faithfulness=true", "--scoring.checker", tiny_checker)
    assert (
        "refusal_rate"
        in cings.test("run", *options, "--data.path", write_rows("q.jsonl", rows)).json["q"]
    )


@given(st.text("ab .\n\r!*1[]-é桥。", max_size=60))
def test_sentences_are_in_order_and_hold_every_letter(text):
    spans = sentence_spans(text, most_words=4)
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    kept = "".join(text[start:end] for start, end in spans)
    assert list(filter(str.isalpha, kept)) == list(filter(str.isalpha, text))


def test_rouge_l_is_googles():
    chance, words = random.Random(0), ["The", "cat's", "3.5", "sat,", "on-top", "a", "mat."]
    for _ in range(50):
        said, gold = (" ".join(chance.choices(words, k=chance.randint(1, 12))) for _ in "ab")
        expected = RougeScorer(["rougeL"]).score(gold, said)["rougeL"].fmeasure
        assert rouge_l(said, [gold]) == pytest.approx(expected)


@pytest.mark.parametrize(("gold", "has_it"), [(RIGHT + " She was young.", True), ("Ana", False)])
def test_rouge_l_is_given_for_long_gold_answers(gold, has_it):
    scores = evaluate(lambda _: [RIGHT], [{"question": "Who?", "answer": gold}]).scores
    assert scores.get("rouge_l") == (pytest.approx(100 * 10 / 13) if has_it else None)
