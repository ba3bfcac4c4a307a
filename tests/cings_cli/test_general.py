"""`general`, against the real harness with local tasks."""

from functools import cache
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer

from benchmark_files import CHOICES, HARNESS_ROWS, write_harness_task
from cings.scoring.scores import PAPER_TASKS
from files import read_json


def plain_accuracy(folder, normalised):
    model, tokenizer = (
        AutoPeftModelForCausalLM.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )

    @torch.no_grad()
    def likelihood(question, choice):
        ids, start = tokenizer.encode(f"{question} {choice}"), len(tokenizer.encode(question))
        logits = model(torch.tensor([ids])).logits[0].log_softmax(-1)
        return sum(logits[n - 1, ids[n]] for n in range(start, len(ids))) / (
            len(choice) if normalised else 1
        )

    picked = [
        max(CHOICES, key=lambda one: likelihood(row["question"], one)) for row in HARNESS_ROWS
    ]
    return (
        100
        * sum(one == CHOICES[row["gold"]] for one, row in zip(picked, HARNESS_ROWS, strict=True))
        / len(HARNESS_ROWS)
    )


def test_an_adapter_is_scored_by_each_tasks_own_metric_into_the_runs_metrics(cings, monkeypatch):
    import lm_eval.tasks

    # Listing the harness's thousands of tasks takes seconds, so it is done once.
    monkeypatch.setattr(lm_eval.tasks, "TaskManager", cache(lm_eval.tasks.TaskManager))
    cings.fit("run", "--model.lora_rank", 4, "--model.learning_rate", 0.03)
    cings.test("run", "--model.pretrained", "run/export")
    for name in ("arc_easy", "zed"):
        write_harness_task(name)

    def general(tasks, *more, **how):
        model = ("--model", "run/export", "--precision", 32, "--device", "cpu")
        return cings("general", *model, "--include_path", "tasks", "--tasks", tasks, *more, **how)

    scores = general("arc_easy,zed").json
    plain, normalised = (plain_accuracy("run/export", flag) for flag in (False, True))
    assert plain != normalised
    assert scores["general/arc_easy"] == {
        "score": pytest.approx(plain),
        "rows": 11,
        "metric": "acc",
    }
    assert scores["general/zed"] == {
        "score": pytest.approx(normalised),
        "rows": 11,
        "metric": "acc_norm",
    }
    assert scores["general/average"]["score"] == pytest.approx((plain + normalised) / 2)
    assert read_json("run/metrics.json").keys() == {"facts", *scores}

    assert general("arc_easy,zed").json == scores
    assert "changed: limit" in general("zed", "--limit", 2, refused=True).err
    assert general("zed:acc", "--overwrite").json["general/zed"]["score"] == pytest.approx(plain)
    assert "general/average" not in read_json("run/metrics.json")
    assert "It has acc, acc_norm" in general("zed:bleu", refused=True).err
    assert "no single task 'nothing'" in general("nothing", refused=True).err

    index = lm_eval.tasks.TaskManager(include_path=Path("tasks")).task_index
    for name in PAPER_TASKS.keys() - {"arc_easy", "arc_challenge"}:
        offered = [entry["metric"] for entry in index[name].cfg["metric_list"]]
        assert PAPER_TASKS[name] == ("acc_norm" if "acc_norm" in offered else "acc"), name
