"""Spans become tokens with roles, and a row that is too long loses context and nothing else."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from tokenizers import AddedToken, Encoding, Tokenizer
from transformers import PreTrainedTokenizerBase

from cings.data.examples import Example
from cings.errors import CingsError
from cings.layout.roles import Role, Span, Tokens

_CITATION = re.compile(r"\[\d+")
_OPENING_CHARACTERS = 20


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
        starts, ends = np.fromiter(chain.from_iterable(encoding.offsets), int).reshape(-1, 2).T
        raw_ids = np.fromiter(encoding.ids, int)
        ids = self._true_id[raw_ids]

        roles = np.maximum(role_at[starts], role_at[np.maximum(starts, ends - 1)])
        # A special token may swallow the blanks beside it, which must not lend it their role.
        is_special = ids != raw_ids
        roles[is_special] = role_at[(starts + ends)[is_special] // 2]
        starts_character = np.concatenate([[True], starts[1:] >= ends[:-1]])
        return Tokens(ids, roles), starts_character


def cut_to_fit(tokens: Tokens, starts_character: NDArray[np.bool_], limit: int) -> Tokens | None:
    """Return at most `limit` tokens, or None if the row cannot fit with some of each context.

    Passages that stand together lose their end, so the best-ranked ones stay whole. Where a row
    has context in several places, the longest is cut first.
    """
    if len(tokens.ids) <= limit:
        return tokens
    blocks = _context_blocks(tokens.roles)
    if not blocks:
        return None
    sizes = [end - start for start, end in blocks]
    room = limit - (len(tokens.ids) - sum(sizes))
    keep = np.ones(len(tokens.ids), dtype=bool)
    for shorter, index in enumerate(np.argsort(sizes, kind="stable")):
        start, end = blocks[index]
        stop = min(end, start + room // (len(blocks) - shorter))
        # Never end within a character, or on the marker of a passage that is gone.
        while start < stop < end and not (
            starts_character[stop] and tokens.roles[stop - 1] == Role.CONTEXT
        ):
            stop -= 1
        if stop <= start:
            return None
        keep[stop:end] = False
        room -= stop - start
    return Tokens(tokens.ids[keep], tokens.roles[keep], removed=int((~keep).sum()))


def showing_answer(
    example: Example,
    whole: Tokens,
    cut: Callable[[Example], Tokens | None],
    context_in: Callable[[Tokens], str],
) -> tuple[Example, Tokens] | None:
    """For a row that is too long. Distractors give way to its gold passages, the last ones first.

    None if the cut still takes away its answer, or all of a gold passage.
    """
    before, turn = _plain(context_in(whole)), example.turns[-1]
    gold = [_plain(one.text) for one in turn.passages if one.gold]
    # Citations go by the passages' numbers, and interleaved passages by their places.
    is_fixed = _CITATION.search(turn.response) or turn.reply[:-1] != turn.passages
    while tokens := cut(example):
        after, passages = _plain(context_in(tokens)), list(example.turns[-1].passages)
        others = [one for one in passages if not one.gold]
        if is_fixed or not others or all(text in after for text in gold if text in before):
            break
        unseen = [one for one in others if _plain(one.text) not in after] or others[-1:]
        example = example.with_passages(one for one in passages if one not in unseen)
    if not tokens:
        return None
    stated = [answer for answer in map(_plain, example.answers) if answer in before]
    openings = [text[:_OPENING_CHARACTERS] for text in gold if text in before]
    if (stated and not any(one in after for one in stated)) or any(
        o not in after for o in openings
    ):
        return None
    return example, tokens._replace(removed=len(whole.ids) - len(tokens.ids))


def _plain(text: str) -> str:
    """The text without spaces and capitals, which a tokenizer may not give back as they were."""
    return "".join(text.casefold().split())


def _context_blocks(roles: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """Start and end of each run of passages, with the markers between them."""
    is_context = roles == Role.CONTEXT
    in_block = is_context | (roles == Role.MARKER)
    edges = [0, *(np.flatnonzero(np.diff(in_block)) + 1), len(roles)]
    runs = (start + np.flatnonzero(is_context[start:end]) for start, end in pairwise(edges))
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
