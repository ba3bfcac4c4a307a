"""Downloads that state their size first, resume where they broke off, and appear whole."""

import hashlib
import logging
import shutil
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from filelock import FileLock
from tqdm import tqdm

from cings.errors import CingsError, first_line
from cings.runtime.storage import flush_to_disk, readable_size, remove, remove_drafts, replacing

logger = logging.getLogger("cings")

_BLOCK_BYTES = 2**24
_SILENT_SECONDS = 60


@dataclass(frozen=True)
class Remote:
    """A file or, with `unpacked`, that folder of a tar archive. A dot is the whole archive."""

    url: str
    unpacked: str | None = None
    resumes: bool = True

    @classmethod
    def on_hub(cls, dataset: str, file: str, unpacked: str | None = None) -> "Remote":
        """huggingface_hub's own download would start again after a kill."""
        return cls(huggingface_hub.hf_hub_url(dataset, file, repo_type="dataset"), unpacked)


def download(wanted: Mapping[Path, Remote], scratch: Path) -> dict[Path, str]:
    """Returns the cause of each failure. Unfinished files wait in `scratch`."""
    transfers = [_Transfer(remote, target, scratch) for target, remote in wanted.items()]
    if found := [one for one in transfers if one.attempt(one.measure)]:
        _announce(found, scratch)
    for transfer in found:
        transfer.attempt(transfer.complete)
    return {one.target: one.failure for one in transfers if one.failure}


class _Transfer:
    def __init__(self, remote: Remote, target: Path, scratch: Path) -> None:
        self.remote = remote
        self.target = target
        self.size: int | None = None
        self.failure = ""
        self._stem = scratch / hashlib.sha256(remote.url.encode()).hexdigest()[:16]
        self._part = self._stem
        self._server = _http(remote.url)

    @property
    def held(self) -> int:
        resumes = self.remote.resumes and self.size and self._part.exists()
        return self._part.stat().st_size if resumes else 0

    @property
    def room_needed(self) -> int:
        return (self.size or 0) * (2 if self.remote.unpacked else 1) - self.held

    def attempt(self, step: Callable[[], None]) -> bool:
        try:
            step()
        except (OSError, ValueError, EOFError, _client_error(), tarfile.TarError) as error:
            cause = first_line(error.__cause__ or error).rstrip(".")
            kept = f" The next try goes on from {readable_size(self.held)}." if self.held else ""
            self.failure = f"Cannot download {self.target} from {self.remote.url}: {cause}.{kept}"
        return not self.failure

    def measure(self) -> None:
        facts = self._server.info(self.remote.url)
        self.size = facts["size"]
        # The name changes with the file, so that halves of two versions are never joined.
        version = repr([self.size, facts.get("ETag") or facts.get("Last-Modified")]).encode()
        self._part = self._stem.with_suffix(f".{hashlib.sha256(version).hexdigest()[:8]}.part")

    def complete(self) -> None:
        with FileLock(self._stem.with_suffix(".lock")):
            if self.target.exists():  # Another node was first.
                return
            for stale in set(self._stem.parent.glob(f"{self._stem.name}.*.part")) - {self._part}:
                remove(stale)
            self._receive_all()
            flush_to_disk(self._part)
            remove_drafts(self.target.parent, self.target.name)
            try:
                whole = self._unpacked() if self.remote.unpacked else self._part
                with replacing(self.target) as draft:
                    shutil.move(whole, draft)
            finally:
                remove(self._part)
                remove(self._stem)

    def _receive_all(self) -> None:
        """A connection that breaks is opened again, for as long as each try gets further."""
        while True:
            before = self.held
            try:
                return self._receive()
            except (_client_error(), TimeoutError):
                if self.held <= before:
                    raise

    def _receive(self) -> None:
        start, block = self.held, _BLOCK_BYTES if self.remote.resumes else 0
        bar = tqdm(None, self.target.name, self.size, initial=start, unit="B", unit_scale=True)
        source = self._server.open(self.remote.url, block_size=block, cache_type="none")
        with bar, source, self._part.open("ab" if start else "wb") as part:
            source.seek(start)
            while received := source.read(_BLOCK_BYTES):
                bar.update(part.write(received))
            if self.size not in (None, part.tell()):
                raise EOFError(f"the server sent {part.tell():,} of {self.size:,} bytes")

    def _unpacked(self) -> Path:
        remove(self._stem)
        with tarfile.open(self._part) as archive:
            archive.extractall(self._stem, filter="data")
        tops = list(self._stem.iterdir())
        is_wrapped = len(tops) == 1 and tops[0].is_dir()
        return (tops[0] if is_wrapped else self._stem) / str(self.remote.unpacked)


def _announce(transfers: list[_Transfer], scratch: Path) -> None:
    scratch.mkdir(parents=True, exist_ok=True)
    needed, free = sum(one.room_needed for one in transfers), shutil.disk_usage(scratch).free
    lines = [
        f"  {one.target}: {readable_size(one.size) if one.size else 'size not stated'}"
        + (f", of which {readable_size(one.held)} are here" if one.held else "")
        for one in transfers
    ]
    summary = f"The downloads need {readable_size(needed)}, and the disk has {readable_size(free)}"
    listing = "\n".join([f"{summary} free:", *lines])
    if needed > free:
        raise CingsError(f"{listing}\nMake room, or make {scratch.parent} a link to another disk.")
    logger.info("%s", listing)


def _client_error() -> type[Exception]:
    from aiohttp import ClientError

    return ClientError


def _http(url: str) -> Any:
    # These are slow to import, and most commands download nothing.
    from aiohttp import ClientTimeout
    from fsspec.implementations.http import HTTPFileSystem
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers

    # The token goes to the Hub alone, and aiohttp drops it on a redirect to another host.
    headers = build_hf_headers() if url.startswith(f"{constants.ENDPOINT}/") else {}
    timeout = ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
    return HTTPFileSystem(
        headers=headers | {"Accept-Encoding": "identity"},
        client_kwargs={"timeout": timeout, "trust_env": True},  # for a cluster's proxy
    )
