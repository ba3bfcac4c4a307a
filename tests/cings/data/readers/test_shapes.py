"""Other tools' rows load as they stand, however they were saved, and gold is never guessed."""

import json
from pathlib import Path

import datasets
import pandas
import pytest

from cings import CingsError
from cings.data.examples import REFUSAL
from cings.data.fields import ContextChoice
from cings.data.source import DataSource
from files import public_data, write_rows

Q, GOLD, OTHER = "Who built Zed?", "Zed's builder, Ana, is well known.", "Bo sails."


def said(role, content):
    return {"role": role, "content": content}


def in_parts(text):
    return {"content": [{"text": text}]}


# Bo is always a system's wrong reply.
ROWS = {
    "ragas": {"user_input": Q, "retrieved_contexts": [GOLD], "response": "Bo", "reference": "Ana"},
    "ragas_v1": {"question": Q, "contexts": [GOLD], "answer": "Bo", "ground_truth": "Ana"},
    "deepeval": {
        "input": Q,
        "actual_output": "Bo",
        "expected_output": "Ana",
        "context": [GOLD],
        "retrieval_context": [OTHER, GOLD],
    },
    "llamaindex": {"query": Q, "reference_contexts": [GOLD], "reference_answer": "Ana"},
    "langchain_documents": {
        "question": Q,
        "context": [{"page_content": GOLD, "metadata": {"source": "zed.md"}}],
        "answer": "Ana",
    },
    "langchain_qa": {
        "query": Q,
        "result": "Bo",
        "answer": "Ana",
        "source_documents": [{"page_content": GOLD}],
    },
    "hotpotqa": {
        "_id": "h",
        "question": Q,
        "answer": "Ana",
        "context": [["Bo", [OTHER]], ["Zed", ["Zed's builder, Ana,", " is well known."]]],
        "supporting_facts": [["Zed", 0]],
    },
    "hotpotqa_hub": {
        "question": Q,
        "answer": "Ana",
        "context": {"title": ["Bo", "Zed"], "sentences": [[OTHER], [GOLD]]},
        "supporting_facts": {"title": ["Zed"], "sent_id": [0]},
    },
    "msmarco": {
        "query": Q,
        "answers": ["Ana"],
        "passages": {"passage_text": [OTHER, GOLD], "is_selected": [0, 1], "url": ["b", "z"]},
    },
    "triviaqa": {
        "question": Q,
        "question_id": "t",
        "answer": {"value": "Ana", "aliases": ["Ana"]},
        "entity_pages": {"title": ["Zed"], "wiki_context": [GOLD]},
    },
    "squad": {"question": Q, "context": GOLD, "answers": {"text": ["Ana"], "answer_start": [15]}},
    "clapnq": {
        "input": Q,
        "passages": [{"title": "Zed", "text": GOLD}],
        "output": [{"answer": "Ana", "selected_sentences": [GOLD]}],
    },
    "bedrock": {
        "conversationTurns": [
            {
                "prompt": in_parts(Q),
                "referenceResponses": [in_parts("Ana")],
                "referenceContexts": [in_parts(GOLD)],
                "output": {"text": "Bo"},
            }
        ]
    },
    "openai_log": {
        "request": {"messages": [said("user", Q)]},
        "response": {"choices": [{"message": said("assistant", "Ana")}]},
        "context": GOLD,
    },
    "trl": {"prompt": [said("user", Q)], "completion": [said("assistant", "Ana")], "context": GOLD},
}


def read(*rows, need_answers=True, **options):
    return DataSource(str(write_rows("rows.jsonl", rows)), **options).read([], need_answers)


def gist(example):
    turn = example.turns[-1]
    return turn.instruction, [one.text for one in turn.passages], turn.response, example.answers


def by_datasets(method):
    return lambda rows, path: getattr(datasets.Dataset.from_list(rows), method)(path)


SAVERS = {
    "rows.jsonl": lambda rows, path: write_rows(path, rows),
    "wrapped.json": lambda rows, path: Path(path).write_text(json.dumps({"examples": rows})),
    "by_column.json": lambda rows, path: pandas.DataFrame(rows).to_json(path),
    "pandas.csv": lambda rows, path: pandas.DataFrame(rows).to_csv(path),
    "pandas.xlsx": lambda rows, path: pandas.DataFrame(rows).to_excel(path),
    "datasets.csv": by_datasets("to_csv"),
    "datasets.parquet": by_datasets("to_parquet"),
}


@pytest.mark.parametrize("file", SAVERS)
def test_each_shape_gives_the_gold_however_it_was_saved(file):
    for name, row in ROWS.items():
        if name == "hotpotqa" and file.startswith("datasets"):  # Arrow holds no mixed lists.
            continue
        SAVERS[file]([row, row], file)
        examples, _ = DataSource(file).read([])
        assert list(map(gist, examples)) == [(Q, [GOLD], "Ana", ("Ana",))] * 2, name


@pytest.mark.parametrize("name", ["deepeval", "hotpotqa", "hotpotqa_hub", "msmarco"])
def test_retrieved_context_has_the_distractors_too(name):
    (example,), _ = read(ROWS[name], context=ContextChoice("retrieved"))
    assert gist(example)[1] == [OTHER, GOLD]


