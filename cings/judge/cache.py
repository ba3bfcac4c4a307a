"""Replies on disk, by a hash of their request."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from cings.errors import CingsError
from cings.judge.endpoint import Endpoint, Messages, Reply
from cings.runtime.locations import default_cache_folder
from cings.runtime.storage import read_json, write_bytes


class ReplyCache:
    def __init__(self, folder: str | None, endpoint: Endpoint) -> None:
        root = Path(folder).expanduser() if folder else default_cache_folder()
        self._folder, self._endpoint = root / "judge-v1", endpoint
        self._folder.mkdir(parents=True, exist_ok=True)

    def get(self, messages: Messages) -> Reply | None:
        with suppress(FileNotFoundError, CingsError, TypeError):  # A damaged one is asked again.
            reply = Reply(**read_json(self._path(messages)))
            return reply if isinstance(reply.text, str) else None
        return None

    def put(self, messages: Messages, reply: Reply) -> None:
        write_bytes(self._path(messages), json.dumps(asdict(reply)).encode())

    def _path(self, messages: Messages) -> Path:
        key = hashlib.sha256(json.dumps(self._endpoint.identity(messages)).encode()).hexdigest()
        return self._folder / key[:2] / f"{key}.json"
