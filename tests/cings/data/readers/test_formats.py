"""What each reader makes of its rows."""

import json
from pathlib import Path

import pytest

from cings import CingsError
from cings.data.examples import Passage, Turn
from cings.data.source import DataSource
from files import public_data, write_rows

ANA, YEAR = Passage("Zed was built by Ana.", "Zed"), Passage("Zed opened in 1901.", "Zed")


def read(*rows, need_answers=True, **options):
    return DataSource(str(write_rows("rows.jsonl", rows)), **options).read(["train"], need_answers)


def only(row, **options):
    (example,), _ = read(row, **options)
    return example


def typed(kind, text):
    return {"type": kind, "text": text}


@pytest.mark.parametrize(
    ("context", "passages"),
    [
        (None, ()),
        (" ", ()),
        ("One.", (Passage("One."),)),
        (["One.", "", "Two."], (Passage("One."), Passage("Two."))),
        ([{"title": "Zed", "text": ANA.text}], (ANA,)),
    ],
)
def test_native_context_is_absent_a_string_or_a_list(context, passages):
    example = only({"instruction": "Who?", "context": context, "response": "Ana"})
    assert example.turns == (Turn("Who?", (*passages, "Ana")),)
    assert (example.id, example.answers) == ("row-1", ("Ana",))


def test_native_messages_keep_pairs_turns_and_the_system_text():
    pairs = [typed("context", "A."), typed("text", "a"), typed("context", "B."), typed("text", "b")]
    said = [("system", "Be brief."), ("user", "1?"), ("assistant", pairs)]
    said += [("User", [typed("text", "2?"), typed("context", "C.")]), ("assistant", "c")]
    example = only({"messages": [{"role": role, "content": content} for role, content in said]})
    assert example.system == "Be brief."
    assert example.turns == (
        Turn("1?", (Passage("A."), "a", Passage("B."), "b")),
        Turn("2?", (Passage("C."), "c")),
    )
    assert example.answers == ("c",)


@pytest.mark.parametrize(
    ("role", "content", "message"),
    [
        ("narrator", "x", r"messages\[1\]: the role must be one of system"),
        ("assistant", [typed("image", "x")], "an image must come before the first reply"),
        ("user", [typed("input_audio", "x")], r"content\[0\]: a part can be text"),
        ("assistant", [typed("text", "x"), typed("context", "y")], "context must come before"),
    ],
)
def test_a_malformed_conversation_is_refused(role, content, message):
    with pytest.raises(CingsError, match=f"rows.jsonl, line 1, .*{message}"):
        read({"messages": [{"role": "user", "content": "?"}, {"role": role, "content": content}]})


def test_ctxs_gives_the_gold_passages_or_else_all():
    ctxs = [{"title": "Zed", "text": YEAR.text}, {"title": "Zed", "text": ANA.text}]
    row = {"question": "Who?", "answers": ["Ana", "Ana Li"], "ctxs": ctxs}
    assert only(row, format="ctxs").turns[0].reply == (YEAR, ANA, "Ana")
    ctxs[1]["isgold"] = True
    assert only(row).turns[0].reply == (ANA, "Ana")
    assert only(row).answers == ("Ana", "Ana Li")


def test_squad_reads_alike_nested_and_flat():
    qas = [
        {"id": "1", "question": "Who?", "answers": [{"text": "Ana"}, {"text": "by Ana"}]},
        {"id": "2", "question": "Why?", "answers": []},
    ]
    nested = {"data": [{"title": "Zed", "paragraphs": [{"context": ANA.text, "qas": qas}]}]}
    flat = [
        qa | {"context": ANA.text, "answers": {"text": [a["text"] for a in qa["answers"]]}}
        for qa in qas
    ]
    for (example,), row_counts in (read(nested), read(*flat)):
        assert example.turns == (Turn("Who?", (Passage(ANA.text), "Ana")),)
        assert (example.id, example.answers) == ("1", ("Ana", "by Ana"))
        assert list(row_counts.by_reason) == ["the question is unanswerable"]


def test_nq_swap_asks_for_the_substituted_answer_and_keeps_the_original():
    contexts = {"org_context": "Ana built it.", "sub_context": "Bo built it."}
    example = only({"question": "Who?", "org_answer": ["Ana"], "sub_answer": ["Bo"], **contexts})
    assert example.turns == (Turn("Who?", (Passage("Bo built it."), "Bo")),)
    assert (example.answers, example.original_answers) == (("Bo",), ("Ana",))


def retrieved(passage, verdict, text):
    return f"[Retrieval]<paragraph>{passage.title}\n{passage.text}</paragraph>[{verdict}]{text}"


