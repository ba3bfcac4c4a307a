"""No text of an input row vanishes unreported."""

import copy
import json
import re
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from cings import CingsError
from cings.data.fields import ContextChoice
from cings.data.native_rows import native_row
from cings.data.source import DataSource

T = "TEXT"  # Each becomes a word of its own.


def said(role, content=T, **more):
    return {"role": role, "content": content, **more}


CHAT = [said("user"), said("assistant")]
PASSAGE = {"title": T, "text": T}
SEEDS = [
    {"question": T, "context": [PASSAGE, T], "answers": [T, T]},
    {"instruction": T, "input": T, "output": T, "history": [[T, T]], "system": T},
    {"messages": [said("system"), *CHAT, said("user", [{"type": "text", "text": T}]), CHAT[1]]},
    {"messages": [CHAT[0], said("assistant", tool_calls=[{"name": T}]), said("tool"), CHAT[1]]},
    {"conversations": [{"from": "human", "value": T}, {"from": "gpt", "value": T}]},
    {"prompt": [*CHAT, CHAT[0]], "completion": CHAT[1:]},
    {"prompt": CHAT[:1], "chosen": CHAT[1:], "rejected": CHAT[1:]},
    {"question": T, "answers": [T], "ctxs": [PASSAGE | {"isgold": True}, PASSAGE]},
    {"user_input": T, "retrieved_contexts": [T], "response": T, "reference": T},
    {"question": T, "contexts": [T], "answer": T, "ground_truth": T},
    {"input": T, "actual_output": T, "expected_output": T, "retrieval_context": [T]},
    {"query": T, "passages": {"passage_text": [T, T], "is_selected": [1, 0]}, "answers": [T]},
    {"question": T, "answer": T, "context": [["A", [T]], [T, [T]]], "supporting_facts": [["A", 0]]},
    {"question": T, "question_id": T, "answer": {"value": T, "aliases": [T]}},
    {"question": T, "context": {"sentences": [[T]]}, "oracle_context": T, "cot_answer": T},
    {"question": T, "context": [{"page_content": T, "metadata": {"source": T}}], "answer": T},
    {"question": T, "context": T, "answers": {"text": [T]}},
    {"title": T, "paragraphs": [{"context": T, "qas": [{"question": T, "answers": [T]}]}]},
    {"question": T, "sub_context": T, "org_context": T, "sub_answer": [T], "org_answer": [T]},
    {"question": T, "ambiguous_entity": "?", "documents": [{**PASSAGE, "answer": T}] * 6},
    {"conversationTurns": [{"prompt": {"content": [{"text": T}]}}], "answer": T},
]
NAMES = """question instruction prompt input context passages ctxs answer answers response output
    system messages history rejected cue id title text content value name note Extra""".split()  # noqa: SIM905
VALUES = [T, [T, T], {"text": T}, [PASSAGE], CHAT, CHAT[1:]]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    for inner in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from objects_in(inner)


def words_in(value, path=()):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from words_in(inner, (*path, key.lower()))
    elif isinstance(value, list):
        for inner in value:
            yield from words_in(inner, path)
    elif re.fullmatch(r"w\d+w", str(value)):
        yield value, path


@st.composite
def rows(draw):
    row = json.loads(json.dumps(draw(st.sampled_from(SEEDS))))
    for _ in range(draw(st.integers(0, 3))):
        target = draw(st.sampled_from([row, *objects_in(row)]))
        target.setdefault(
            draw(st.sampled_from(NAMES)), copy.deepcopy(draw(st.sampled_from(VALUES)))
        )
    numbers = count()
    return json.loads(re.sub(T, lambda _: f"w{next(numbers)}w", json.dumps(row)))


# The fields whose text each note may stand for.
NOTES = {
    "passage": {"context", "ctxs", "passages"},
    "oracle": {"oracle_context"},
    "gives way": {
        "messages",
        "conversations",
        "prompt",
        "question",
        "instruction",
        "input",
        "history",
        "conversationturns",
    },
}


@settings(max_examples=1500)
@given(rows(), st.data())
def test_every_text_is_used_or_reported(row, data):
    names = st.sampled_from(["question", "context", "answer", "response"])
    columns = data.draw(st.dictionaries(names, st.sampled_from(list(row)), max_size=1))
    context = ContextChoice(data.draw(st.sampled_from(["gold", "gold", "retrieved"])), top_k=1)
    try:
        examples, row_counts = DataSource(
            "rows", rows=[row], columns=columns, context=context
        ).read([])
    except CingsError as error:
        assert "rows, row 1" in str(error)
        return
    kept = json.dumps([[native_row(one), repr(one)] for one in examples])
    unused = [tuple(name.split(".")) for name in row_counts.unused_fields.unused]
    noted = {
        name
        for key in NOTES
        for name in NOTES[key]
        if key in str(list(row_counts.unused_fields.notes))
    }
    noted |= {name.lower() for name in columns.values()} if noted else set()
    for word, path in words_in(row) if not row_counts.dropped else ():
        is_reported = any(path[: len(name)] == name for name in unused) or path[0] in noted
        assert word in kept or is_reported, (path, str(row_counts))


def test_a_field_is_reported_once_with_its_count():
    rows = [{"question": "Who?", "answer": "Ana", "Topic": topic} for topic in ("a", "", "b")]
    rows[0]["context"] = [{"text": "One.", "url": "x"}, {"text": "Two.", "url": "y"}]
    _, row_counts = DataSource("rows", rows=rows).read([])
    assert str(row_counts).splitlines()[1:] == [
        "  Unused fields: 'topic' in 2 rows; 'context.url' in 1 row."
    ]


def test_the_marks_that_synthesize_writes_are_not_reported():
    row = {"question": "Who?", "answer": "Ana", "model_made": True, "made_by": "a writer"}
    read, row_counts = DataSource("rows", rows=[row]).read([])
    row_counts.keep_all(read)
    assert str(row_counts) == "rows: 1 row kept (0 with context), 0 cut, 0 dropped."
