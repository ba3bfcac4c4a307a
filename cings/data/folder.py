"""The files that the shipped configs and the benchmarks name, and where each comes from."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import constants

from cings.errors import CingsError
from cings.runtime.downloads import Remote, download

logger = logging.getLogger("cings")

DEFAULT_FOLDER = "data"
KILT = "https://dl.fbaipublicfiles.com/KILT"
COCO = "http://images.cocodataset.org"  # Its certificate is for another name.
GITHUB = "https://github.com"

# These lie on Google Drive, which does not serve programs.
_BY_HAND = {
    "conflict_dev_filtered.json": "it and orig_dev_filtered.json are in datasets/nq/ of the data "
    "that github.com/wzhouad/context-faithful-llm links to",
    "amber/image": "the images that github.com/junyangwang0410/AMBER links to",
}
# Other layouts in which a user may have the same data.
_STAND_INS = {
    "AmbigDocs/test.json": ("AmbigDocs/*",),
    "amber/data": ("amber/annotations.json",),
    "amber/image": ("amber/images", "amber/*.jpg"),
    "capmas/data": ("capmas/data*.jsonl",),
    "capmas/images": ("capmas/image", "capmas/*.jpg"),
}


def _remotes() -> dict[str, Remote]:
    def repository(name: str) -> Remote:
        return Remote(f"{GITHUB}/{name}/archive/HEAD.tar.gz", unpacked="data", resumes=False)

    llavas = (
        "LLaVA-CC3M-Pretrain-595K/chat.json",
        "LLaVA-CC3M-Pretrain-595K/images.zip",
        "LLaVA-Instruct-150K/llava_instruct_150k.json",
    )
    return {
        **{name: Remote.on_hub(*f"liuhaotian/{name}".rsplit("/", 1)) for name in llavas},
        "coco/train2017.zip": Remote(f"{COCO}/zips/train2017.zip"),
        "nq-dev-kilt.jsonl": Remote(f"{KILT}/nq-dev-kilt.jsonl"),
        "kilt_knowledgesource.json": Remote(f"{KILT}/kilt_knowledgesource.json"),
        "AmbigDocs/test.json": Remote.on_hub("yoonsanglee/AmbigDocs", "test.json"),
        "amber/data": repository("junyangwang0410/AMBER"),
        "capmas/data": repository("adobe-research/CapMAS"),
        "capmas/images": Remote.on_hub("saehyungl/CapMAS", "images_capmas.tar.gz", unpacked="."),
    }


@dataclass(frozen=True)
class DataFolder:
    """Paths that are not in the tables above are the user's own, and are left alone."""

    root: Path = Path(DEFAULT_FOLDER)
    downloads: bool = True
    _failures: dict[Path, str] = field(default_factory=dict, compare=False)

    def by_hand(self, paths: Iterable[Path]) -> list[str]:
        """A line for each missing file that only a person can fetch."""
        absent = self._absent(paths).items()
        return [f"{path}: {_BY_HAND[name]}" for path, name in absent if name in _BY_HAND]

    def is_published(self, path: Path) -> bool:
        return self._name_of(path) in _remotes()

    def supplies(self, path: Path) -> bool:
        """Whether it is downloaded, or there is advice on how to get it."""
        return self.is_published(path) or self._name_of(path) in _BY_HAND

    def will_download(self, path: Path) -> bool:
        return bool(self._downloadable([path]))

    def fetch(self, paths: Iterable[Path]) -> None:
        """Download what can be. `problems` says what could not."""
        paths = list(paths)
        if lines := self.by_hand(paths):
            logger.warning("%s", "\n  ".join(["Only a person can fetch these:", *lines]))
        if wanted := self._downloadable(paths):
            root = self._root_of(next(iter(wanted)))
            self._failures.update(download(wanted, root / ".downloads"))

    def require(self, paths: Iterable[Path]) -> None:
        if problems := self.problems(paths):
            raise CingsError(problems)

    def problems(self, paths: Iterable[Path]) -> str:
        paths = list(paths)
        off = "HF_HUB_OFFLINE" if self.downloads else "--data.download false"
        problems = [
            self._failures.get(path)
            or f"There is no {path}, and {off} forbids fetching {remote.url}. "
            "`cings download` does that on a machine with internet."
            for path, remote in self._wanted(paths).items()
        ]
        return "\n".join([*problems, *(f"There is no {line}." for line in self.by_hand(paths))])

    @contextmanager
    def hub_access(self) -> Iterator[None]:
        """If downloads are off, Hub datasets come from their cache alone within this block."""
        before = constants.HF_HUB_OFFLINE
        constants.HF_HUB_OFFLINE = not self._is_online
        try:
            yield
        finally:
            constants.HF_HUB_OFFLINE = before

    @property
    def _is_online(self) -> bool:
        return self.downloads and not constants.HF_HUB_OFFLINE

    def _downloadable(self, paths: Iterable[Path]) -> dict[Path, Remote]:
        wanted = self._wanted(paths) if self._is_online else {}
        return {path: remote for path, remote in wanted.items() if path not in self._failures}

    def _wanted(self, paths: Iterable[Path]) -> dict[Path, Remote]:
        absent = self._absent(paths)
        remotes = _remotes() if absent else {}  # Their addresses take the Hub's client to import.
        return {path: remotes[name] for path, name in absent.items() if name in remotes}

    def _absent(self, paths: Iterable[Path]) -> dict[Path, str]:
        """Those that are missing, with their names within the folder."""
        absent = {}
        for path in paths:
            name, root = self._name_of(path), self._root_of(path)
            stand_ins = (any(root.glob(pattern)) for pattern in _STAND_INS.get(name, ()))
            if not (path.exists() or any(stand_ins)):
                absent[path] = name
        return absent

    def _name_of(self, path: Path) -> str:
        path, root = path.absolute(), self._root_of(path).absolute()
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else ""

    def _root_of(self, path: Path) -> Path:
        """The configs' paths stay in the default folder when the benchmarks move."""
        is_ours = path.absolute().is_relative_to(self.root.absolute())
        return self.root if is_ours else Path(DEFAULT_FOLDER)
