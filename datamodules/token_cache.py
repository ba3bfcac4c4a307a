"""Tokenised rows on disk, named by a hash of everything that shapes them."""

import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from cings import examples as examples_module
from cings import layout
from cings.errors import first_line
from cings.examples import Example
from cings.layout.encoder import Encoder
from cings.layout.roles import Tokens
from cings.storage import replacing

logger = logging.getLogger("cings")


def default_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cings"


def cached_training_rows(
    examples: Sequence[Example], encoder: Encoder, limit: int, folder: Path
) -> list[Tokens | None]:
    path = folder / "tokens" / f"{_key(examples, encoder, limit)}.safetensors"
    try:
        return _load(path)
    except (OSError, SafetensorError):
        rows = list(encoder.training_rows(examples, limit))
    try:
        _save(rows, path)
    except (OSError, SafetensorError) as error:
        logger.warning("Cannot cache the tokens in %s: %s", folder, first_line(error))
    return rows


def _key(examples: Sequence[Example], encoder: Encoder, limit: int) -> str:
    # Hashing the examples themselves covers the file, reader, filter and objective at once.
    # Hashing the code means that no release can be handed another's masks or file format.
    layout_code = sorted(Path(layout.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(f"{encoder.identity}{limit}{tokenizers.__version__}".encode())
    for file in (Path(__file__), Path(examples_module.__file__), *layout_code):
        digest.update(file.read_bytes())
    for example in examples:
        digest.update(repr((example.system, example.turns)).encode())
    return digest.hexdigest()[:32]


def _save(rows: Sequence[Tokens | None], path: Path) -> None:
    kept = [row for row in rows if row]
    if not kept:
        return
    arrays = {
        "ids": np.concatenate([row.ids for row in kept]),
        "roles": np.concatenate([row.roles for row in kept]),
        "ends": np.cumsum([len(row.ids) if row else 0 for row in rows]),
        "removed": np.array([row.removed if row else 0 for row in rows]),
    }
    with replacing(path) as draft:
        save_file(arrays, draft)


def _load(path: Path) -> list[Tokens | None]:
    arrays = load_file(path)
    ids, roles = (np.split(arrays[name], arrays["ends"][:-1]) for name in ("ids", "roles"))
    rows = zip(ids, roles, arrays["removed"].tolist(), strict=True)
    return [Tokens(*row) if len(row[0]) else None for row in rows]
