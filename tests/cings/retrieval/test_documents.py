import os
import re
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from fpdf import FPDF
from hypothesis import given, settings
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
    page = """<html><head><meta charset="ISO-8859-1"><title>Zed</title><style>p {}</style></head>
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
    written("docs/deep.md", ">" * 5000 + " Zed")
    Path("docs/gone.md").symlink_to("nowhere")
    scan = FPDF()
    scan.add_page()
    scan.output("docs/scan.pdf")
    said = cings("retrieve", "--corpus=docs", "--index=index", "--encoder=bm25").err
    for name in ("broken.pdf", "broken.docx", "old.doc", "latin.txt", "deep.md", "gone.md"):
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


@pytest.mark.parametrize(
    ("markup", "shown"),
    [
        ("10<sup>6</sup> cells, $25<sup>1</sup>, H<sub>2</sub>O", "10⁶ cells, $25¹, H₂O"),
        ("e<sup>-x</sup> on the 4<sup>th</sup>", "e^(-x) on the 4th"),
        ("<del>$50</del> $40, un<b>believ</b>able", "~~$50~~ $40, unbelievable"),
        ('A<span hidden>B</span><i style="display: none">C</i><script>D()</script>', "A"),
        ("A<sup>2<b hidden>3</b></sup> <del>B<i style='DISPLAY:none'>C</i></del>", "A² ~~B~~"),
        ('A <span aria-hidden="true">B</span>', "A B"),
    ],
)
@pytest.mark.parametrize("ending", ["html", "md"])
def test_formatting_keeps_its_meaning_in_text_and_in_headings(ending, markup, shown):
    form = "<h1>{0}</h1><p>{0}</p>" if ending == "html" else "# {0}\n{0}"
    assert read(written(f"a.{ending}", form.format(markup))) == [(shown, shown)]


@pytest.mark.parametrize(
    ("sheet", "shown"),
    [
        (".old, #none { color: red; DISPLAY : none !important }", "A C"),
        ("p > span { visibility: hidden } .new { visibility: visible }", "A C"),
        ("span { display: inline } .old { display: none }", "A C"),
        (".old { display: none } /* .new { display: none } */ @import 'x'; ]{", "A C"),
        ("span { display: none } span.open { display: inline } .new.x { color: red }", "A B C"),
        (".old { display: none } p:hover .old { display: inline }", "A B C"),
        (".old { display: none } @media (max-width: 9em) { .old { display: inline } }", "A B C"),
        ("@media print { .old { display: none } }", "A B C"),
        (".old::before, .old:hover, .new:unknown { display: none }", "A B C"),
        ("body, html { display: none }", "A B C"),
        (".old { --display: none; content: 'display: none' }", "A B C"),
    ],
)
def test_a_style_sheet_hides_only_what_it_never_shows(sheet, shown):
    page = f'<style>{sheet}</style><p>A <span class="old">B</span> <span class="new">C</span></p>'
    assert read(written("a.html", page)) == [("a", shown)]


def test_a_formula_on_a_web_page():
    power, half = "<msup><mn>2</mn><mn>3</mn></msup>", "<mfrac><mn>1</mn><mi>y</mi></mfrac>"
    page = f"<p>So <math><mi>x</mi><mo>=</mo>{power}<mo>+</mo>{half}</math>.</p>"
    assert read(written("a.html", page)) == [("a", "So x=2³+(1)/(y).")]


def test_values_stay_under_their_headers():
    page = """<table><tr><td>Prices<tr><th>plan<th>size<th>command
    <tr><td rowspan=2>Pro<td>S<td><code>ls | wc</code><tr><td colspan=2>any</table>"""
    table = "Prices\nplan | size | command\nPro | S | `ls | wc`\nPro | any | any"
    assert read(written("a.html", page)) == [("a", table)]


def test_each_piece_of_a_table_has_its_header_and_a_long_row_names_its_columns():
    rows = [f"| model{n} | {n} |" for n in range(30)] + [f"| big | {'Very long. ' * 30} |"]
    text = "\n".join(["| name | price |", "|---|---|", *rows])
    pieces = [piece for _, piece in read(written("a.md", text), chunking=Chunking(40))]
    short, long = ([one for one in pieces if ("Very" in one) == kind] for kind in (False, True))
    assert len(short) > 3 and all(one.startswith("name | price\nmodel") for one in short)
    assert len(long) > 1 and all(one.startswith("name: big\n") for one in long)


def test_a_passage_has_its_whole_path_of_headings_and_no_heading_is_lost():
    text = "# Manual\n## X\n### Battery\n5 h\n## Y\n### Battery\n9 h\n## Z is sold out"
    assert read(written("a.md", text)) == [
        ("Manual: X: Battery", "5 h"),
        ("Manual: Y: Battery", "9 h"),
        ("Manual: Z is sold out", "Z is sold out"),
    ]


@pytest.mark.parametrize("sentence", ["桥是安娜建造的。", "هل بنت آنا الجسر؟ ", "पुल बना। "])
def test_cuts_fall_between_sentences_in_any_script(sentence):
    pieces = [text for _, text in read(written("a.txt", sentence * 30), chunking=Chunking(50))]
    assert len(pieces) > 2 and not any(one.replace(sentence.strip(), "").strip() for one in pieces)


def test_a_deep_list_loses_nothing():
    text = "".join(f"{'  ' * n}- item{n}\n" for n in range(60)) + "\nThe end."
    said = " ".join(piece for _, piece in read(written("a.md", text)))
    assert re.findall(r"item\d+|end", said) == [*(f"item{n}" for n in range(60)), "end"]


def test_a_word_files_runs_and_merged_cells():
    document = docx.Document()
    paragraph = document.add_paragraph("10")
    paragraph.add_run("6").font.superscript = True
    paragraph.add_run("secret").font.hidden = True
    paragraph.add_run(" old").font.strike = True
    table = document.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0))
    for place, text in {(0, 0): "a", (0, 1): "b", (1, 0): "m", (1, 1): "1", (2, 1): "2"}.items():
        table.cell(*place).text = text
    document.save("a.docx")
    assert read("a.docx") == [("a", "10⁶ ~~old~~\n\na | b\nm | 1\nm | 2")]


def test_slides_and_sheets_without_what_is_hidden():
    Path("docs").mkdir()
    slides = pptx.Presentation()
    for title in ("Zed", "Tolls", "Draft"):
        slide = slides.slides.add_slide(slides.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, "10"
        power = slide.placeholders[1].text_frame.paragraphs[0].add_run()
        power.text, slide.notes_slide.notes_text_frame.text = "6", "Smile."
        power.font._element.set("baseline", "30000")
    slide._element.set("show", "0")
    slides.save("docs/deck.pptx")
    book = openpyxl.Workbook()
    for row in (["plan", "cost", "share"], ["old", 1, 0.5], ["new", 2, 0.25]):
        book.active.append(row)
    book.active["C3"].number_format = "0%"
    book.active.row_dimensions[2].hidden = book.active.column_dimensions["B"].hidden = True
    book.save("docs/plans.xlsx")
    written("docs/z.txt", "Zed")
    assert read("docs")[:3] == [
        ("deck: Zed", "- 10⁶"),
        ("deck: Tolls", "- 10⁶"),
        ("plans: Sheet", "plan | share\nnew | 25%"),
    ]


def test_a_pdfs_raised_numbers_and_its_pages_without_text(cings):
    pdf = FPDF()
    pdf.set_font("helvetica")
    pdf.add_page()
    pdf.write_html("<p>It has 10<sup>12</sup> cells in 2 rows, at 10<sup>-3</sup> each.</p>")
    pdf.add_page()
    pdf.add_page()
    pdf.output("a.pdf")
    assert read("a.pdf") == [("a", "It has 10¹² cells in 2 rows, at 10⁻³ each.")]
    said = cings("retrieve", "--corpus=a.pdf", "--index=index", "--encoder=bm25").err
    assert "2 pages are left out" in said and "2; 3" in said


def test_linked_folders_odd_names_and_encodings():
    written("elsewhere/a.html", "<p>Zoë</p>", "cp1252")
    written(os.fsdecode(b"docs/caf\xe9.md"), "Ana")
    Path("docs/linked").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../docs")
    found = [(one.id, one.text) for one in Corpus("docs", encoding="cp1252")]
    assert found == [("caf\\xe9.md#1", "Ana"), ("linked/a.html#1", "Zoë")]


def test_a_document_beside_a_dataset_is_named(cings):
    written("docs/guide.md", "Ana built Zed.")
    written("docs/data.csv", "text\nBo built Yon.")
    assert "guide.md" in cings("retrieve", "--corpus=docs", "--index=index", "--encoder=bm25").err


FORMS = (
    *("<p>{}</p>", "<div>{}<br>{}</div>", "<b>{}</b> ", "<blockquote>{}</blockquote>"),
    *("<ul><li>{}</li><li>{}</li></ul>", "<ol><li>{}</li></ol>", "<dl><dt>{}<dd>{}</dl>"),
    *("<table><tr><th>{}<th>{}<tr><td colspan=2>{}</table>", "<footer>{}</footer>"),
    *("<details><summary>{}</summary>{}</details>", "<figure><figcaption>{}</figcaption></figure>"),
)
LEAVES = ("W ", "<h1>W</h1>", "<h3>W W</h3>", "<pre>W\nW</pre>", "<code>W</code> ")
LEAVES += ("<p hidden>secret</p>", "<!-- secret -->", "<script>secret</script>")


def within(inner):
    parts = st.lists(inner, min_size=3, max_size=3)
    return st.builds(lambda form, own: form.format(*own), st.sampled_from(FORMS), parts)


@given(st.lists(st.recursive(st.sampled_from(LEAVES), within), max_size=5), st.integers(16, 60))
def test_a_page_loses_no_visible_word_and_shows_no_hidden_one(parts, limit):
    numbers = iter(range(10**6))
    page = re.sub("W", lambda _: f"w{next(numbers)}", "".join(["<p>W</p>", *parts]))
    said = " ".join(map(" ".join, read(written("a.html", page), chunking=Chunking(limit))))
    assert set(re.findall(r"w\d+", said)) == set(re.findall(r"w\d+", page))
    assert "secret" not in said


@given(st.lists(st.sampled_from(["heading", "text", "hidden", "item", "table"]), max_size=8))
@settings(max_examples=15)
def test_a_word_file_loses_no_visible_word_and_shows_no_hidden_one(kinds):
    document = docx.Document()
    for number, kind in enumerate(["text", *kinds]):
        if kind == "table":
            document.add_table(2, 2).cell(number % 2, 1).text = f"w{number}"
            continue
        style = {"heading": f"Heading {1 + number % 3}", "item": "List Bullet"}.get(kind)
        paragraph = document.add_paragraph(f"w{number}", style)
        if kind == "hidden":
            paragraph.add_run("secret").font.hidden = True
    document.save("a.docx")
    said = set(re.findall(r"w\d+|secret", " ".join(map(" ".join, read("a.docx")))))
    assert said == {f"w{number}" for number in range(1 + len(kinds))}


def test_the_limit_on_text_is_for_a_whole_file_of_any_kind(cings, monkeypatch):
    monkeypatch.setattr("cings.retrieval.conversion._MAX_CHARACTERS", 30)
    document, pdf = docx.Document(), FPDF()
    pdf.set_font("helvetica")
    for heading in ("Zed", "Yon"):
        document.add_heading(heading)
        document.add_paragraph("Ana built the bridge.")
        pdf.add_page()
        pdf.start_section(heading)
        pdf.multi_cell(0, text=f"{heading}\nAna built the bridge.")
    written("docs/short.txt", "Ana built the bridge.")
    document.save("docs/a.docx")
    pdf.output("docs/a.pdf")
    said = cings("retrieve", "--corpus=docs", "--index=index", "--encoder=bm25").err
    assert said.count("more than the limit of 30") == 2 and "1 documents read" in said
