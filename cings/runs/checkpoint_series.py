"""A run's checkpoints: `step-N.ckpt`, and `last.ckpt`, a link to the newest."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cings.errors import CingsError
from cings.runtime.storage import remove, replacing

_NAME = re.compile(r"step-(\d+)\.ckpt")


@dataclass(frozen=True)
class CheckpointSeries:
    folder: Path

    @property
    def link(self) -> Path:
        return self.folder / "last.ckpt"

    def at(self, step: int) -> Path:
        return self.folder / f"step-{step}.ckpt"

    def holds(self, checkpoint: Path) -> bool:
        return checkpoint.resolve().parent == self.folder.resolve()

    def saved(self) -> list[Path]:
        """Oldest first. This goes by their names, since a kill may leave the link behind."""
        names = (_NAME.fullmatch(path.name) for path in self.folder.glob("step-*.ckpt"))
        return [self.at(step) for step in sorted(int(name[1]) for name in names if name)]

    def make_newest(self, checkpoint: Path, keep: int) -> None:
        """Link it, and prune the old. Any later ones are of an attempt that was abandoned."""
        # Nothing depends on the link, and some file systems have none.
        with suppress(OSError, CingsError), replacing(self.link) as draft:
            draft.symlink_to(checkpoint.name, target_is_directory=True)
        saved = self.saved()
        kept = saved[: saved.index(checkpoint) + 1][-keep:]
        for path in saved:
            if path not in kept:
                _discard(path)

    def clear(self) -> None:
        for path in self.saved():
            _discard(path)
        remove(self.link)


def _discard(checkpoint: Path) -> None:
    """Renamed first, so that a kill cannot leave half of it under its name."""
    remove(checkpoint.rename(checkpoint.with_name(f".{checkpoint.name}.discarded.draft")))
