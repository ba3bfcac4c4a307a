"""KILT's rows, its knowledge source, and its own scores."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from benchmark_files import PAGES, cited
from cings import CingsError
from cings.data.examples import Passage
from cings.data.readers.kilt import KnowledgeSource, Provenance
from cings.data.source import DataSource
from files import public_data, write_rows

SPAN, PARIS = Provenance("2", 1, 1), Passage("Paris is in France.", "Paris")


def knowledge(location="wiki.json"):
    return KnowledgeSource(str(location), Path("cache"))


def fetched(location="wiki.json", span=SPAN):
    source = knowledge(location)
    source.fetch([span])
    return source.passage(span)


@pytest.mark.parametrize(
    ("gold", "passages"),
    [
        ("longest", ["Zed It opened. In 1901."]),
        ("all", ["Zed Ana built Zed.", "Zed It opened. In 1901."]),
    ],
)
def test_gold_passages_include_their_last_paragraph_and_gaps_are_counted(gold, passages):
    write_rows("wiki.json", PAGES)
    provenance = [
        [cited(1, 1), cited("1", "2", "3"), cited("1", 1)],
        [cited("99", 1)],
        [cited("1", 9)],
        [],
    ]
    rows = [
        {"id": n, "input": "Who?", "output": [{"answer": "Ana", "provenance": one}]}
        for n, one in enumerate(provenance)
    ]
    source = DataSource(
        str(write_rows("rows.jsonl", rows)), options={"knowledge": knowledge(), "kilt_gold": gold}
    )
    (example,), row_counts = source.read([])
    assert list(map(str, example.turns[0].passages)) == passages
    assert "3 dropped, no gold passage" in str(row_counts)


def test_the_cache_outlives_the_source_and_not_a_new_one():
    path = write_rows("wiki.json", PAGES)
    absent = Provenance("99", 0, 0)
    assert (fetched(), fetched(span=absent)) == (PARIS, None)
    path.unlink()
    assert (fetched(), fetched(span=absent)) == (PARIS, None)
    write_rows(path, [PAGES[1] | {"text": {"paragraph": ["Paris", "Elsewhere."]}}])
    assert fetched().text == "Elsewhere."


def test_a_link_to_a_page_is_not_taken_for_the_page():
    linking = [
        {"anchors": [{"wikipedia_id": other}]} | page
        for other, page in zip("231", PAGES, strict=True)
    ]
    text = "\r\n\r\n".join(map(json.dumps, linking))
    Path("wiki.json.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert fetched("wiki.json.gz") == PARIS


def test_a_source_that_is_cut_short_is_an_error_and_proves_nothing_absent():
    whole = write_rows("wiki.json", PAGES[::-1]).read_text()
    Path("wiki.json").write_text(whole[:-20])
    for _ in range(2):
        with pytest.raises(CingsError, match=r"wiki.json, line 3: .* Is the download complete"):
            fetched(span=Provenance("99", 0, 0))


def test_a_url_is_streamed_once_and_a_broken_download_is_noticed():
    body, requests = write_rows("wiki.json", PAGES).read_bytes(), []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body if len(requests) > 1 else body.splitlines(keepends=True)[0])

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/wiki.json"
        with pytest.raises(CingsError, match="broke off"):
            fetched(url)
        assert fetched(url) == fetched(url) == PARIS
        server.shutdown()
    assert len(requests) == 2


@pytest.mark.parametrize("task", ["nq", "structured_zeroshot", "trex"])
@pytest.mark.parametrize("split", ["train", "dev", "test_without_answers"])
def test_real_rows(task, split):
    source, is_test = (
        DataSource(str(public_data(f"kilt/{task}-{split}-kilt.jsonl"))),
        "test" in split,
    )
    examples, _ = source.read([], need_answers=not is_test)
    assert [bool(example.answers) for example in examples] == [not is_test] * 5
    assert bool(list(source.provenance([]))) != is_test


def test_real_hotpotqa_and_triviaqa():
    examples, _ = DataSource(str(public_data("kilt/hotpotqa-dev-kilt.first1000.jsonl"))).read([])
    assert len(examples) == 1000
    questions = write_rows("questions.jsonl", [{"question_id": "sfq_17752", "question": "Who?"}])
    kilt = {"trivia_questions": str(questions)}
    (example,), row_counts = DataSource(
        str(public_data("kilt/triviaqa-dev_id-kilt.jsonl")), options=kilt
    ).read([])
    assert (example.turns[0].instruction, example.answers[0], row_counts.dropped) == (
        "Who?",
        "Jim Laker",
        4,
    )


@pytest.mark.parametrize(
    ("gold", "guess", "wanted"),
    [
        ("gold1", "guess1_1", (1 / 3, 2 / 3, 0.8333333333333334)),
        ("gold1", "gold1", (1, 1, 1)),
        ("gold3", "guess3_1", (0, 0, 0.5102040816326531)),
    ],
)
def test_scores_equal_kilts_own(cings, gold, guess, wanted):
    gold, guess = (public_data(f"kilt-tests/{name}.jsonl") for name in (gold, guess))
    scores = cings("score", "--task", "kilt", "--predictions", guess, "--references", gold).json
    assert [scores[key] / 100 for key in ("accuracy", "em", "f1")] == pytest.approx(
        wanted, abs=1e-12
    )


def test_kilts_rules_on_our_own_predictions(cings):
    said = [(" Ana ", "Ana"), ("ana.", "Ana"), ("Ana Li", "Ana"), ("", "A"), ("the", "A")]
    rows = write_rows(
        "rows.jsonl", [{"prediction": text, "answers": ["Bo", gold]} for text, gold in said]
    )
    scores = cings("score", "--task", "kilt", "--predictions", rows).json
    assert scores == pytest.approx(
        {"score": 60, "rows": 5, "accuracy": 20, "em": 60, "f1": 160 / 3}
    )


def test_a_whole_percentage_has_no_rounding_error(cings):
    rows = [{"prediction": said, "answer": "Ana"} for said in ["Ana"] * 57 + ["Bo"] * 43]
    scores = cings("score", "--task", "kilt", "--predictions", write_rows("a.jsonl", rows)).json
    assert [scores[name] for name in ("accuracy", "em", "f1")] == [57, 57, 57]


def test_a_cache_that_fails_while_it_is_filled_is_named():
    write_rows("wiki.json", PAGES)
    source = knowledge()
    assert source.passage(SPAN) is None
    next(Path("cache").rglob("*.sqlite")).write_bytes(b"damaged" * 1000)
    with pytest.raises(CingsError, match=r"Cannot use the cache .*\.sqlite"):
        source.fetch([SPAN])
