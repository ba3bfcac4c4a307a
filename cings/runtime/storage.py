"""Atomic writes: a reader sees the old content or the new, never a part."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any

from cings.errors import CingsError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or folder. It becomes `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{token_hex(6)}.draft")  # Nodes share process ids.
    try:
        yield draft
        put_in_place(draft, target)
    finally:
        remove(draft)


def put_in_place(draft: Path, target: Path) -> None:
    # A folder cannot be renamed over another, so the old one steps aside until that is done.
    former = draft.with_suffix(".former.draft")
    if draft.is_dir() and not draft.is_symlink() and target.is_dir():
        target.rename(former)
    draft.replace(target)
    remove(former)


def remove_drafts(folder: Path, of: str) -> None:
    """Clear away what a killed process left of the files that match the pattern `of`."""
    for draft in folder.glob(f".{of}.*draft"):
        remove(draft)


def flush_to_disk(path: Path) -> None:
    """Without this, a machine that loses power may keep a rename and lose the content."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def is_occupied(path: Path) -> bool:
    """A file, or a folder that holds anything."""
    return path.exists() and (path.is_file() or any(path.iterdir()))


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_bytes(target: Path, content: bytes) -> None:
    with replacing(target) as draft:
        draft.write_bytes(content)


def write_files(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    for name, content in files.items():
        path = folder / name
        if not overwrite and path.exists() and path.read_bytes() != content:
            raise CingsError(f"{path} holds other rows. Choose another --out, or --overwrite.")
    for name, content in files.items():
        write_bytes(folder / name, content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def write_json(target: Path, content: Mapping[str, Any]) -> None:
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


def write_json_lines(target: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(target) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(map(json_line, rows))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise CingsError(f"{path} is damaged: {error}") from error
    if not isinstance(content, dict):
        raise CingsError(f"{path} is damaged: it should hold one JSON object.")
    return content


def weights_stamp(folder: Path) -> str:
    return file_stamp(*sorted(folder.glob("*.safetensors")), *sorted(folder.glob("*.bin")))


def file_stamp(*paths: Path) -> str:
    """A digest of names, sizes and times, for files that are too large to hash on every run."""
    facts = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def readable_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
