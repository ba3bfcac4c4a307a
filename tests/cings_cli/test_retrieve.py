import gzip
import json
import math
import random
from pathlib import Path
from statistics import fmean

import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import tiny
from cings.data.examples import Example
from cings.models.repository import Repository
from cings.retrieval.dense import Embedder
from cings.retrieval.index import Document, Hit
from cings.retrieval.retriever import recall
from files import FACTS, read_rows, write_rows

WORDS = ["Zed", "was", "built", "by", "Ana", "in", "Paris", "France", "Bo", "opened", "it", "1901"]
TEXTS = [" ".join(random.Random(n).choices(WORDS, k=3 + n)) for n in range(23)]
CORPUS = [{"id": f"p{n}", "title": WORDS[n % 3], "text": text} for n, text in enumerate(TEXTS)]


@pytest.fixture
def retrieve(cings):
    encoder, corpus = tiny.save_bert(Path("encoder")), write_rows("corpus.jsonl", CORPUS)
    index = ("--index", "index", "--corpus", corpus, "--encoder", encoder, "--shard_size", 5)
    questions = ("--questions", cings.data, "--out", "out.jsonl", "--batch_size", 3)
    return lambda *more, **how: cings("retrieve", *index, *questions, *more, **how)


def declare(*modules, **pooling):
    listed = [{"type": f"sentence_transformers.models.{name}", "path": name} for name in modules]
    Path("encoder/modules.json").write_text(json.dumps(listed))
    write_rows("encoder/Pooling/config.json", [{"pooling_mode_max_tokens": False, **pooling}])


@pytest.mark.parametrize("pooling", ["contriever", "normalised", "first"])
def test_shards_give_the_ranking_of_a_plain_search(retrieve, pooling):
    if pooling == "normalised":
        declare(
            "Transformer",
            "Pooling",
            "Normalize",
            pooling_mode_mean_tokens=True,
            include_prompt=True,
        )
    elif pooling == "first":
        declare("Transformer", "Pooling", pooling_mode="cls")
    retrieve("--top_k", 7, "--query_prefix", "Who ", "--passage_prefix", "Cy ")
    model, tokenizer = (
        AutoModel.from_pretrained("encoder"),
        AutoTokenizer.from_pretrained("encoder"),
    )

    @torch.no_grad()
    def vector(text):
        states = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]
        pooled = states[0] if pooling == "first" else states.mean(dim=0)
        return pooled / pooled.norm() if pooling == "normalised" else pooled

    passages = torch.stack([vector(f"Cy {row['title']} {row['text']}") for row in CORPUS])
    for fact, row in zip(FACTS, read_rows("out.jsonl"), strict=True):
        best = (passages @ vector(f"Who {fact['question']}")).topk(7)
        assert [hit["id"] for hit in row["ctxs"]] == [f"p{n}" for n in best.indices]
        assert [hit["score"] for hit in row["ctxs"]] == pytest.approx(
            best.values.tolist(), rel=1e-4
        )
        assert (row["id"], row["answers"]) == (fact["id"], fact["answers"])


def test_a_killed_build_encodes_only_what_is_missing(retrieve, cings, monkeypatch):
    retrieve("--index", "unbroken", "--out", "wanted.jsonl")
    sizes, encode = [], Embedder.__call__

    def dying(self, texts, **options):
        sizes.append(len(texts))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return encode(self, texts, **options)

    monkeypatch.setattr(Embedder, "__call__", dying)
    retrieve(refused=True)
    assert not Path("out.jsonl").exists()
    Path("corpus.jsonl").unlink()  # The index holds the passages, and remembers its encoder.
    cings(
        "retrieve",
        "--index",
        "index",
        "--questions",
        cings.data,
        "--out",
        "out.jsonl",
        "--batch_size",
        3,
    )
    assert sizes[3:] == [5, 5, 3, len(FACTS)]
    assert read_rows("out.jsonl") == read_rows("wanted.jsonl")


def test_dprs_file_and_recall_by_hand(retrieve):
    lines = [
        "id\ttext\ttitle",
        '1\t"Zed was ""built"" by Anatol."\tAna',
        '2\t" "\tBlank',
        '3\t"Zed is in Paris."\tZed',
    ]
    Path("psgs.tsv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    outcome = retrieve("--corpus", "psgs.tsv.gz", "--top_k", 9)
    assert "1 rows are left out, with no text: line 3" in outcome.err
    scores = outcome.json["out.jsonl"]
    assert (scores["rows"], scores["recall@9"], scores["gold_recall@9"]) == (5, 20, 25)
    assert {hit["text"] for hit in read_rows("out.jsonl")[0]["ctxs"]} == {
        'Zed was "built" by Anatol.',
        "Zed is in Paris.",
    }


def test_a_dataset_lends_its_contexts_and_long_ones_are_counted(retrieve):
    long = {"question": "?", "context": "Zed " * 600}
    outcome = retrieve("--corpus", write_rows("qa.jsonl", [*FACTS, *FACTS, long]))
    assert "5 passages" in outcome.err and "1 passages were cut to 512 tokens" in outcome.err
    assert outcome.json["out.jsonl"]["gold_recall@5"] == 100


def test_an_index_is_never_mixed_with_other_settings(retrieve):
    retrieve()
    assert "already exists" in retrieve(refused=True).err
    assert (
        "changed: passage_prefix"
        in retrieve("--overwrite", "--passage_prefix", "x", refused=True).err
    )
    write_rows("corpus.jsonl", CORPUS[1:])
    tiny.save_bert(Path("encoder"))
    assert "changed: weights, corpus" in retrieve("--overwrite", refused=True).err


def test_bad_input_leaves_no_index(retrieve):
    assert "not an index" in retrieve("--index", "encoder", refused=True).err
    write_rows("corpus.jsonl", [*CORPUS, {"body": "Zed"}])
    assert "line 24: no column 'text'" in retrieve(refused=True).err
    declare("Transformer", "Pooling", "Dense", pooling_mode_mean_tokens=True)
    assert "Dense" in retrieve(refused=True).err
    assert not Path("index").exists()


def test_sep_in_a_query_is_the_encoders_token_and_in_a_passage_is_text():
    folder, text = tiny.save_bert(Path("encoder")), "Zed [SEP] built by"
    embedder = Embedder(Repository(str(folder)), torch.device("cpu"), 2)
    inputs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    contrievers = AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0].mean(0).tolist()
    assert embedder([text], are_queries=True)[0] == pytest.approx(contrievers, abs=1e-5)
    assert embedder([text])[0] != pytest.approx(contrievers, abs=1e-2)


