"""The stop words of bm25s. Importing that package would start JAX, which takes most of a GPU."""

import runpy
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def stop_words(language: str = "EN_PLUS") -> frozenset[str]:
    return frozenset(_lists()[f"STOPWORDS_{language}"])


@cache
def _lists() -> dict[str, Any]:
    package = find_spec("bm25s")
    assert package and package.origin
    return runpy.run_path(str(Path(package.origin).with_name("stopwords.py")))
