"""Based, DROP, NQ-Conflict, AmbigDocs and RAMDocs, and retrieved context."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import tiny
from benchmark_files import AMBIGDOCS, BASED, save_all
from cings import CingsError
from cings.data.examples import Disambiguation
from cings.data.fields import ContextChoice
from cings.data.native_rows import native_row
from cings.data.source import DataSource
from files import FACTS, public_data, write_rows


def only(row, **options):
    (example,), _ = DataSource(
        str(write_rows("rows.jsonl", [row])), **{"benchmark": "drop"} | options
    ).read([])
    return example


def prompt(example, limit=1000, side="output"):
    chat_tokenizer = tiny.chat_tokenizer("base", side)
    (tokens,) = chat_tokenizer.prompts([example], limit)
    return chat_tokenizer.tokenizer.decode(tokens.ids)


@pytest.mark.parametrize(
    ("row", "context"),
    [
        (BASED["drop"], "Ana built Zed. Its builder is"),
        (BASED["drop"] | {"context": "Ana built Zed"}, "Ana built Zed. Its builder is"),
        (BASED["squad"], "Ana built Zed. Its builder is"),
        (
            {"text": "Ana built Zed. Its builder is", "value": "Ana"},
            "Ana built Zed. Its builder is",
        ),
        (BASED["swde"], BASED["swde"]["text"]),
        (BASED["fda"], "Ana built Zed. Builder:"),
        (BASED["fda"] | {"text": "Ana built Zed."}, "Ana built Zed.\nbuilder:"),
    ],
)
def test_based_is_laid_out_as_in_the_paper_however_it_is_padded(row, context):
    example = only(row)
    opening = "Finish the sentence using previous context.\n\n### Response:\n## Context"
    assert prompt(example).endswith(f"{opening} {context} ## Answer")
    assert only({k: f"\n {v} \n" if isinstance(v, str) else v for k, v in row.items()}) == example


@pytest.mark.parametrize("side", ["output", "input"])
@pytest.mark.parametrize("name", BASED)
def test_the_sentence_to_finish_survives_a_cut(name, side):
    row = BASED[name]
    example = only(row | {k: "Paris. " * 300 + row[k] for k in ("text", "context") if k in row})
    cut = prompt(example, 120, side)
    assert "Paris." in cut and "Ana" not in cut
    assert example.turns[0].cue.strip() in ("Its builder is", "builder:", "Builder:")
    assert example.turns[0].cue in cut


def test_nq_conflict_pairs_by_position_and_checks_it():
    folder = save_all("data")
    edited, originals = (folder / f"{kind}_dev_filtered.json" for kind in ("conflict", "orig"))
    (example,), _ = DataSource(str(edited)).read([])
    assert (example.answers, example.original_answers) == (("Bo",), ("Ana",))
    originals.write_text(json.dumps(json.loads(originals.read_text())[::-1]))
    with pytest.raises(
        CingsError, match=r"row 1 of .*orig_dev_filtered.json does not ask the same"
    ):
        DataSource(str(edited)).read([])


def test_ambigdocs_puts_each_title_in_place_of_the_name():
    example = only(AMBIGDOCS)
    assert example.disambiguations == (
        Disambiguation("Who built Zed (ship)?", ("Ana",)),
        Disambiguation("Who built Zed Bridge?", ("Bo",)),
    )
    columns = {
        key: [one[key] for one in AMBIGDOCS["documents"]] for key in ("title", "text", "answer")
    }
    assert only(AMBIGDOCS | {"documents": columns}) == example
    assert len(only(AMBIGDOCS | {"documents": AMBIGDOCS["documents"] * 4}).disambiguations) == 5


def test_ramdocs_finds_the_name_and_keeps_shared_answers():
    entities = ["Old Zed (the ship)", "Zed, France", "Bridge of the Bo"]
    row = {"question": "Who built the Old Zed?", "documents": [{"text": "Ana did."}]}
    example = only(row | {"disambig_entity": entities, "gold_answers": ["Ana", "Ana", 1901]})
    assert [(one.question, *one.answers) for one in example.disambiguations] == [
        ("Who built the Old Zed (the ship)?", "Ana"),
        ("Who built the Old Zed, France?", "Ana"),
        ("Who built the Old Zed? (Bridge of the Bo)", "1901"),
    ]


@pytest.mark.parametrize(
    ("name", "rows", "readings"),
    [("ramdocs/RAMDocs_test.jsonl", 500, 1100), ("drop/drop_contrast_sets_test.json", 947, 0)],
)
def test_real_files(name, rows, readings):
    examples, row_counts = DataSource(str(public_data(name))).read([])
    assert len(examples) + row_counts.dropped == rows and row_counts.dropped < 5
    assert sum(len(example.disambiguations) for example in examples) == readings


def test_drop_takes_numbers_spans_and_dates():
    date = {"day": "", "month": "May", "year": "1901"}
    answers = [{"number": "3", "spans": []}, {"number": "", "spans": ["Ana", "Bo"]}, {"date": date}]
    section = {"passage": "Zed.", "qa_pairs": [{"question": "?", "answer": one} for one in answers]}
    Path("drop.json").write_text(json.dumps({"history_1": section}))
    examples, _ = DataSource("drop.json").read([])
    assert [example.answers for example in examples] == [("3",), ("Ana", "Bo"), ("May 1901",)]
    Path("drop.json").write_text(json.dumps({"history_1": section | {"passage": " "}}))
    assert not DataSource("drop.json").read([])[0][0].turns[0].passages


@pytest.mark.parametrize(
    ("kind", "texts"), [("gold", "G"), ("retrieved", "ab"), ("gold_and_retrieved", "Ga")]
)
def test_the_authors_evaluation_file_gives_each_kind_of_context(kind, texts):
    docs = [{"text": "G", "score": "gold"}, *({"text": text, "score": "1.5"} for text in "abc")]
    example = only(
        {"question": "?", "answers": ["x"], "docs": docs}, context=ContextChoice(kind, 2)
    )
    assert [passage.text for passage in example.turns[0].passages] == list(texts)


def test_gold_passages_are_never_passed_off_as_retrieved():
    with pytest.raises(CingsError, match="line 1: no retrieved passages"):
        only(FACTS[0], context=ContextChoice("retrieved"))


CHAT = [
    {"role": who, "content": text}
    for who, text in zip(("system", *("user", "assistant") * 2), "abcde", strict=True)
]


@pytest.mark.parametrize(
    "row",
    [
        *FACTS,
        AMBIGDOCS,
        BASED["swde"],
        {"messages": CHAT, "context": "x"},
        FACTS[0] | {"response": "She did."},
    ],
)
def test_a_row_that_we_write_reads_back_the_same(row):
    example = only(row)
    assert replace(only(native_row(example)), origin=example.origin) == example


@pytest.mark.parametrize("extra", [{"orig_question": "Who?"}, {"text": "A note.", "value": "$200"}])
def test_native_rows_with_baseds_columns_stay_native(extra):
    row = {"question": "Who built Zed?", "context": "Ana did.", "answer": "Ana"}
    assert only(row | extra, benchmark="") == only(row)
