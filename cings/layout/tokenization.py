"""Tokenises a conversation as one string, and gives each token the role of its characters."""

import re
import secrets
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import AddedToken, Encoding, Tokenizer
from transformers import PreTrainedTokenizerBase

from cings.errors import CingsError
from cings.layout.roles import Span, Tokens


class SpanTokenizer:
    """Gives the model's own tokenisation, except that special tokens in users' text stay text.

    A passage may quote `</s>`. So this copy of the tokenizer reads special tokens as ordinary
    characters, and the template's real ones reach it under aliases that no text can guess.

    With `line_break_ends`, a template's line break is such a token too. A model can then stop at
    it, where it would otherwise merge with a full stop before it.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, line_break_ends: bool = False) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise CingsError(
                f"{type(tokenizer).__name__} does not report character offsets, which exact loss "
                "masks need. Use a model that has a tokenizer.json."
            )
        self.definition: str = tokenizer.backend_tokenizer.to_str()
        self._backend = Tokenizer.from_str(self.definition)
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.post_processor = None  # It adds a second BOS and trims spaces off offsets.
        self._backend.encode_special_tokens = True

        added = self._backend.get_added_tokens_decoder()
        specials = {index: token for index, token in added.items() if token.special}
        if line_break_ends:
            specials[self._backend.encode("a\n").ids[-1]] = AddedToken("\n", normalized=False)
        self._ids = {token.content: index for index, token in specials.items()}
        secret = secrets.token_hex(8)
        self._aliases = {token.content: f"<{secret}{index}>" for index, token in specials.items()}
        self._backend.add_tokens(
            [
                AddedToken(
                    self._aliases[token.content],
                    lstrip=token.lstrip,
                    rstrip=token.rstrip,
                    normalized=token.normalized,
                )
                for token in specials.values()
            ]
        )
        vocabulary = self._backend.get_vocab()
        alias_ids = [vocabulary[alias] for alias in self._aliases.values()]
        self._true_id = np.arange(max(alias_ids) + 1, dtype=np.int32)
        self._true_id[alias_ids] = list(specials)
        longest_first = sorted(self._aliases, key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, longest_first)))

    def special_ids(self, template_text: str) -> list[int]:
        found = self._special.findall(template_text)
        return sorted({self._ids[token] for token in found})

    def encode(
        self, conversations: Sequence[Sequence[Span]]
    ) -> Iterator[tuple[Tokens, NDArray[np.bool_]]]:
        """Each conversation's tokens, and which of them start a new character."""
        aliased = [[self._aliased(span) for span in spans] for spans in conversations]
        texts = ["".join(span.text for span in spans) for spans in aliased]
        encodings = self._backend.encode_batch(texts, add_special_tokens=False)
        return map(self._with_roles, encodings, aliased)

    def _aliased(self, span: Span) -> Span:
        if not span.control:
            return span
        return span._replace(text=self._special.sub(lambda hit: self._aliases[hit[0]], span.text))

    def _with_roles(
        self, encoding: Encoding, spans: Sequence[Span]
    ) -> tuple[Tokens, NDArray[np.bool_]]:
        span_roles = np.array([span.role for span in spans], dtype=np.uint8)
        role_at = np.repeat(span_roles, [len(span.text) for span in spans])
        starts, ends = np.array(encoding.offsets).T
        raw_ids = np.array(encoding.ids)
        ids = self._true_id[raw_ids]

        roles = np.maximum(role_at[starts], role_at[np.maximum(starts, ends - 1)])
        # A special token may swallow the blanks beside it, which must not lend it their role.
        is_special = ids != raw_ids
        roles[is_special] = role_at[(starts + ends)[is_special] // 2]
        starts_character = np.concatenate([[True], starts[1:] >= ends[:-1]])
        return Tokens(ids, roles), starts_character
