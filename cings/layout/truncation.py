"""Shortens a row by cutting its context, and nothing else."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cings.layout.roles import Role, Tokens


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


def _context_blocks(roles: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """Start and end of each run of passages, with the markers between them."""
    is_context = roles == Role.CONTEXT
    in_block = is_context | (roles == Role.MARKER)
    edges = [0, *(np.flatnonzero(np.diff(in_block)) + 1), len(roles)]
    runs = (start + np.flatnonzero(is_context[start:end]) for start, end in pairwise(edges))
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
