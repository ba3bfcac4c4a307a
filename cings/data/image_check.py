"""Finds every missing or broken image before any weights are loaded."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np

from cings.data.disk_lists import Lazy
from cings.data.examples import Example
from cings.errors import CingsError
from cings.runtime.progress import with_progress
from cings.runtime.storage import write_text

_ROWS_IN_FLIGHT = 1024
_PROBLEMS_SHOWN = 50


def first_of_each_image(examples: Sequence[Example]) -> Sequence[Example]:
    names = np.fromiter((hash(example.image) for example in examples), np.int64, len(examples))
    _, first = np.unique(names, return_index=True)
    return Lazy(examples.__getitem__, np.sort(first[names[first] != hash("")]))


def require_images(
    examples: Sequence[Example], check: Callable[[str], object], report: Path
) -> None:
    """`check` raises for an image that is no good. A long list of those goes to `report`."""

    def problem(example: Example) -> str | None:
        try:
            check(example.image)
        except CingsError as error:
            return f"{example.origin}: {error}"
        return None

    with ThreadPoolExecutor() as pool:
        starts = range(0, len(examples), _ROWS_IN_FLIGHT)
        results = (pool.map(problem, examples[start : start + _ROWS_IN_FLIGHT]) for start in starts)
        counted = with_progress(chain.from_iterable(results), "Checking images", len(examples))
        problems = list(filter(None, counted))
    if not problems:
        return
    lines = [f"{len(problems):,} of {len(examples):,} images are missing or broken:"]
    lines += problems[:_PROBLEMS_SHOWN]
    if len(problems) > _PROBLEMS_SHOWN:
        write_text(report, "".join(f"{line}\n" for line in problems))
        lines.append(f"All {len(problems):,} are listed in {report}.")
    advice = "--data.images names their folder. --data.skip_missing_images true goes without some."
    raise CingsError("\n  ".join(lines) + f"\n{advice}")
