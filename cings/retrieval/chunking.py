"""Cuts a document's sections into passages that keep within a limit of tokens."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import regex

from cings.errors import require_at_least
from cings.retrieval.conversion import Converted

DEFAULT_CHUNK_TOKENS = 200

_LEAST_TOKENS = 16
# A token is at most seven Latin letters, two of another alphabet, or any one other character.
_TOKEN = regex.compile(r"[A-Z]?[a-z]{1,7}|[\p{Cyrillic}\p{Greek}\p{Latin}]{1,2}|\S|\n")
_BLANK_LINES = re.compile(r"\n\s*\n")


@dataclass(frozen=True)
class Chunking:
    """A passage has at most `tokens`, with its title. Without a `tokenizer` they are estimated."""

    tokens: int = DEFAULT_CHUNK_TOKENS
    tokenizer: str | None = None

    def __post_init__(self) -> None:
        require_at_least(_LEAST_TOKENS, "--chunk_tokens", self.tokens)

    def passages(self, document: Converted, name: str) -> Iterator[tuple[str, str]]:
        """Each with its title: the document's, or else `name`, and then the section's heading."""
        for heading, text in document.sections:
            if not (text := _BLANK_LINES.sub("\n\n", text.replace("\xa0", " ")).strip()):
                continue
            whole = ": ".join(dict.fromkeys(filter(None, (document.title or name, heading))))
            title, *_ = self.cut(whole, self.tokens // 3) or [""]
            room = self.tokens - self.count(title) - 1  # The space between them may be a token.
            yield from ((title, piece) for piece in self.cut(text, room))

    @cached_property
    def count(self) -> Callable[[str], int]:
        if not self.tokenizer:
            return lambda text: len(_TOKEN.findall(text))
        from transformers import AutoTokenizer  # The estimate needs no seconds of imports.

        from cings.models.repository import Repository

        source = Repository(self.tokenizer)
        with source.loading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(source.location, trust_remote_code=False)
        return lambda text: len(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def cut(self, text: str, tokens: int) -> list[str]:
        """At paragraphs where they fit, or else at lines, sentences and words."""
        import semchunk

        pieces = semchunk.chunk(text, tokens, self.count, memoize=False)
        return [piece.strip() for piece in pieces if isinstance(piece, str) and piece.strip()]
