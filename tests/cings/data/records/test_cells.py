"""A cell is read as the person who saved it sees it."""

import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from cings import CingsError
from cings.data.records.cells import shown, spelled_value
from cings.data.source import DataSource

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
MARCH = datetime.datetime(2020, 3, 1, 15, 4)


def read(name, content=None, **options):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    examples, row_counts = DataSource(name, **options).read([])
    rows = [(*(p.text for p in one.turns[0].passages), *one.answers) for one in examples]
    return rows, str(row_counts)


@given(st.lists(TEXTS, max_size=30) | st.lists(st.integers(-(10**9), 10**9)))
def test_a_list_is_read_back_as_python_and_numpy_write_it(items):
    array = np.array(items, dtype=object)
    assert spelled_value(str(items)) == spelled_value(str(array)) == items
    assert spelled_value(str({"text": array})) == {"text": items}


@pytest.mark.parametrize("text", ["[1][2]", "[...]", "[a] or [b]", "[citation needed]", "[1] [2]"])
def test_brackets_in_prose_stay_text(text):
    assert spelled_value(text) == text


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"[]{}(),:'\"\\ 1-.", "array(", "nan", "...", ", dtype=a)"])))
def test_any_cell_is_a_list_an_object_or_itself(pieces):
    text = f"[{''.join(pieces)}]"
    assert isinstance(value := spelled_value(text), list) or value == text


@pytest.mark.parametrize(
    ("cell", "context", "answers"),
    [
        ("['Ana' 'Ana Bo']", "x", ("Ana", "Ana Bo")),
        ("[1901, 1902]", "x", ("1901", "1902")),
        ("1901.0", "In 1901.", ("1901", "1901.0")),
        ("2.0", "Version 2.0.", ("2.0", "2")),
        ("007", "x", ("007",)),
        ("None", '{"title": "Zed"}', ("None",)),
    ],
)
def test_answers_in_a_table_or_a_folder_of_tables(cell, context, answers):
    Path("folder").mkdir()
    content = f"question\tcontext\tanswer\nWho?\t{context}\t{cell}\n"
    assert read("folder/train.tsv", content)[0] == read("folder")[0] == [(context, *answers)]


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (MARCH, "d mmmm yyyy", "1 March 2020"),
        (MARCH, '[$-409]mmm\\ d", "yy;@', "Mar 1, 20"),
        (MARCH, "mm-dd-yy", "2020-03-01"),
        (MARCH, "dd/mm/yyyy h:mm AM/PM", "01/03/2020 3:04 PM"),
        (datetime.timedelta(hours=30, minutes=5), "[h]:mm", "30:05"),
        (0.25, "0%", "25%"),
        (0.0725, "0.0%", "7.3%"),
        (7, "000", "007"),
        (5551234, "000-0000", "555-1234"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234, "#,##0_);[Red](#,##0)", "(1,234)"),
        (3.5, "0.## [$€-407]", "3.5 €"),
        (0.1 + 0.2, "General", "0.3"),
        (1901.0, "@", "1901"),
        (True, "General", "TRUE"),
    ],
)
def test_a_value_is_read_as_its_format_shows_it(value, number_format, text):
    assert shown(value, number_format) == text


@settings(max_examples=500)
@given(
    st.floats(allow_nan=False) | st.integers() | st.datetimes() | st.times(),
    st.text('0#?,.%;"\\[]$_*@E+-/ dmyhsAMP', max_size=12),
)
def test_any_format_gives_text(value, number_format):
    assert isinstance(shown(value, number_format), str)


def test_a_workbook_is_read_as_it_shows():
    book = Workbook()
    book.active.append(["question", "answer"])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Rows")
    for row in (["question", "context", "answer"], ["a", "Zed.", 0.25], ["b", None, 7, "aside"]):
        sheet.append(row)
    sheet.append(["c", "Bo.", "#N/A"])
    sheet.merge_cells("B2:B3")
    sheet["C2"].number_format, sheet["C3"].number_format = "0%", "000"
    book.active = 1
    book.save("rows.xlsx")
    rows, report = read("rows.xlsx")
    assert rows == [("Zed.", "25%"), ("Zed.", "007")]
    for part in ("1 dropped, the response is empty: row 4", "'column 4'", "only the sheet Rows"):
        assert part in report


@given(st.lists(st.tuples(*[st.text('a" ', max_size=4)] * 2), min_size=1))
def test_quotes_in_a_scripts_tsv_never_swallow_a_cell(rows):
    rows = [(f"{context}.", f"{answer}.") for context, answer in rows]
    lines = "".join(f"Who?\t{context}\t{answer}\n" for context, answer in rows)
    found, _ = read("rows.tsv", f"question\tcontext\tanswer\n{lines}")
    assert [tuple(map(str.strip, row)) for row in found] == [tuple(map(str.strip, r)) for r in rows]


def test_a_spreadsheets_tsv_may_quote_several_lines():
    content = 'question\tanswer\tcontext\nWho?\tAna\t"One ""1"".\n\nTwo."\nWho?\tBo\tx\n'
    assert read("rows.tsv", content)[0] == [('One "1".\n\nTwo.', "Ana"), ("x", "Bo")]


@pytest.mark.parametrize(("name", "encoding"), [("a.txt", "utf-16"), ("a.csv", "cp1252")])
def test_another_encoding_is_named_and_never_guessed(name, encoding):
    content = "question\tanswer\r\nQui ?\tZoë\r\n".encode(encoding)
    with pytest.raises(CingsError, match=r"is not UTF-8.*--data\.encoding"):
        read(name, content)
    assert read(name, encoding=encoding)[0] == [("Zoë",)]


FILES = {
    "a.csv": "Title\nid,question,context,answer\n1,Who?,\"['A' 'B']\",Ana\n2,\"Why,\nso?\",C,3.0\n",
    "a.tsv": 'question\tcontext\tanswer\nWho?\t"A\tAna\nWhy?\t"B\nC"\tSo\n',
    "a.json": '{"version": 1, "data": [{"question": "Who?", "answers": {"text": ["Ana"]}}]}',
    "b.json": '{"question": {"0": "Who?"}, "answer": {"0": "Ana"}}',
    "a.jsonl": '{"messages": [{"role": "user", "content": [{"text": "Who?"}]}], "answer": 1}\n',
}


@settings(max_examples=600)
@given(st.sampled_from(list(FILES)), st.data())
def test_a_damaged_file_is_read_or_refused_by_name(name, data):
    text = FILES[name]
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        filling = data.draw(st.text("\"',:[]{}\t\n\r\\ 0", max_size=2))
        text = text[:start] + filling + text[start + data.draw(st.integers(0, 4)) :]
    try:
        rows, _ = read(name, text)
    except CingsError as error:
        assert str(error).startswith(name)
    else:
        assert all(isinstance(cell, str) for row in rows for cell in row)