def test_recall_is_left_out_where_answers_are_sentences():
    hits = [[Hit(Document("1", "", "Ana built the bridge."), 1.0)]]
    short, long = (
        [Example.from_question("Who?", answers=(answer,), id="1", origin="")]
        for answer in ("Ana", "The bridge was built by Ana.")
    )
    assert (recall(short, hits, 1), recall(long, hits, 1)) == ({"recall@1": 100}, {})


def test_a_whole_percentage_has_no_rounding_error():
    rows = [Example.from_question("Who?", answers=("Ana",), id="1", origin="")] * 100
    hits = [[Hit(Document("1", "", text), 1.0)] for text in ["Ana"] * 57 + ["Bo"] * 43]
    assert recall(rows, hits, 1) == {"recall@1": 57}


def test_bm25_ranks_by_its_formula_over_all_shards(retrieve, monkeypatch):
    monkeypatch.setattr("cings.retrieval.index._ROWS_AT_ONCE", 2)
    texts = [" ".join(random.Random(n).choices("123456789", k=1 + n % 4)) for n in range(23)]
    write_rows("corpus.jsonl", [{"id": n, "text": text} for n, text in enumerate(texts)])
    asked = write_rows("asked.jsonl", [{"question": 'Is "3" NEAR(7)?'}, {"question": "Is it?"}])
    retrieve("--encoder=bm25", "--questions", asked, "--top_k=23")
    passages = [text.split() for text in texts]

    def score(words, word):
        found, count = sum(word in one for one in passages), words.count(word)
        length = 0.25 + 0.75 * len(words) / fmean(map(len, passages))
        return math.log((23.5 - found) / (found + 0.5)) * count * 2.2 / (count + 1.2 * length)

    hits, unrelated = (row["ctxs"] for row in read_rows("out.jsonl"))
    wanted = {str(n): score(one, "3") + score(one, "7") for n, one in enumerate(passages)}
    wanted = {number: value for number, value in wanted.items() if value}
    assert {hit["id"]: hit["score"] for hit in hits} == pytest.approx(wanted)
    assert [hit["score"] for hit in hits] == pytest.approx(sorted(wanted.values(), reverse=True))
    assert all(hit["text"] == texts[int(hit["id"])] for hit in hits) and not unrelated


def test_an_index_of_documents_knows_their_chunks(retrieve):
    Path("docs").mkdir()
    Path("docs/zed.md").write_text("Zed is in Paris.")
    options = ("--corpus=docs", "--encoder=bm25", "--overwrite")
    assert retrieve(*options).json["out.jsonl"]["recall@1"] == 20
    assert "changed: corpus" in retrieve(*options, "--chunk_tokens=50", refused=True).err
    Path("index/words-2.sqlite").write_text("Not a database, by any means.")
    assert "Delete it" in retrieve(*options, refused=True).err


def test_bm25_matches_words_as_people_type_them(retrieve, cings):
    typed = {
        "Café Müller": "cafe muller",
        "Zoe\N{COMBINING DIAERESIS}": "ZOË",
        "Straße": "strasse",
        "\N{LATIN SMALL LIGATURE FI}sh": "fish",
        "Łódź": "lodz",
        "H₂O": "h2o",
        "hy\N{SOFT HYPHEN}phen": "hyphen",
        "10⁶": "10",
    }
    write_rows("corpus.jsonl", [{"text": text} for text in typed])
    asked = [{"question": one, "answer": "x"} for one in (*typed.values(), "106")]
    outcome = retrieve("--encoder=bm25", "--questions", write_rows("asked.jsonl", asked))
    found = [[hit["text"] for hit in row["ctxs"]] for row in read_rows("out.jsonl")]
    assert found == [*([text] for text in typed), []] and "No passage matches 1" in outcome.err
    options = ("--data.path=out.jsonl", "--data.context=retrieved", "--model.max_new_tokens=1")
    assert next(iter(cings.test("run", *options).json.values()))["rows"] == len(asked)


def test_a_reranker_reorders_more_than_the_passages_that_are_kept(retrieve):
    folder = tiny.save_reranker("reranker")
    retrieve("--top_k=20")
    found = read_rows("out.jsonl")[0]
    retrieve("--top_k=3", "--reranker", folder, "--overwrite")
    network = AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def score(hit):
        pair = tokenizer(found["question"], f"{hit['title']} {hit['text']}", return_tensors="pt")
        return network(**pair).logits.item()

    kept, wanted = read_rows("out.jsonl")[0]["ctxs"], sorted(found["ctxs"], key=score)[:-4:-1]
    assert [hit["id"] for hit in kept] == [hit["id"] for hit in wanted]
    assert [hit["score"] for hit in kept] == pytest.approx(list(map(score, wanted)), abs=1e-5)
    assert {hit["id"] for hit in kept} != {hit["id"] for hit in found["ctxs"][:3]}
