"""ALCE's citation recall and precision. A citation counts from 1, and a passage from 0."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from cings.scoring.sentences import citations_in

_MOST_CITATIONS = 3

Cited = tuple[int, ...]
# Whether these passages together support that sentence of the answer.
IsSupported = Callable[[str, Cited], bool]


def cited_by(sentence: str, passages: int) -> Cited:
    """Nothing, if it cites any passage that is not there."""
    numbers = citations_in(sentence)
    is_valid = all(1 <= number <= passages for number in numbers)
    return tuple(number - 1 for number in numbers[:_MOST_CITATIONS]) if is_valid else ()


def subsets_to_check(cited: Cited) -> Iterator[Cited]:
    """All together, each alone, and all but each."""
    alone = ((one,) for one in cited)
    yield from filter(None, (cited, *alone, *(_without(cited, one) for one in cited)))


def recall_and_precision(
    sentences: Sequence[str], passages: int, is_supported: IsSupported
) -> tuple[float, float]:
    """A citation earns nothing if it fails alone while the others are enough."""
    supported, credits = [], []
    for sentence in sentences:
        cited = cited_by(sentence, passages)
        supported.append(bool(cited) and is_supported(sentence, cited))
        credits += [
            supported[-1]
            and (is_supported(sentence, (one,)) or not is_supported(sentence, _without(cited, one)))
            for one in cited
        ]
    return fmean(supported), fmean(credits) if credits else 0.0


def _without(cited: Cited, one: int) -> Cited:
    return tuple(other for other in cited if other != one)
