"""A file gives the same rows however it was saved, or an error that names the place and cause."""

import csv
import gzip
import io
import json
from pathlib import Path
from unittest import mock

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cings import CingsError
from cings.data.examples import Passage
from cings.data.records import json_rows
from cings.data.source import MAX_ROW_CHARACTERS, DataSource

ROWS = [
    {
        "id": "7",
        "question": "Who built Zed?",
        "context": 'Ana did; "twice",\nalone.',
        "answer": "Ana",
    },
    {"id": "a7", "question": "Où est Zed ?", "context": "À Paris.", "answer": "Paris"},
]
EXPECTED = [
    ("7", "Who built Zed?", (Passage('Ana did; "twice",\nalone.'),), ("Ana",)),
    ("a7", "Où est Zed ?", (Passage("À Paris."),), ("Paris",)),
]
LINES = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in ROWS)


def table(separator=",", rows=ROWS):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def read(name, content=None, splits=("train",), **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    examples, _ = DataSource(name, **options).read(splits)
    return [(e.id, e.turns[0].instruction, e.turns[0].passages, e.answers) for e in examples]


SAVED = {
    "plain.jsonl": LINES,
    "bom.jsonl": f"\ufeff{LINES}",
    "crlf.jsonl": LINES.replace("\n", "\r\n"),
    "blank_rows.jsonl": "\n" + LINES.replace("\n", "\n \n"),
    "no_last_line_break.jsonl": LINES.rstrip(),
    "mixed_ids.jsonl": LINES.replace('"7"', "7"),
    "LETTER_CASE.JSONL": LINES.replace('"question"', '" Question"'),
    "lines_named.json": LINES,
    "array.json": json.dumps(ROWS),
    "indented_array.jsonl": json.dumps(ROWS, indent=2),
    "indented_objects.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "plain.csv": table(),
    "excel.csv": "\ufeff" + table(";").replace("\n", "\r\n"),
    "tabs.tsv": table("\t"),
    "typed.csv": table("|").replace("|", ", ").replace("À Paris.", '"À Paris."'),
    "title.csv": f"Our questions, 2026\n\n{table()},,,\n\n",
    "letter_case.csv": table().replace("question", "QUESTION "),
    "packed.csv.gz": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_alike_however_it_was_saved(name):
    assert read(name, SAVED[name]) == EXPECTED


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(st.lists(JSON_VALUES), st.sampled_from([None, 2]), st.integers(1, 40), st.data())
def test_an_array_read_in_pieces_equals_the_array_read_whole(rows, indent, piece, data):
    text = json.dumps(rows, indent=indent)
    cut = text[: data.draw(st.integers(1, len(text) - 1))]

    def outcome(text, characters_per_read):
        with mock.patch.object(json_rows, "_CHARACTERS_PER_READ", characters_per_read):
            try:
                return [row for _, row in json_rows.json_rows(io.StringIO(text), "rows")]
            except CingsError as error:
                return str(error)

    assert outcome(text, piece) == rows
    assert "not valid JSON" in outcome(cut, piece) == outcome(cut, len(text))


def test_parquet_reads_like_json():
    datasets.Dataset.from_list(ROWS).to_parquet("rows.parquet")
    assert read("rows.parquet") == EXPECTED


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0")), min_size=1))
def test_any_text_survives_a_table(texts):
    rows = [{"question": f"<{text}>", "answer": "x"} for text in texts]
    assert [row[1] for row in read("any.csv", table(rows=rows))] == [f"<{t}>" for t in texts]


@pytest.mark.parametrize("cell", ['["Ana", "Bo"]', "['Ana', 'Bo']"])
def test_a_cell_may_spell_out_a_list(cell):
    ((*_, answers),) = read("list.csv", table(rows=[{"question": "Who?", "answers": cell}]))
    assert answers == ("Ana", "Bo")


def test_columns_may_have_other_names():
    theirs = table().replace("question,context", "Title,body", 1)
    assert read("own.csv", theirs, columns={"question": "Title", "context": "body"}) == EXPECTED


def test_a_hub_layout_is_read_by_split_with_no_script():
    for split, rows in {"train": ROWS[:1], "validation": ROWS[1:]}.items():
        datasets.Dataset.from_list(rows).to_parquet(f"copy/data/{split}-00000-of-00001.parquet")
    assert read("copy") == EXPECTED[:1]
    assert read("copy", splits=("validation", "test")) == EXPECTED[1:]
    assert read("copy", split="validation") == EXPECTED[1:]
    with pytest.raises(CingsError, match=r"no split test\. Choose one of train, validation"):
        read("copy", split="test")


def test_a_dataset_saved_to_disk_is_read():
    datasets.Dataset.from_list(ROWS).save_to_disk("saved")
    assert read("saved") == EXPECTED


BROKEN = {
    "missing.jsonl": (None, "There is no file missing.jsonl"),
    "someone/missing": (None, "someone/missing is no file, and the Hub did not serve it"),
    "rows.ods": ("PK", "rows.ods: the name must end in"),
    "rows.xlsx": ("PK", "rows.xlsx cannot be read as a workbook"),
    "empty.jsonl": ("\n", "empty.jsonl has no rows"),
    "cut.jsonl": (LINES[:-9], "cut.jsonl, line 2, column 74: not valid JSON"),
    "comma.json": (f"[\n{LINES}]", "comma.json, line 3, column 1: not valid JSON (Expecting ','"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-9], "cut.jsonl.gz cannot be read"),
    "cut.parquet": ("PAR1", "cut.parquet cannot be read as Parquet"),
    "latin.jsonl": (LINES.encode("latin-1"), "latin.jsonl is not UTF-8"),
    "column.jsonl": (LINES + '{"text": "x"}', "column.jsonl, line 3: no column 'instruction' or"),
    "answer.jsonl": ('{"question": "x"}', "answer.jsonl, line 1: no column 'response' or"),
    "named.jsonl": ('{"question": "x", "antwort": "y"}', "antwort.\nName your columns with"),
    "list.jsonl": (LINES + "[1]", "list.jsonl, line 3: expected an object"),
    "type.json": ('[{"question": [1], "answer": 1}]', "row 1: 'question' should be text"),
    "twice.jsonl": ('{"answer": "x", "answer": "y"}', "line 1: an object repeats a key"),
    "half.jsonl": (r'{"question": "\ud83d", "answer": 1}', "half of a character"),
    "deep.json": ("[" * 100_000, "deep.json: the JSON is nested too deeply"),
    "header.csv": ("a,b\n1,2", "header.csv: no header in the first 20 lines"),
    "twice.csv": ("question,answer,Answer\n", "line 1: two columns are named 'answer'"),
    "comma.csv": ("question,answer\nWho, then?,Ana", "comma.csv, line 2: 3 cells under a header"),
    "cell.csv": (f"question,answer\n{'x' * 10_000_001},Ana", "cell.csv, line 2: not valid CSV"),
    "quote.csv": (table() + '3,"Who', "quote.csv, line 5: not valid CSV"),
    "long.jsonl": (
        json.dumps({"question": "x" * MAX_ROW_CHARACTERS, "answer": "x"}),
        "long.jsonl, line 1: the row has 2,000,001 characters",
    ),
}


@pytest.mark.parametrize(
    ("name", "content"), [("own.csv", "Asked,Reply\nWho?,Ana"), ("own.jsonl", '{"Asked": "Who?"}')]
)
def test_unknown_columns_bring_the_option_that_names_them(name, content):
    with pytest.raises(CingsError, match=r"(?is)asked.*--data\.columns"):
        read(name, content)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_place_and_cause(name):
    content, message = BROKEN[name]
    with pytest.raises(CingsError) as refusal:
        read(name, content)
    assert message in str(refusal.value)


def test_a_first_line_over_the_limit_is_named(monkeypatch):
    monkeypatch.setattr("cings.data.records.json_rows.MAX_CHARACTERS", 20)
    with pytest.raises(CingsError, match=r"rows\.jsonl, line 1: one JSON value may have at most"):
        read("rows.jsonl", LINES)
