"""Tokenised rows on disk, named by a hash of everything that shapes them."""

import hashlib
import logging
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import tokenizers

from cings import layout
from cings.data import disk_lists
from cings.data import examples as examples_module
from cings.data.disk_lists import Lazy, read_items, write_items
from cings.data.examples import Example
from cings.errors import CingsError, first_line
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.roles import Tokens
from cings.runtime.progress import with_progress
from cings.runtime.storage import replacing

logger = logging.getLogger("cings")


def cached_training_rows(
    examples: Sequence[Example], chat_tokenizer: ChatTokenizer, limit: int, folder: Path
) -> Lazy[Tokens | None]:
    path = folder / "tokens" / _key(examples, chat_tokenizer, limit)
    with suppress(OSError, pa.ArrowException, KeyError, zlib.error):  # It is absent or damaged.
        rows = read_items(pa.OSFile(str(path)), _as_tokens)
        if sum(1 for _ in rows) == len(examples):  # Reading each row checks it.
            return rows
    tokenised = chat_tokenizer.training_rows(with_progress(examples, "Tokenising"), limit)
    file = write_items(map(_as_bytes, tokenised))
    try:
        with replacing(path) as draft, draft.open("wb") as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy)
    except (OSError, CingsError) as error:
        logger.warning("Cannot cache the tokens in %s: %s", folder, first_line(error))
    return read_items(file, _as_tokens)


def _key(examples: Sequence[Example], chat_tokenizer: ChatTokenizer, limit: int) -> str:
    # Hashing the examples themselves covers the file, reader, filter and objective at once.
    # Hashing the code means that no release can be handed another's masks or file format.
    layout_code = sorted(Path(layout.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(f"{chat_tokenizer.identity}{limit}{tokenizers.__version__}".encode())
    other_code = map(Path, (__file__, disk_lists.__file__, examples_module.__file__))
    for file in (*layout_code, *other_code):
        digest.update(file.read_bytes())
    for example in examples:
        trained = [turn.trained for turn in example.turns]
        images = len(example.images), example.image_sizes
        gold = example.answerable, example.answers, [one.gold for one in example.turns[-1].passages]
        digest.update(repr((example.system, example.turns, trained, images, gold)).encode())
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
