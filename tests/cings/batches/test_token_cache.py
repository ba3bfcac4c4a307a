from pathlib import Path

import pytest

import tiny
from cings.layout.chat_tokenizer import ChatTokenizer
from files import FACTS, write_rows


def cached_files():
    return list(Path("cache/cings/tokens").iterdir())


def test_a_second_run_tokenises_nothing(cings, monkeypatch):
    first = cings.inspect("--json", "--data.max_length", 24)
    assert "cut" in first.err and "dropped," in first.err
    monkeypatch.delattr(ChatTokenizer, "training_rows")
    assert cings.inspect("--json", "--data.max_length", 24) == first


@pytest.mark.parametrize(
    "change",
    [
        ("--model.pretrained", "other"),
        ("--data.path", "edited.jsonl"),
        ("--data.objective", "standard"),
        ("--data.objective", "context_supervised"),
        ("--data.supervise_markers", "true"),
        ("--data.context_side", "input"),
        ("--data.context_marker", "Passage:"),
        ("--data.answer_marker", "So:"),
        ("--data.system", "Be brief."),
        ("--data.chat_template", "plain"),
        ("--data.max_length", 24),
        ("--data.limit", 2),
    ],
    ids=str,
)
def test_no_change_is_served_stale_tokens(cings, change):
    tiny.save_model(Path("other"), "qwen")
    write_rows("edited.jsonl", [FACTS[0] | {"context": "Zed was built by Di."}, *FACTS[1:]])
    before = cings.inspect("--json").out
    after = cings.inspect("--json", *change).out
    assert after == cings.inspect("--json", *change, "--data.cache_dir", "empty").out
    assert after != before


def test_a_damaged_cache_is_rebuilt(cings):
    expected = cings.inspect("--json")
    (path,) = cached_files()
    whole = path.read_bytes()
    path.write_bytes(whole[:-5])
    assert cings.inspect("--json") == expected
    assert path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_only_a_warning(cings):
    Path("file").touch()
    outcome = cings.inspect("--json", "--data.cache_dir", "file")
    assert "Cannot cache the tokens" in outcome.err
    assert len(outcome.out.splitlines()) == len(FACTS)
