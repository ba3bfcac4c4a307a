"""Shortens a row by cutting its context, and nothing else."""

import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cings.data.examples import Example
from cings.layout.roles import Role, Tokens

_CITATION = re.compile(r"\[\d+")
_OPENING_CHARACTERS = 20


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
    """Tokenizers may not give spaces and capitals back as they were."""
    return "".join(text.casefold().split())


def _context_blocks(roles: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """Start and end of each run of passages, with the markers between them."""
    is_context = roles == Role.CONTEXT
    in_block = is_context | (roles == Role.MARKER)
    edges = [0, *(np.flatnonzero(np.diff(in_block)) + 1), len(roles)]
    runs = (start + np.flatnonzero(is_context[start:end]) for start, end in pairwise(edges))
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
