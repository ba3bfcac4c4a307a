"""`init`: the configs that a user would edit, copied to where they can."""

from pathlib import Path

from cings.errors import CingsError
from cings.runtime.storage import shipped_configs, write_text


def init(*folder: Path) -> None:
    """
    Args:
        folder: It gets `configs/`. By default the present one.
    """
    if len(folder) > 1:
        raise CingsError("Name one folder.")
    shipped = shipped_configs()
    for config in sorted([*shipped.glob("*.yaml"), *shipped.glob("models/*.yaml")]):
        copy = Path(*folder, "configs", config.relative_to(shipped))
        if copy.exists():
            print(f"kept   {copy}")
        else:
            write_text(copy, config.read_text(encoding="utf-8"))
            print(f"wrote  {copy}")
    print(f"`study` finds the studies by itself. To edit one, copy it from {shipped}/studies.")
