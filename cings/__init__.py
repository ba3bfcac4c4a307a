"""Train language models to follow their context, and show that they do.

The names in `__all__` here and in `cings.scoring`, `cings.decoding` and `cings.losses` are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cings.errors import CingsError

if TYPE_CHECKING:
    from cings.checker.checker import Checker
    from cings.engines.answerer import Answerer
    from cings.engines.served import ServedModel
    from cings.evaluation.evaluate import evaluate

__version__ = "0.1.0"
__all__ = ["Answerer", "Checker", "CingsError", "ServedModel", "__version__", "evaluate"]

# Importing torch takes seconds, which `cings --help` must not wait for.
_LAZY = {
    "Answerer": "cings.engines.answerer",
    "Checker": "cings.checker.checker",
    "ServedModel": "cings.engines.served",
    "evaluate": "cings.evaluation.evaluate",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'cings' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
