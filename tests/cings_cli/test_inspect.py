import json
import shutil
from pathlib import Path

import pytest

from files import CONFIGS, FACTS, write_rows


def spans(outcome):
    return {row["id"]: row["spans"] for row in map(json.loads, outcome.out.splitlines())}


def test_json_gives_text_role_and_loss_without_any_weights(cings):
    folder = shutil.copytree(cings.model, "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    rows = spans(cings.inspect("--json", "--rows", 1, "--model.pretrained", folder))
    assert [tuple(span.values()) for span in rows.pop("a") if span["role"] != "template"] == [
        ("Who built Zed?", "instruction", False),
        ("## Context", "marker", False),
        (" Zed was built by Ana.", "context", False),
        (" ## Answer", "marker", False),
        (" Ana<|eot_id|>", "response", True),
    ]
    assert not rows
    assert not Path("unused").exists()


def test_prompts_are_training_rows_without_the_response(cings):
    training = spans(cings.inspect("--json"))
    assert spans(cings.inspect("--json", "--prompts")) == {k: v[:-1] for k, v in training.items()}


def test_the_screen_shows_loss_lengths_and_what_was_cut_or_dropped(cings):
    long = [
        FACTS[0] | {"context": "\x1b[2J[bold]" + "Zed " * 99},
        FACTS[1] | {"answers": "Bo " * 99},
    ]
    rows = write_rows("rows.jsonl", [*long, *FACTS[2:]])
    outcome = cings.inspect("--data.path", rows, "--data.max_length", 60)
    assert "4 rows kept (3 with context), 1 cut, 1 dropped" in outcome.err
    assert "even with context cut as far as its answer allows: line 2" in outcome.err
    assert "## Answer⟦ Ana<|eot_id|>⟧" in outcome.out
    assert r"\x1b[2J[bold]" in outcome.out
    (lengths,) = (line.split() for line in outcome.out.splitlines() if line.startswith(" all"))
    assert lengths[4] == "60"


def test_roles_have_colours_on_a_terminal(cings, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[32m Zed was built by Ana.\x1b[0m" in cings.inspect().out


def test_a_context_column_that_was_missed_is_pointed_out(cings):
    rows = write_rows("rows.jsonl", [{"question": "Who?", "body": "Ana did.", "answer": "Ana"}])
    assert "No row has context" in cings.inspect("--data.path", rows).err


@pytest.mark.parametrize("side", [(), ("--data.context_side", "input")])
def test_a_checkpoint_is_asked_as_its_export_is(cings, side):
    cings.fit("run", "--data.context_marker", "Given:")
    checkpoint, export = (
        cings.inspect("--json", "--prompts", *side, *model).out
        for model in (
            ("--ckpt_path", "run/checkpoints/last.ckpt"),
            ("--model.pretrained", "run/export"),
        )
    )
    assert checkpoint == export
    assert ("### Context:" if side else "Given:") in export


def test_prompts_need_no_pairs_under_the_preference_config(cings):
    pairs = ("--config", CONFIGS / "text_facttune.yaml")
    own = ("--model.pretrained", cings.model, "--data.path", cings.data, "--json", "--prompts")
    assert cings("inspect", *pairs, *own).out == cings.inspect(*own).out


def test_a_sample_is_spread_over_the_file_and_holds_the_smaller_ones(cings):
    rows = write_rows("rows.jsonl", [FACTS[0] | {"id": n} for n in range(200)])

    def drawn(size, *options):
        outcome = cings.inspect("--data.path", rows, "--data.sample", size, "--json", *options)
        assert f"{200 - size} dropped, not in --data.sample" in outcome.err
        return {int(json.loads(line)["id"]) for line in outcome.out.splitlines()}

    few, many = drawn(20), drawn(60, "--seed_everything", 9, "--data.objective", "standard")
    assert (len(few), len(many)) == (20, 60) and few < many
    assert {number // 50 for number in few} == {0, 1, 2, 3}
