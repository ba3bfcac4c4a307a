"""The eleven benchmarks in one command."""

from pathlib import Path
from statistics import fmean

import pytest

from benchmark_files import PAGES, save_all
from cings.data.benchmarks import OPEN_DOMAIN, TEXT_BENCHMARKS
from files import read_json, read_rows, write_rows


def answers(root, name):
    return read_rows(f"{root}/eval/{name}/predictions.jsonl")


def test_all_eleven_run_from_original_files_and_hub_copies_alike(cings, trained, span_reader):
    options = ("--model.pretrained", trained, "--scoring.reader", span_reader)
    outcomes = {
        form: cings.benchmarks(f"from_{form}", *options, "--data.folder", save_all(form, form))
        for form in ("files", "hub")
    }
    scores = outcomes["files"].json
    assert list(scores) == [*TEXT_BENCHMARKS, "average"]
    assert scores == outcomes["hub"].json == read_json("from_files/metrics.json")
    assert scores["average"]["score"] == pytest.approx(
        fmean(scores[n]["score"] for n in TEXT_BENCHMARKS)
    )
    assert scores["corg"]["score"] == scores["corg"]["d_f1"]
    assert (
        scores["nq_conflict"]["dropped_rows"] == 1 and "memorisation_ratio" in scores["nq_conflict"]
    )
    assert outcomes["files"].err.count("Looking for") == 1
    for name in TEXT_BENCHMARKS:
        assert answers("from_files", name) == answers("from_hub", name)
    trivia = answers("from_files", "triviaqa")[1]
    assert (trivia["question"], trivia["answers"]) == ("Who built Zed 2?", ["Ana", "Ana Li"])
    assert trivia["context"] == ["Paris Paris is in France."]
    assert answers("from_files", "corg")[0]["id"] == "7"
    assert "D-F1" in cings("compare", "from_files", "from_hub").out


def test_a_subset_resumes_on_two_processes_and_keeps_its_average_true(cings):
    save_all("data")
    some = ("--data.benchmarks", "NQ, T-REx,zsre", "--data.eval_batch_size", 1)
    whole = cings.benchmarks("whole", *some).json
    assert whole["average"]["of"] == ["nq", "trex", "zsre"]
    assert list(cings.benchmarks("run", *some, "--trainer.limit_test_batches", 3).json) == ["nq"]
    assert cings.benchmarks("run", *some, devices=2).json == whole
    cings.benchmarks("run", "--data.benchmarks", "[nq]")
    assert "average" in read_json("run/metrics.json")
    cings.benchmarks("run", "--data.benchmarks", "nq", "--data.limit", 1, "--overwrite")
    assert "average" not in read_json("run/metrics.json")


def test_no_context_needs_no_wikipedia(cings):
    (save_all("data") / "kilt_knowledgesource.json").unlink()
    some = ("--data.benchmarks", "nq,fda")
    assert "--data.knowledge_source" in cings.benchmarks("run", *some, refused=True).err
    scores = cings.benchmarks("run", *some, "--data.context", "none").json
    assert list(scores) == ["nq-no_context", "fda-no_context", "average-no_context"]
    (row,) = answers("run", "fda-no_context")
    assert (row["question"].endswith("context. Builder:"), row["context"]) == (True, [])


def test_everything_missing_is_named_before_wikipedia_is_read(cings):
    folder = save_all("data")
    (folder / "conflict_dev_filtered.json").unlink()
    (folder / "trex-dev-kilt.jsonl").write_text(
        '{"id": 1, "input": "?", "output": [{"answer": []}]}\n{'
    )
    error = cings.benchmarks("run", "--data.benchmarks", "nq,trex,nq_conflict", refused=True).err
    assert (
        "trex: data/trex-dev-kilt.jsonl, line 2" in error
        and "nq_conflict: There is no data/conflict" in error
    )
    assert "Looking for" not in error and not Path("run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--data.benchmarks", "nqq"), "no benchmark 'nqq'"),
        (("--data.paths", "{popqa: x}"), "no benchmark 'popqa'"),
        (
            ("--data.benchmarks", "nq,fda", "--data.path", "x.json"),
            "One path cannot stand for several",
        ),
        (("--data.context", "retrieved"), "`cings retrieve --benchmarks hotpotqa` writes it"),
        (("--data.benchmarks", "corg", "--scoring.reader", "./absent"), "no model folder ./absent"),
    ],
)
def test_refusals(cings, options, message):
    save_all("data")
    assert message in cings.benchmarks("run", *options, refused=True).err
    assert not Path("run/eval").exists()


def test_benchmarks_are_not_trained_on(cings):
    assert "only for testing" in cings.fit("run", "--data.path", "null", refused=True).err


def test_retrieval_feeds_the_open_domain_benchmarks(cings, span_reader):
    wikipedia = save_all("data") / "kilt_knowledgesource.json"
    corpus = write_rows(
        "corpus.jsonl", [{"title": p["wikipedia_title"], "text": p["text"][1]} for p in PAGES]
    )
    index = ("--index", "index", "--corpus", corpus, "--encoder", span_reader)
    cings("retrieve", *index, "--benchmarks", "--knowledge_source", wikipedia)
    wikipedia.unlink()
    scores = cings.benchmarks("run", "--data.context", "retrieved", "--data.top_k", 2).json
    assert list(scores) == [f"{name}-top2" for name in (*OPEN_DOMAIN, "average")]
    ranked = [
        f"{one['title']} {one['text']}" for one in read_rows("data/retrieved/zsre.jsonl")[0]["ctxs"]
    ]
    assert answers("run", "zsre-top2")[0]["context"] == ranked[:2]
    mixed = ("--data.context", "gold_and_retrieved", "--data.benchmarks", "zsre")
    assert "2 rows have fewer than the 20 passages" in cings.benchmarks("run", *mixed).err
    gold = "Cy Cy is a name."
    assert answers("run", "zsre-gold_top20")[0]["context"] == [
        gold,
        *(p for p in ranked if p != gold),
    ]


def test_a_missing_wikipedia_is_named_with_all_else_that_is_missing(cings):
    folder = save_all("data")
    for name in ("kilt_knowledgesource.json", "conflict_dev_filtered.json"):
        (folder / name).unlink()
    error = cings.benchmarks("run", "--data.benchmarks", "nq,zsre,nq_conflict", refused=True).err
    assert "nq, zsre: KILT's rows hold no passages" in error and "nq_conflict: There is no" in error


def test_triviaqa_is_found_as_kilts_own_script_leaves_it(cings):
    folder = save_all("data")
    ids = folder / "triviaqa-dev_id-kilt.jsonl"
    write_rows(folder / "triviaqa-dev-kilt.jsonl", [r | {"input": "Who?"} for r in read_rows(ids)])
    ids.unlink()
    cings.benchmarks("run", "--data.benchmarks", "triviaqa")
    assert {row["question"] for row in answers("run", "triviaqa")} == {"Who?"}
