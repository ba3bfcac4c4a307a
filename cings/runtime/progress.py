"""A progress bar that appears only if preparing the data takes a while."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")


def with_progress(items: Iterable[_Item], task: str, total: int | None = None) -> Iterable[_Item]:
    return tqdm(items, task, total, leave=False, delay=3, mininterval=1, unit=" rows")
