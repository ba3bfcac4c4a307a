"""Where things are: on the Hub, among the shipped configs or in the cache."""

import os
import re
from pathlib import Path

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def could_be_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None


def shipped_configs() -> Path:
    """A wheel holds them within the command line's package, and a checkout at its top."""
    top = Path(__file__).parents[2]
    return next(filter(Path.is_dir, (top / "cings_cli/configs", top / "configs")))


def default_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cings"
