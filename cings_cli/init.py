"""`init`: the shipped configs, copied to where they can be edited."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cings.runtime.locations import shipped_configs
from cings.runtime.storage import write_text


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), help="Gets `configs/`.")
    target = parser.parse_args(arguments).folder / "configs"

    shipped = shipped_configs()
    for config in sorted(shipped.rglob("*.yaml")):
        copy = target / config.relative_to(shipped)
        if copy.exists():
            print(f"kept   {copy}")
        else:
            write_text(copy, config.read_text(encoding="utf-8"))
            print(f"wrote  {copy}")
