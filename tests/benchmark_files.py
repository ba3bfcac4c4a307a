"""Invented rows in the layouts of the eleven benchmarks, and a task for the harness."""

import json
from pathlib import Path

import yaml

from cings.data.benchmarks import BENCHMARKS, OPEN_DOMAIN
from files import write_hub_copy, write_rows

PAGES = [
    {
        "wikipedia_id": "1",
        "wikipedia_title": "Zed",
        "text": ["Zed\n", "Ana built Zed.\n", "It opened.\n", "In 1901.\n"],
    },
    {"wikipedia_id": "2", "wikipedia_title": "Paris", "text": ["Paris\n", "Paris is in France.\n"]},
    {"wikipedia_id": "3", "wikipedia_title": "Cy", "text": ["Cy\n", "Cy is a name.\n"]},
]
AMBIGDOCS = {
    "qid": 7,
    "question": "Who built zed?",
    "ambiguous_entity": "Zed (disambiguation)",
    "documents": [
        {"title": "Zed (ship)", "text": "Ana built it.", "pid": "1", "answer": "Ana"},
        {"title": "Zed Bridge", "text": "Bo built it.", "pid": "2", "answer": "Bo"},
    ],
}
BASED = {
    "drop": {
        "context": "Ana built Zed. Its builder is",
        "question": "Its builder is",
        "orig_question": "Who?",
        "answers": ["Ana"],
    },
    "squad": {
        "text": "Ana built Zed. Its builder is",
        "context": "Ana built Zed.",
        "question": "Its builder is",
        "value": "Ana",
        "new_id": "1",
    },
    "swde": {
        "text": "Zed by Ana\n\nSummary of information above...\nyear: 1901\nbuilder:",
        "key": "builder",
        "value": "Ana",
    },
    "fda": {"text": "Ana built Zed. Builder:", "key": "builder", "value": "Ana"},
}


def cited(page, first, last=None):
    return {"wikipedia_id": page, "start_paragraph_id": first, "end_paragraph_id": last or first}


def kilt_rows(name):
    """Each task cites pages of its own choosing. TriviaQA has no questions."""
    page = str(OPEN_DOMAIN.index(name) % 3 + 1)
    outputs = [
        {"answer": " Ana ", "provenance": [cited(page, 1)]},
        {"answer": "Ana Li"},
        {"provenance": [cited(page, 0)]},
    ]
    rows = [
        {"id": f"{name}-{n}", "input": f"Who built Zed {n}?", "output": outputs} for n in (1, 2)
    ]
    return [{k: v for k, v in row.items() if (name, k) != ("triviaqa", "input")} for row in rows]


def as_on_the_hub(row):
    """It fills every gap."""
    whole_page = {"wikipedia_id": "1", "start_paragraph_id": -1, "end_paragraph_id": -1}
    outputs = [{"answer": "", "provenance": []} | one for one in row["output"]]
    return {"input": ""} | row | {"output": [*outputs, {"answer": "", "provenance": [whole_page]}]}


def save_all(folder, kilt_as="files"):
    folder = Path(folder)
    write_rows(folder / "kilt_knowledgesource.json", PAGES)
    questions = {f"triviaqa-{n}": f"Who built Zed {n}?" for n in (1, 2)}
    if kilt_as == "files":
        for name in OPEN_DOMAIN:
            write_rows(folder / BENCHMARKS[name].file, kilt_rows(name))
        data = [{"QuestionId": key, "Question": text} for key, text in questions.items()]
        (folder / "wikipedia-dev.json").write_text(
            json.dumps({"Data": data, "Version": 1}, indent=2)
        )
    else:
        tasks = {
            BENCHMARKS[n].subset: {"validation": list(map(as_on_the_hub, kilt_rows(n)))}
            for n in OPEN_DOMAIN
        }
        write_hub_copy(folder / "kilt_tasks", tasks)
        data = [{"question_id": key, "question": text} for key, text in questions.items()]
        splits = {"train": data[:1], "validation": data}
        write_hub_copy(
            folder / "trivia_qa", {"rc": {"train": data[:1]}, "unfiltered.nocontext": splits}
        )

    edited = [
        {"question": f"Who {n}?", "context": "Bo did.", "answer": "Bo", "ic_examples": []}
        for n in (1, 2)
    ]
    originals = [
        row | {"answer": answer} for row, answer in zip(edited, (["Ana"], None), strict=True)
    ]
    for kind, rows in (("conflict", edited), ("orig", originals)):
        (folder / f"{kind}_dev_filtered.json").write_text(json.dumps(rows))
    write_hub_copy(
        folder / "AmbigDocs",
        {"default": {"validation": [AMBIGDOCS | {"qid": 1}], "test": [AMBIGDOCS]}},
    )
    for name, row in BASED.items():
        write_hub_copy(folder / Path(BENCHMARKS[name].hub).name, {"default": {"validation": [row]}})
    return folder


CHOICES = ["Ana", "Paris is in France", "Bo", "It opened in 1901"]
HARNESS_ROWS = [
    {"question": "Who built Zed? " * n + "Answer:", "choices": CHOICES, "gold": n % 4 // 2 * 2}
    for n in range(1, 12)
]


def write_harness_task(name):
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {
            "data_files": {"test": str(write_rows("choices.jsonl", HARNESS_ROWS).resolve())}
        },
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    }
    Path("tasks").mkdir(exist_ok=True)
    Path(f"tasks/{name}.yaml").write_text(yaml.safe_dump(task))
