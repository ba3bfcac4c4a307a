"""The images of the rows that a run reads: found, checked before any weights load, and opened."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from cings.data.disk_lists import Lazy
from cings.data.examples import Dropped, Example
from cings.data.images import EMBEDDED, ImageStore, LazyImage, folder_of
from cings.data.row_counts import RowCounts
from cings.data.selection import Selection
from cings.errors import CingsError
from cings.runtime.progress import with_progress
from cings.runtime.storage import write_text

_ROWS_IN_FLIGHT = 1024
_PROBLEMS_SHOWN = 50


@dataclass(frozen=True)
class ImageOptions:
    """`checks` is false for a rank that leaves the checking to its node's first."""

    verifies: bool = True
    skips_missing: bool = False
    shuffles: bool = False
    checks: bool = True


class RowImages:
    """`count` is the number of images checked so far."""

    def __init__(self, selection: Selection, cache: Path, options: ImageOptions) -> None:
        self._selection = selection
        self.count = 0
        self._cache = cache
        self._options = options
        self._stores: dict[str | None, ImageStore] = {}

    def screening(self, selection: Selection) -> Selection:
        """The selection, set to unpack embedded images, and perhaps to drop rows without."""
        screen = self._if_present if self._options.skips_missing else None
        source = replace(selection.source, screen=screen)
        return replace(selection, source=source.with_options(embedded=self._cache / "images"))

    def of(self, example: Example) -> LazyImage | None:
        found = [self._store(name, example.task).image(name) for name in example.images]
        return LazyImage.together(found)

    def sized(self, example: Example) -> Example:
        image = self.of(example)
        return replace(example, image_sizes=tuple(one.size for one in image.each) if image else ())

    def require(self, examples: Sequence[Example], model_takes_images: bool) -> None:
        """Name every missing or broken image at once."""
        if not (self._options.checks and self._selection.source.takes_images):
            return
        if not (distinct := _first_of_each_image(examples)):
            return
        if not model_takes_images:
            raise CingsError("The rows have images, and this model takes none.")
        self.count += sum(len(example.images) for example in distinct)
        self._store(distinct[0].image, distinct[0].task)  # A missing folder is one problem.
        if problems := _problems(distinct, self._check):
            name = distinct[0].task or self._selection.source.default_name
            raise _refusal(problems, len(distinct), self._cache / f"bad_images-{name}.txt")

    def as_evaluated(self, examples: list[Example]) -> list[Example]:
        """As a control, pass the images round a fixed, random circle, so no row keeps its own."""
        if not self._options.shuffles:
            return examples
        owners = {example.images: example for example in examples if example.image}
        names = sorted(owners)
        if len(names) < 2:
            raise CingsError("--data.shuffle_images needs at least two images.")
        circle = [names[index] for index in np.random.default_rng(0).permutation(len(names))]
        following = dict(zip(circle, [*circle[1:], circle[0]], strict=True))
        return [
            row.with_images_of(owners[following[row.images]]) if row.image else row
            for row in examples
        ]

    def report(self, row_counts: RowCounts, shows_context: bool, model_takes_images: bool) -> None:
        is_about_images = model_takes_images and self._selection.source.takes_images
        row_counts.report("image" if is_about_images else "context" if shows_context else None)

    def _check(self, example: Example) -> None:
        for name in example.images:
            store = self._store(name, example.task)
            (store.verify if self._options.verifies else store.locate)(name)

    def _store(self, name: str, task: str) -> ImageStore:
        key = None if name.startswith(EMBEDDED) else task
        if key not in self._stores:
            folder = self._cache / "images" if key is None else self._selection.images
            beside = folder_of(self._selection.location(task))
            self._stores[key] = ImageStore(folder or beside)
        return self._stores[key]

    def _if_present(self, example: Example) -> Example | Dropped:
        if not all(self._store(name, example.task).holds(name) for name in example.images):
            return Dropped(example.origin, "its image is missing")
        return example


def only_captions(examples: Iterable[Example]) -> Iterator[Example | Dropped]:
    for example in examples:
        is_caption = example.image and len(example.turns) == 1
        reason = "--data.captions needs an image and one exchange"
        yield example if is_caption else Dropped(example.origin, reason)


def _first_of_each_image(examples: Sequence[Example]) -> Sequence[Example]:
    names = np.fromiter((hash(example.images) for example in examples), np.int64, len(examples))
    _, first = np.unique(names, return_index=True)
    return Lazy(examples.__getitem__, np.sort(first[names[first] != hash(())]))


def _problems(examples: Sequence[Example], check: Callable[[Example], None]) -> list[str]:
    def problem(example: Example) -> str | None:
        try:
            check(example)
        except CingsError as error:
            return f"{example.origin}: {error}"
        return None

    with ThreadPoolExecutor() as pool:
        starts = range(0, len(examples), _ROWS_IN_FLIGHT)
        results = (pool.map(problem, examples[start : start + _ROWS_IN_FLIGHT]) for start in starts)
        counted = with_progress(chain.from_iterable(results), "Checking images", len(examples))
        return list(filter(None, counted))


def _refusal(problems: list[str], images: int, report: Path) -> CingsError:
    lines = [f"{len(problems):,} of {images:,} images are missing or broken:"]
    lines += problems[:_PROBLEMS_SHOWN]
    if len(problems) > _PROBLEMS_SHOWN:
        write_text(report, "".join(f"{line}\n" for line in problems))
        lines.append(f"All {len(problems):,} are listed in {report}.")
    advice = "--data.images names their folder. --data.skip_missing_images true goes without some."
    return CingsError("\n  ".join(lines) + f"\n{advice}")
