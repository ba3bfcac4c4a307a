from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from cings.retrieval.corpus import read_corpus


def test_a_folder_is_cut_at_headings_and_keeps_its_sources():
    Path("docs/more").mkdir(parents=True)
    Path("docs/zed.md").write_text("Intro.\n\n# Zed\nOne\nline.\n\n```\n# code\n```\n## Bo\nTwo.")
    Path("docs/more/notes.txt").write_text("\ufeffA line\r\nand the next.\r\n", encoding="utf-8")
    Path("docs/logo.png").touch()
    assert list(read_corpus("docs", {}, "utf-8")) == [
        ("more/notes.txt#1", "notes", "A line\nand the next."),
        ("zed.md#1", "zed", "Intro."),
        ("zed.md#2", "Zed", "One\nline.\n\n```\n# code\n```"),
        ("zed.md#3", "Bo", "Two."),
    ]


@given(st.lists(st.sampled_from(["word ", "\n", "\n\n", "长" * 700, "x " * 400]), max_size=30))
def test_chunks_are_short_and_lose_no_text(pieces):
    text = "Start " + "".join(pieces)
    Path("a.txt").write_text(text, encoding="utf-8")
    chunks = [one.text for one in read_corpus("a.txt", {}, "utf-8")]
    assert "".join("".join(chunks).split()) == "".join(text.split())
    assert max(map(len, chunks)) <= 1002
