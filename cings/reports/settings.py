"""What differs between runs: in how their models were trained, and in how they were asked."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from cings.reports.runs import EvaluatedRun

_SECTIONS = ("model", "data", "scoring", "judge", "endpoint")
_OF_THE_PROMPTS = ("prompts", "layout", "system")
_UNSET = "-"


def differing_settings(runs: Sequence[EvaluatedRun]) -> dict[str, list[str]]:
    """Each setting that is not the same in all runs, with every run's value."""
    if len(runs) == 1:
        return {}
    shared = sorted(set.intersection(*(set(run.datasets) for run in runs)))
    records = [run.training for run in runs]
    if not all(records):  # Every detail would differ.
        records = [{"on": _summary(one)} if one else {} for one in records]
    found = _differing([_flat("trained: ", one) for one in records])
    for dataset in shared:
        folders = [run.datasets[dataset] for run in runs]
        if all(folder.config.is_file() for folder in folders):
            configs = (yaml.safe_load(folder.config.read_bytes()) for folder in folders)
            found = _differing(list(map(_options, configs))) | found
        # A prompt's file may have changed under the same name.
        recorded = [folder.settings() for folder in folders]
        digests = [_text([one.get(key) for key in _OF_THE_PROMPTS]) for one in recorded]
        if all(recorded) and len(set(digests)) > 1:
            versions = list(dict.fromkeys(digests))
            found["the prompts' text"] = [f"version {versions.index(one) + 1}" for one in digests]
    return dict(sorted(found.items()))


def _summary(training: Mapping[str, Any]) -> str:
    data, rows, steps = training.get("data", ""), training.get("rows", 0), training.get("steps", 0)
    return f"{data}, {rows:,} rows, {steps:,} steps"


def _options(config: Mapping[str, Any]) -> dict[str, Any]:
    sections = (_flat(f"--{name}.", config.get(name) or {}) for name in _SECTIONS)
    return {name: value for section in sections for name, value in section.items()}


def _flat(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}{name}": value for name, value in values.items()}


def _differing(runs: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    values = {name: [_text(run.get(name)) for run in runs] for name in set().union(*runs)}
    return {name: own for name, own in values.items() if len(set(own)) > 1}


def _text(value: Any) -> str:
    if value is None:
        return _UNSET
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
