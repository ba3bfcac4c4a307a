"""Recall and precision of citations, by the definitions of ALCE."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

_MOST_CITATIONS = 3

Cited = tuple[int, ...]  # passages, counted from 0
# Whether these passages together support the claim of that number.
IsSupported = Callable[[int, Cited], bool]


def cited_passages(numbers: Sequence[int], passages: int) -> Cited:
    """None, if any of the numbers is of no passage."""
    is_valid = all(1 <= number <= passages for number in numbers)
    return tuple(number - 1 for number in numbers[:_MOST_CITATIONS]) if is_valid else ()


def subsets_to_check(cited: Cited) -> Iterator[Cited]:
    """The sets of cited passages to check: all together, each alone, and all but each."""
    alone = ((one,) for one in cited)
    yield from filter(None, (cited, *alone, *(_without(cited, one) for one in cited)))


def recall_and_precision(claims: Sequence[Cited], is_supported: IsSupported) -> tuple[float, float]:
    """A citation earns nothing if it fails alone while the others are enough."""
    supported, credits = [], []
    for claim, cited in enumerate(claims):
        supported.append(bool(cited) and is_supported(claim, cited))
        credits += [
            supported[-1]
            and (is_supported(claim, (one,)) or not is_supported(claim, _without(cited, one)))
            for one in cited
        ]
    return fmean(supported), fmean(credits) if credits else 0.0


def _without(cited: Cited, one: int) -> Cited:
    return tuple(other for other in cited if other != one)
