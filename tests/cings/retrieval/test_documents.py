from pathlib import Path

import docx
import pytest
from fpdf import FPDF
from hypothesis import given
from hypothesis import strategies as st

import tiny
from cings import CingsError
from cings.retrieval.chunking import Chunking
from cings.retrieval.corpus import Corpus

SECTIONS = [("Zed", "Ana built the bridge."), ("Zed: Tolls", "A car pays 3 * 4 euros.")]


def read(location, **options):
    return [(one.title, one.text) for one in Corpus(str(location), **options)]


def written(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def test_a_folder_is_cut_at_headings_and_keeps_its_sources():
    written("docs/zed.md", "Intro.\n\n# Zed\nOne\nline.\n\n```\n# code\n```\n## Bo\nTwo.")
    written("docs/more/notes.TXT", "\ufeffA line\r\nand the next.\r\n")
    assert list(Corpus("docs")) == [
        ("more/notes.TXT#1", "notes", "A line and the next."),
        ("zed.md#1", "Zed", "Intro."),
        ("zed.md#2", "Zed", "One line.\n\n# code"),
        ("zed.md#3", "Zed: Bo", "Two."),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "# Zed\nAna built the bridge.\n## Tolls\nA car pays 3 * 4 euros.",
        "\ufeffZed\r\n===\r\n\r\n\r\nAna built\r\nthe bridge.\r\n\r\n"
        "Tolls\r\n---\r\nA car pays 3 * 4 euros.",
        '---\ntitle: "Zed"\ndraft: no\n---\nAna built the bridge.\n'
        "## Tolls\nA car pays 3 * 4 euros.",
        '# Zed<a name="z"></a>\n**Ana** built the [bridge](http://x)\\.![logo](a.png)'
        "<!-- todo -->\n## Tolls ##\nA `car` pays 3 \\* 4&#32;euros.",
    ],
)
def test_markdown_in_any_spelling(text):
    assert read(written("a.md", text)) == SECTIONS


def test_lists_tables_and_placeholders_stay_legible():
    text = (
        "+ one\n+ use <your key>\n\n3. three\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n<p>A &amp; B</p>"
    )
    assert read(written("a.md", text)) == [
        ("a", "- one\n- use <your key>\n\n3. three\n\na | b\n1 | 2\n\nA & B")
    ]


def test_a_web_page_without_its_navigation():
    page = """<html><head><meta charset="windows-1252"><title>Zed</title><style>p {}</style></head>
    <body><nav>Home</nav><p>Ana <a href="/x">built</a> the bridge.</p><script>run()</script>
    <h2>Tolls</h2><p>A car pays 3 * 4 €.</p></body></html>"""
    tolls = ("Zed: Tolls", "A car pays 3 * 4 €.")
    assert read(written("a.html", page, "cp1252")) == [SECTIONS[0], tolls]


def test_a_word_file():
    document = docx.Document()
    for level, (title, text) in enumerate(SECTIONS):
        document.add_heading(title.removeprefix("Zed: "), level)
        document.add_paragraph(text)
    document.save("a.docx")
    assert read("a.docx") == SECTIONS


def test_a_pdf_is_cut_at_its_bookmarks():
    pdf = FPDF()
    pdf.set_font("helvetica")
    for title, text in SECTIONS:
        pdf.add_page()
        pdf.start_section(heading := title.removeprefix("Zed: "))
        pdf.multi_cell(36, text=f"{heading}\n{text}", align="L")
    pdf.output("Zed.pdf")
    assert read("Zed.pdf") == SECTIONS


def test_files_that_cannot_be_read_are_named_and_counted(cings):
    written("docs/good.md", "Ana built Zed.")
    for name in ("broken.pdf", "broken.docx", "old.doc"):
        written(f"docs/{name}", "Not what it says.")
    written("docs/latin.txt", "Zoë", "cp1252")
    written("docs/deep.html", "<div>" * 5000 + "Zed")
    Path("docs/gone.md").symlink_to("nowhere")
    scan = FPDF()
    scan.add_page()
    scan.output("docs/scan.pdf")
    said = cings("retrieve", "--corpus=docs", "--index=index", "--encoder=bm25").err
    for name in ("broken.pdf", "broken.docx", "old.doc", "latin.txt", "deep.html", "gone.md"):
        assert f"docs/{name}" in said
    assert "needs OCR" in said and "1 documents read, and 6 left out" in said


def test_a_manual_is_no_dataset_for_the_data_files_among_its_pages():
    for number in range(5):
        written(f"docs/results/{number}.json", "{}")
    for name in "abc":
        written(f"docs/{name}.md", "Ana built Zed.")
    assert read("docs") == [(name, "Ana built Zed.") for name in "abc"]


def test_a_missing_extra_shows_before_any_file_is_read(monkeypatch):
    monkeypatch.setattr("cings.retrieval.conversion.find_spec", lambda name: None)
    written("docs/a.md", "Ana built Zed.")
    written("docs/z.pdf", "")
    with pytest.raises(CingsError, match=r"z\.pdf needs the `documents` extra"):
        next(iter(Corpus("docs")))


PIECES = ["word ", "Ends. ", "\n", "\n\n", "长" * 70, "x" * 400, "1,204 "]


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.integers(16, 100), st.booleans())
def test_chunks_keep_the_limit_and_lose_no_text(base_model, pieces, limit, is_exact):
    text = "Start " + "".join(pieces)
    chunking = Chunking(limit, str(base_model) if is_exact else None)
    chunks = list(Corpus(written("a long name " * 9 + ".txt", text), chunking=chunking))
    assert "".join("".join(one.text for one in chunks).split()) == "".join(text.split())
    count = (
        tiny.tokenizer("llama3").tokenize if is_exact else lambda one: range(chunking.count(one))
    )
    assert max(len(count(str(one.passage))) for one in chunks) <= limit
