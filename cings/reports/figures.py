"""Numbers as they are shown, in the terminal and on the page alike."""

from cings.scoring.scores import Difference

_UNDEFINED = "n/a"


def score(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:.1f}"


def change(found: Difference | None) -> str:
    return _UNDEFINED if found is None else f"{found.difference:+z.1f}"


def interval(found: Difference | None) -> str:
    return "" if found is None else f"[{found.low:+z.1f}, {found.high:+z.1f}]"


def share(found: Difference | None) -> str:
    """One run's figure, with its interval."""
    if found is None:
        return _UNDEFINED
    return f"{score(found.difference)} [{score(found.low)}, {score(found.high)}]"
