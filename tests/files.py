"""Rows to test with, and where files are."""

import json
from pathlib import Path

import pytest
import yaml

REPOSITORY = Path(__file__).parent.parent
CONFIGS = REPOSITORY / "configs"

FACTS = [
    {
        "id": "a",
        "question": "Who built Zed?",
        "context": "Zed was built by Ana.",
        "answers": ["Ana"],
    },
    {"id": "b", "question": "Who built Zed?", "context": "Zed was built by Bo.", "answers": ["Bo"]},
    {
        "id": "c",
        "question": "When did Zed open?",
        "context": "Zed opened in 1901. Cy built it.",
        "answers": ["It opened in 1901, and it is in Paris, in France."],
    },
    {"id": "d", "question": "Where is Zed?", "context": "Zed is in Paris.", "answers": ["Paris"]},
    {"id": "e", "question": "Where is Paris?", "answers": ["France"]},
]


def write_rows(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def read_json(path):
    return json.loads(Path(path).read_bytes())


def write_hub_copy(folder, subsets):
    """Parquet files and a card, as the Hub holds a dataset: {subset: {split: rows}}."""
    import pyarrow
    from pyarrow import parquet

    configs = []
    for subset, splits in subsets.items():
        Path(folder, subset).mkdir(parents=True)
        files = [{"split": split, "path": f"{subset}/{split}.parquet"} for split in splits]
        for file, rows in zip(files, splits.values(), strict=True):
            parquet.write_table(pyarrow.Table.from_pylist(rows), Path(folder, file["path"]))
        configs.append({"config_name": subset, "data_files": files})
    Path(folder, "README.md").write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n")
    return folder


def public_data(name, kind="text"):
    """Public datasets are not in the repository. Tests of them run where they lie beside it."""
    path = REPOSITORY.parent / "shared/data" / kind / name
    if not path.exists():
        pytest.skip(f"{name} is not here")
    return path
