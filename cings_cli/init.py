"""`init`: the shipped configs, copied to where they can be edited."""

from collections.abc import Sequence

from cings.runtime.locations import shipped_configs
from cings.runtime.storage import write_text
from cings_cli.parser import Parser, path


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = Parser.of(command, description, "[FOLDER]")
    parser.add_argument("folder", type=path, nargs="?", default=".", help="Gets `configs/`.")
    target = parser.parse_args(arguments).folder / "configs"

    shipped = shipped_configs()
    for config in sorted(shipped.rglob("*.yaml")):
        copy = target / config.relative_to(shipped)
        if copy.exists():
            print(f"kept   {copy}")
        else:
            write_text(copy, config.read_text(encoding="utf-8"))
            print(f"wrote  {copy}")