def test_deepeval_joins_passages_with_bars():
    (example,), _ = read(ROWS["deepeval"] | {"context": f"{OTHER}|{GOLD}"})
    assert gist(example)[1] == [OTHER, GOLD]


def test_raft_trains_on_its_reasoning_among_all_documents_and_is_scored_by_its_answer():
    reasoning = f"##begin_quote## {GOLD} ##end_quote##\n<ANSWER>: Ana"
    row = {
        "question": Q,
        "context": {"title": [["placeholder_title"] * 2], "sentences": [[OTHER, GOLD]]},
        "oracle_context": GOLD,
        "cot_answer": reasoning,
        "instruction": f"<DOCUMENT>{OTHER}</DOCUMENT>\n<DOCUMENT>{GOLD}</DOCUMENT>\n{Q}",
    }
    (example,), row_counts = read(row)
    assert gist(example) == (Q, [OTHER, GOLD], reasoning, ("Ana",))
    assert [(one.title, one.gold) for one in example.turns[0].passages] == [("", False), ("", True)]
    assert set(row_counts.unused_fields.unused) == {"context.title", "instruction"}


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"user_input": Q, "retrieved_contexts": [GOLD], "response": "Ana"}, "response"),
        ({"input": Q, "actual_output": "Ana"}, "actual_output"),
        ({"input": Q, "context": [{"page_content": GOLD}], "answer": "Ana"}, "answer"),
        ({"question": Q, "answer": "Bo", "expected_answer": "Ana"}, "expected_answer"),
        ({"prompt": Q, "response": "Bo", "reference": "Ana"}, "reference"),
    ],
)
def test_where_a_column_could_be_a_systems_reply_the_user_is_asked(row, column):
    with pytest.raises(CingsError, match=rf"line 1: .*--data.columns '\{{answer: {column}\}}'"):
        read(row)
    (example,), _ = read(row, columns={"answer": column})
    assert gist(example)[2:] == ("Ana", ("Ana",))


@pytest.mark.parametrize("name", ROWS)
def test_named_columns_win_over_every_shape(name):
    own = {"Asked": "Why?", "doc": {"Body": "Because."}, "Reply": "So.", "output": "No."}
    columns = {"question": "Asked", "context": "doc.body", "answer": "Reply"}
    (example,), _ = read(own | ROWS[name] | {"instruction": "No?"}, columns=columns)
    assert gist(example) == ("Why?", ["Because."], "So.", ("So.",))
    (example,), _ = read(own | ROWS[name], columns=columns)
    assert gist(example) == ("Why?", ["Because."], "So.", ("So.",))


@pytest.mark.parametrize(
    ("response", "rejected", "is_reported"),
    [("Bo", "", True), ("It was ana.", "", False), ("Bo", "Cy", False)],
)
def test_a_response_without_the_answer_is_reported_unless_it_is_in_a_pair(
    response, rejected, is_reported
):
    row = {"question": Q, "context": GOLD, "answers": ["Ana"]}
    (example,), row_counts = read(row | {"response": response, "rejected": rejected})
    assert example.turns[-1].response == response
    assert ("holds none of the answers" in str(row_counts)) == is_reported


UNANSWERABLE = [
    {"question": Q, "context": OTHER, "answerable": False},
    {"question": Q, "context": OTHER, "answers": []},
    {"question": Q, "context": OTHER, "answers": {"text": [], "answer_start": []}},
    {"query": Q, "answers": ["No Answer Present."], "passages": [{"passage_text": OTHER}]},
    {"input": Q, "passages": [OTHER], "output": [{"answer": "", "selected_sentences": []}]},
]


@pytest.mark.parametrize("row", UNANSWERABLE, ids=str)
def test_an_unanswerable_row_is_dropped_and_counted_or_kept_with_a_refusal(row):
    examples, row_counts = read(row)
    assert not examples and "1 dropped, the question is unanswerable" in str(row_counts)
    (example,), _ = read(row, unanswerable="keep")
    assert (example.answerable, gist(example)) == (False, (Q, [OTHER], REFUSAL, ()))


@pytest.mark.parametrize(
    ("name", "answerable", "unanswerable", "passages"),
    [
        ("squad2/dev.jsonl.gz", 5928, 5945, 1),
        ("squad2/train_first10.json.gz", 4371, 348, 1),
        ("hotpotqa/dev_200.jsonl.gz", 200, 0, 2),
        ("clapnq/dev_answerable.jsonl.gz", 300, 0, 1),
        ("clapnq/dev_unanswerable.jsonl.gz", 0, 300, 1),
        ("faitheval/counterfactual.json.gz", 1000, 0, 1),
    ],
)
def test_public_files_give_their_known_counts(name, answerable, unanswerable, passages):
    examples, _ = DataSource(str(public_data(name, "grounding")), unanswerable="keep").read([])
    flags = [example.answerable for example in examples]
    assert (flags.count(True), flags.count(False)) == (answerable, unanswerable)
    assert {len(example.turns[0].passages) for example in examples} == {passages}
