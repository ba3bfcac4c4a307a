"""A progress bar that appears only if the work takes a while."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")


def with_progress(
    items: Iterable[_Item], task: str, total: int | None = None, unit: str = "rows"
) -> Iterable[_Item]:
    return tqdm(items, task, total, leave=False, delay=3, mininterval=1, unit=f" {unit}")
