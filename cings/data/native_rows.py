"""Writes Examples in our own format, so that the native reader gives them back."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import dropwhile
from pathlib import Path
from typing import Any

from cings.data.examples import Example, Passage, Turn
from cings.runtime.storage import json_line, write_files


def native_row(example: Example) -> dict[str, Any]:
    row = {
        "id": example.id,
        "system": example.system,
        **_conversation(example),
        "cue": example.turns[-1].cue,
        "answers": example.answers,
        "original_answers": example.original_answers,
        "rejected": example.rejected,
        "disambiguations": list(map(asdict, example.disambiguations)),
        **({"images": example.images} if example.more_images else {"image": example.image}),
        "split_group": example.split_group,
        "ctxs": list(map(Passage.as_json, example.retrieved)),
    }
    unanswerable = {} if example.answerable else {"answerable": False}
    return {name: value for name, value in row.items() if value} | unanswerable | example.metadata


def write_row_files(
    folder: Path,
    files: Mapping[str, Iterable[Mapping[str, Any]]],
    overwrite: bool,
    others: str | None = None,
) -> None:
    contents = {name: "".join(map(json_line, rows)).encode() for name, rows in files.items()}
    write_files(folder, contents, overwrite, others)


def _conversation(example: Example) -> dict[str, Any]:
    """The last turn's passages go into `context`, unless they stand between its sentences."""
    *history, last = example.turns
    is_interleaved = any(map(_is_passage, dropwhile(_is_passage, last.reply)))
    context = [] if is_interleaved else list(map(Passage.as_json, last.passages))
    if history or is_interleaved:
        turns = (example if is_interleaved else example.with_passages(())).turns
        return {"messages": [one for turn in turns for one in _messages(turn)], "context": context}
    response = "" if last.response in example.answers[:1] else last.response
    return {"question": last.instruction, "context": context, "response": response}


def _is_passage(part: object) -> bool:
    return isinstance(part, Passage)


def _messages(turn: Turn) -> list[dict[str, Any]]:
    parts = [
        {"type": "context", **part.as_json()}
        if isinstance(part, Passage)
        else {"type": "text", "text": part}
        for part in turn.reply
    ]
    reply = {"role": "assistant", "content": parts, **({} if turn.trained else {"weight": 0})}
    return [{"role": "user", "content": turn.instruction}, reply]
