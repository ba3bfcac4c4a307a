"""Tokenised rows on disk, named by a hash of everything that shapes them."""

import hashlib
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers

from cings import layout
from cings.data import disk_lists
from cings.data import examples as examples_module
from cings.data.disk_lists import Blobs, Lazy
from cings.data.examples import Example
from cings.errors import first_line
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Tokens
from cings.runtime.progress import with_progress

logger = logging.getLogger("cings")


def cached_training_rows(
    examples: Sequence[Example], chat_tokenizer: ChatTokenizer, limit: int, folder: Path
) -> Lazy[Tokens | None]:
    path = folder / "tokens" / _key(examples, chat_tokenizer, limit)
    try:
        return Blobs.load(path, len(examples)).decoded(_as_tokens)
    except (OSError, zlib.error):
        rows = chat_tokenizer.training_rows(with_progress(examples, "Tokenising"), limit)
    blobs = Blobs.of(map(_as_bytes, rows))
    try:
        blobs.save(path)
    except OSError as error:
        logger.warning("Cannot cache the tokens in %s: %s", folder, first_line(error))
    return blobs.decoded(_as_tokens)


def _key(examples: Sequence[Example], chat_tokenizer: ChatTokenizer, limit: int) -> str:
    # Hashing the examples themselves covers the file, reader, filter and objective at once.
    # Hashing the code means that no release can be handed another's masks or file format.
    layout_code = sorted(Path(layout.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(f"{chat_tokenizer.identity}{limit}{tokenizers.__version__}".encode())
    other_code = map(Path, (__file__, disk_lists.__file__, examples_module.__file__))
    for file in (*layout_code, *other_code):
        digest.update(file.read_bytes())
    for example in examples:
        digest.update(repr((example.system, example.turns, bool(example.image))).encode())
    return digest.hexdigest()[:32]


def _as_bytes(row: Tokens | None) -> bytes:
    if row is None:
        return b""
    return np.concatenate([[row.removed], row.ids, row.roles], dtype=np.int32).tobytes()


def _as_tokens(blob: bytes) -> Tokens | None:
    if not blob:
        return None
    numbers = np.frombuffer(blob, np.int32)
    ids, roles = numbers[1:].reshape(2, -1)
    return Tokens(ids, roles.astype(np.uint8), int(numbers[0]))
