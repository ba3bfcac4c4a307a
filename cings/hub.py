"""Tells a Hub id from a local path that does not exist."""

import re

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def could_be_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None
