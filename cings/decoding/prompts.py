"""How long a prompt may be, and how many go into a batch."""

from collections import defaultdict
from collections.abc import Sequence

from cings.batches.packing import Prompt
from cings.errors import CingsError
from cings.models.source import ModelSource

_PROMPT_TOKENS_PER_BATCH = 16_384


def answer_limit(source: ModelSource, chosen: int | None, usual: int | None) -> int:
    """The user's choice; else the benchmark's, as far as half the window allows; else 300."""
    if chosen is None and usual and source.window:
        return min(usual, source.window // 2)
    return chosen or usual or 300


def prompt_limit(source: ModelSource, max_length: int, max_new_tokens: int) -> int:
    """At most `max_length`, and short enough that the model can still see its whole answer."""
    if source.window is None:
        return max_length
    if max_new_tokens >= source.window:
        raise CingsError(
            f"{source.name} sees {source.window} tokens, so an answer of {max_new_tokens} leaves "
            "no room for a question. Lower max_new_tokens."
        )
    return min(max_length, source.window - max_new_tokens)


def by_length(prompts: Sequence[Prompt], max_rows: int) -> list[list[int]]:
    """Indices of prompts of like length, longest first, so that lack of memory shows at once.

    Questions about one image follow each other, and share a batch if they fit in one.
    """
    bundles = defaultdict(list)
    for index in sorted(range(len(prompts)), key=lambda index: -len(prompts[index].tokens.ids)):
        bundles[prompts[index].example.image or index].append(index)
    groups: list[list[int]] = []
    room = 0
    for bundle in bundles.values():
        longest = len(prompts[bundle[0]].tokens.ids)
        room = room if len(bundle) <= room else 0
        for index in bundle:
            if not room:
                groups.append([])
                room = max(1, min(max_rows, _PROMPT_TOKENS_PER_BATCH // longest))
            groups[-1].append(index)
            room -= 1
    return groups
