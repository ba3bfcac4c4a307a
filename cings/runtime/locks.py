"""One command owns a folder at a time. The system frees a lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from cings.errors import CingsError

SUFFIX = ".cings-lock"
_PATIENCE = 1.0  # seconds, since a command that only looks holds the lock for a moment too


@contextmanager
def owning(place: Path, lock: Path | None = None) -> Iterator[None]:
    """The lock is in the folder, unless it is given. Neither it nor an empty folder stays."""
    lock = lock or place / SUFFIX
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
    """For a file or folder that is replaced as a whole."""
    place = place.absolute()
    return place.with_name(f".{place.name}{SUFFIX}")


def require_free(place: Path, lock: Path) -> None:
    if lock.exists():
        with owning(place, lock):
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
