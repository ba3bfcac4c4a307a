"""Where files are kept, and how they are written: atomically, and by one command at a time."""

import glob
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from secrets import token_hex
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from cings.errors import CingsError, abridged, is_out_of_space, require_known_version

logger = logging.getLogger("cings")

_Stored = TypeVar("_Stored")
LOCK_SUFFIX = ".cings-lock"
_PATIENCE = 1.0  # seconds, since a command that only looks holds the lock for a moment too


_DRAFT = re.compile(r"(?P<folder>(?:.*/)?)\.(?P<name>[^/]+)\.\w{12}\.draft")

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@contextmanager
def locked(place: Path, lock: Path | None = None) -> Iterator[None]:
    """The lock is in the folder, unless it is given. Neither it nor an empty folder stays."""
    lock = lock or place / LOCK_SUFFIX
    made = list(takewhile(lambda folder: not folder.exists(), lock.parents))
    held = _acquired(place, lock)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.unlink()
        held.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def lock_beside(place: Path) -> Path:
    """The path of the lock for a file or folder that is replaced as a whole."""
    place = place.absolute()
    return place.with_name(f".{place.name}{LOCK_SUFFIX}")


def require_free(place: Path, lock: Path) -> None:
    if lock.exists():
        with locked(place, lock):
            pass


def _acquired(place: Path, lock: Path) -> FileLock:
    while True:
        held = FileLock(lock, thread_local=False)
        try:
            held.acquire(_PATIENCE)
        except Timeout as error:
            raise CingsError(
                f"Another command is working in {place}. Wait for it, or choose another folder."
            ) from error
        if lock.exists():  # Otherwise its last owner has just removed it.
            return held
        held.release()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or folder. It becomes `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{token_hex(6)}.draft")  # Nodes share process ids.
    try:
        yield draft
        put_in_place(draft, target)
    except Exception as error:
        if is_out_of_space(error):
            raise CingsError(f"Cannot write {target}: its disk is full.") from error
        raise
    finally:
        remove(draft)


@contextmanager
def replacing_alone(target: Path) -> Iterator[Path]:
    """For a large result: no other command writes it meanwhile, and killed drafts are cleared."""
    with locked(target, lock_beside(target)):
        remove_drafts(target.parent, of=glob.escape(target.name))
        with replacing(target) as draft:
            yield draft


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
    """Writes a file through to the disk, or a power cut could keep its name alone."""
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


def write_files(
    folder: Path, files: Mapping[str, bytes], overwrite: bool, others: str | None = None
) -> None:
    """`others` is a regular expression for the names that another run of this command may write.

    Where an earlier result is replaced, those go with it.
    """
    with locked(folder):
        earlier = [name for name in files if (folder / name).exists()]
        for name in () if overwrite else earlier:
            if (folder / name).read_bytes() != files[name]:
                raise CingsError(
                    f"{folder / name} holds other rows. Choose another --out, or --overwrite."
                )
        present = _names_within(folder, max(name.count("/") for name in ["", *files]))
        for name in present:
            if (draft := _DRAFT.fullmatch(name)) and draft["folder"] + draft["name"] in files:
                remove(folder / name)
        for name, content in files.items():
            write_bytes(folder / name, content)
        stale = [
            name for name in present if name not in files and others and re.fullmatch(others, name)
        ]
        if overwrite and earlier:
            for name in stale:
                remove(folder / name)
        elif stale:
            logger.warning(
                "%s also holds files that are not of this run: %s", folder, abridged(stale)
            )


def _names_within(folder: Path, depth: int) -> list[str]:
    paths = (path for level in range(depth + 1) for path in folder.glob("*/" * level + "*"))
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def write_json(target: Path, content: Mapping[str, Any]) -> None:
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


def write_json_lines(target: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing_alone(target) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(map(json_line, rows))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise CingsError(f"{path} is damaged: {error}") from error
    if not isinstance(content, dict):
        raise CingsError(f"{path} is damaged: it should hold one JSON object.")
    return content


def read_versioned(path: Path, version: int, kind: Callable[..., _Stored]) -> _Stored:
    """A JSON object whose other fields than `format_version` are the arguments of `kind`."""
    content = read_json(path)
    require_known_version(content.pop("format_version", None), version, path)
    try:
        return kind(**content)
    except TypeError as error:
        raise CingsError(f"{path} is damaged: {error}") from error


def weights_stamp(folder: Path) -> str:
    return file_stamp(*sorted(folder.glob("*.safetensors")), *sorted(folder.glob("*.bin")))


def file_stamp(*paths: Path) -> str:
    """A digest of names, sizes and times, for files that are too large to hash on every run."""
    facts = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def readable_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def could_be_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None


def shipped_configs() -> Path:
    """A wheel holds them within the command line's package, and a checkout at its top."""
    top = Path(__file__).parents[2]
    return next(filter(Path.is_dir, (top / "cings_cli/configs", top / "configs")))


def default_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cings"
