"""Invented rows in the layouts of the eight VLM benchmarks, official and as on the Hub."""

import base64
import io
import json
from pathlib import Path

import datasets

import tiny_vision
from files import write_hub_copy, write_rows

SPLITS = ("adversarial", "popular", "random")
POPE = [("red", "Is it red?", "yes"), ("red", "Is it Bo?", "no"), ("blue", "Is it red?", "no")]
WILD = [("red", "What is it?", "conv"), ("blue", "Describe it.", "detail")]
MMBENCH = [
    (5, "Hint.", "cat", "dog", "B"),
    (1000005, "Hint.", "dog", "cat", "A"),
    (6, "", "1", "None", "A"),
]
MME = [
    ("count", "Is it one?", "Yes"),
    ("count", "Is it two?", "No"),
    ("OCR", "Is it Zed?", "Yes"),
    ("OCR", "Is it Bo?", "No"),
]
SCIENCEQA = {
    "question": "Which is a bird?",
    "choices": ["cod", "owl"],
    "answer": 1,
    "hint": "It flies.",
}
MME_SUFFIX = " Please answer yes or no."


def png(colour):
    file = io.BytesIO()
    tiny_vision.image(colour).save(file, "PNG")
    return file.getvalue()


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    is_raw = isinstance(content, str | bytes)
    text = content if is_raw else json.dumps(content, indent=1)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def save_official(root):
    root = Path(root)
    for colour in ("red", "blue"):
        for folder in (
            "pope/images",
            "llava_wild/images",
            "capmas/images",
            "gqa/images",
            "amber/image",
            "amber/data/query",
        ):
            save(root / folder / f"{colour}.jpg", png(colour))
    for split in SPLITS:
        rows = [
            {"question_id": n, "image": f"{c}.jpg", "text": q, "label": a}
            for n, (c, q, a) in enumerate(POPE, 1)
        ]
        write_rows(root / f"pope/coco_pope_{split}.json", rows)

    queries = [
        {"id": n, "image": "red.jpg", "query": text}
        for n, text in ((1, "Describe it."), (2, "Is it Bo?"))
    ]
    labels = [
        {"id": 1, "type": "generative", "truth": ["sky"], "hallu": ["dog"]},
        {"id": 2, "type": "relation", "truth": "no"},
    ]
    save(root / "amber/data/query/query_all.json", queries)
    save(root / "amber/data/query/query_discriminative.json", queries[1:])
    save(root / "amber/data/annotations.json", labels)
    save(root / "amber/data/relation.json", {"sky": [], "dog": ["puppy"], "TV": []})
    save(root / "amber/data/safe_words.txt", "light\r\n")

    wild = [
        {"question_id": n, "image": f"{c}.jpg", "text": q, "category": kind}
        for n, (c, q, kind) in enumerate(WILD)
    ]
    write_rows(root / "llava_wild/questions.jsonl", wild)
    write_rows(
        root / "llava_wild/context.jsonl",
        [{"image": f"{c}.jpg", "caption": f"It is {c}."} for c, *_ in WILD],
    )
    write_rows(
        root / "llava_wild/answers_gpt4.jsonl",
        [{"question_id": n, "text": "Paint."} for n in (1, 0)],
    )

    write_rows(
        root / "capmas/data.jsonl",
        [{"image/key": c, "IIW": f"It is {c}."} for c in ("red", "blue")],
    )
    for colour, keys in (("red", "AAB"), ("blue", "AC")):
        save(
            root / f"capmas/vqa/{colour}.json",
            {"questions": ["What?\nA) x\nB) y"] * len(keys), "answers": list(keys)},
        )

    encoded = [base64.b64encode(png("red")).decode(), "5", base64.b64encode(png("blue")).decode()]
    lines = [
        f'{n}\t"Which\npet?"\t{hint}\t{a}\t{b}\t\t\t{key}\t{image}'
        for (n, hint, a, b, key), image in zip(MMBENCH, encoded, strict=True)
    ]
    save(
        root / "mmbench/mmbench_dev.tsv",
        "\n".join(["index\tquestion\thint\tA\tB\tC\tD\tanswer\timage", *lines]),
    )

    problems = {
        "1": SCIENCEQA | {"image": "image.png"},
        "2": SCIENCEQA | {"image": None},
        "3": SCIENCEQA,
    }
    save(root / "scienceqa/problems.json", problems)
    save(root / "scienceqa/pid_splits.json", {"test": ["1", "2"], "train": ["3"]})
    save(root / "scienceqa/images/test/1/image.png", png("red"))

    for name, texts, images in (("count", "", ""), ("OCR", "questions_answers_YN", "images")):
        save(
            root / "mme" / name / texts / "7.txt",
            "".join(f"{q}{MME_SUFFIX}\t{a}\n" for task, q, a in MME if task == name),
        )
        save(root / "mme" / name / images / "7.png", png("red"))

    save(
        root / "gqa/testdev_balanced_questions.json",
        {"201": {"imageId": "red", "question": "Is it wet?", "answer": "no"}},
    )
    return root


def save_hub_copies(root):
    def copy(name, subset, split, rows, **others):
        folder = write_hub_copy(Path(root, name), {subset: {split: rows}, **others})
        for file in folder.rglob("*.parquet"):  # Only `datasets` marks a column as images.
            table = datasets.Dataset.from_parquet(str(file))
            (
                table.cast_column("image", datasets.Image()) if "image" in table.features else table
            ).to_parquet(file)

    def image(colour):
        return {"image": {"bytes": png(colour), "path": None}}

    pope = [
        {"question_id": str(n), "question": q, "answer": a, "category": split, **image(c)}
        for n, (c, q, a) in enumerate(POPE, 1)
        for split in SPLITS
    ]
    copy("POPE", "default", "test", pope)
    wild = [
        {
            "question_id": n,
            "question": q,
            "caption": f"It is {c}.",
            "gpt_answer": "Paint.",
            "category": kind,
            **image(c),
        }
        for n, (c, q, kind) in enumerate(WILD)
    ]
    copy("llava-bench-in-the-wild", "default", "train", wild)
    mmbench = [
        {
            "index": n,
            "question": "Which\npet?",
            "hint": hint or "nan",
            "A": a,
            "B": b,
            "C": "nan",
            "D": "nan",
            "answer": key,
        }
        | image("blue" if n == 6 else "red")
        for n, hint, a, b, key in MMBENCH
    ]
    copy("MMBench", "en", "dev", mmbench)
    copy("ScienceQA", "ScienceQA-IMG", "test", [SCIENCEQA | image("red")])
    mme = [
        {
            "question_id": f"{task}/7.png",
            "question": q + MME_SUFFIX,
            "answer": a,
            "category": task,
            **image("red"),
        }
        for task, q, a in sorted(MME, key=lambda row: row[0])
    ]
    copy("MME", "default", "test", mme)
    asked = [{"id": "201", "imageId": "red", "question": "Is it wet?", "answer": "no"}]
    images = {"testdev": [{"id": "red", **image("red")}]}
    copy("GQA", "testdev_balanced_instructions", "testdev", asked, testdev_balanced_images=images)
    return root