SELF_RAG = {
    "supported": retrieved(ANA, "Relevant", "Ana did [a].[Fully supported]")
    + "[Continue to Use Evidence]Alone."
    + retrieved(YEAR, "Relevant", "In 1901.[Fully supported][Utility:5]"),
    "partly": retrieved(ANA, "Relevant", "Ana.[Partially supported]"),
    "mixed": retrieved(YEAR, "Irrelevant", "Well.") + retrieved(ANA, "Relevant", "Ana."),
    "irrelevant": retrieved(YEAR, "Irrelevant", "Ana."),
    "without": "[No Retrieval]Ana.[Utility:4]",
}
SELF_RAG_ROWS = [{"id": k, "instruction": "Who?", "output": v} for k, v in SELF_RAG.items()]


@pytest.mark.parametrize(
    ("rule", "kept"), [("supported", 1), ("all_relevant", 2), ("relevant", 3), ("none", 5)]
)
def test_each_self_rag_rule_keeps_its_rows_and_counts_the_others(rule, kept):
    examples, row_counts = read(*SELF_RAG_ROWS, options={"selfrag_filter": rule})
    assert [example.id for example in examples] == list(SELF_RAG)[:kept]
    assert row_counts.dropped == 5 - kept


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("single", ["partly", "contradicted"]),
        ("no_contradiction", ["supported", "partly", "mixed"]),
        ("single_no_contradiction", ["partly"]),
    ],
)
def test_self_rag_rules_for_one_passage_and_no_contradiction(rule, kept):
    output = retrieved(ANA, "Relevant", "Bo.[No support / Contradictory]")
    row = {"id": "contradicted", "instruction": "Who?", "output": output}
    examples, row_counts = read(*SELF_RAG_ROWS, row, options={"selfrag_filter": rule})
    assert [example.id for example in examples] == kept
    assert f"selfrag_filter {rule}. The paper keeps about 29,000" in str(row_counts)


def test_self_rag_loses_its_markup_and_irrelevant_passages_but_no_text():
    (supported, _, mixed), _ = read(*SELF_RAG_ROWS)
    assert supported.turns[0].reply == (ANA, "Ana did [a].", "Alone.", YEAR, "In 1901.")
    assert supported.answers == ("Ana did [a]. Alone. In 1901.",)
    assert mixed.turns[0].reply == ("Well.", ANA, "Ana.")


def test_an_unclosed_self_rag_passage_is_refused():
    with pytest.raises(CingsError, match="line 1: a <paragraph> in 'output' is not closed"):
        read({"instruction": "Who?", "output": "[Retrieval]<paragraph>Zed[Relevant]Ana"})


def test_the_limit_counts_usable_rows_and_reads_no_further():
    rows = [{"question": question, "answer": "x"} for question in ("1", " ", "3")]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)) + "\nbroken")
    examples, row_counts = DataSource("rows.jsonl", limit=2).read(["train"])
    assert [example.id for example in examples] == ["row-1", "row-3"]
    assert "1 dropped, the question is empty: line 2" in str(row_counts)


def test_prediction_needs_no_answers():
    assert only({"question": "Who?"}, need_answers=False).answers == ()


@pytest.mark.parametrize(
    ("name", "rule", "rows"),
    [
        ("selfrag/balanced_test.json", "relevant", 34),
        ("selfrag/balanced_test.json", "all_relevant", 27),
        ("selfrag/balanced_test.json", "supported", 10),
        ("selfrag/full_output_1005-10samples.jsonl", "relevant", 7),
        ("selfrag/full_output_1005-10samples.jsonl", "all_relevant", 7),
        ("selfrag/full_output_1005-10samples.jsonl", "supported", 4),
        ("squadshifts/new_wiki_v1.0.json", "none", 7938),
        ("squad-sentences/train.jsonl", "none", 500),
        ("xquad/xquad.en.json", "none", 1190),
        ("nq-oracle/nq-open-oracle.jsonl.gz", "none", 2655),
        ("nq-swap/dev-00000-of-00001.parquet", "none", 4746),
        ("selfrag-eval/popqa_smoke_5.jsonl", "none", 5),
        ("selfrag-eval/hotpotqa_dev_200.jsonl", "none", 200),
    ],
)
def test_public_files_are_recognised_and_give_their_known_counts(name, rule, rows):
    examples, _ = DataSource(str(public_data(name)), options={"selfrag_filter": rule}).read(
        ["train"]
    )
    assert len(examples) == rows
    assert all(example.has_context and example.answers for example in examples)
