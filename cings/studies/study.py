"""A study's YAML: the steps of one run, the grid that varies them, and what to report."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from cings.errors import CingsError
from cings.runtime.storage import shipped_configs
from cings.runtime.yaml_keys import require_distinct_keys

# In the order in which they run, each on the model of the one before, with its own config.
STEPS = {
    "fit": "text_cings.yaml",
    "second_fit": "text_cings.yaml",  # the same again with changes: routing's no-context adapter
    "preference": "text_facttune.yaml",
    "pretrain": "vlm_pretrain.yaml",
    "finetune": "vlm_finetune.yaml",
    "test": "text_eval.yaml",
    "vlm_test": "vlm_eval.yaml",
    "probe": "attention_probe.yaml",
    "general": "",
}
MAX_BYTES = 2**20
_SECTIONS = ("model", "data", "trainer", "judge", "scoring", "checkpoints")

Options = dict[str, Any]  # by flag, as in `data.limit`. `config` lists files to stack.
Steps = dict[str, Options | None]  # None leaves a step out.
Grid = dict[str, dict[str, Steps]]  # by axis, then by level


@dataclass
class Study:
    """Options are laid over each other: `steps`, `defaults`, a dataset's, and then each level's.

    `defaults` and `datasets` only change steps that a run has, and `replace` only axes that the
    grid has, so that one overlay suits every study. `prepare` gives the command that makes a path.
    """

    title: str = ""
    steps: Steps = field(default_factory=dict)
    defaults: list[Steps] = field(default_factory=list)
    datasets: list[Steps] = field(default_factory=list)
    grid: Grid = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [2])
    prepare: dict[str, str] = field(default_factory=dict)
    measures: list[str] = field(default_factory=lambda: ["score"])
    differences: dict[str, str] = field(default_factory=dict)
    plot: dict[str, str] = field(default_factory=dict)
    panels: list[str] = field(default_factory=list)
    paper: dict[str, Any] = field(default_factory=dict)
    note: str = ""

    @classmethod
    def read(cls, files: Sequence[Path]) -> Study:
        study = cls()
        for file in files:
            for key, value in load_yaml(file).items():
                study._take(key, value, _Place(file, key))
        if not study.steps or not study.grid:
            raise CingsError(
                f"{files[0]} is no study: it needs `steps` and a `grid`. An overlay comes second."
            )
        if study.plot.get("x", next(iter(study.grid))) not in study.grid:
            raise CingsError(f"The plot's x must be one of the axes {', '.join(study.grid)}.")
        for axis, level in study.differences.items():
            if level not in study.grid.get(axis, ()):
                raise CingsError(f"`differences` names {axis}: {level}, which the grid lacks.")
        return study

    def _take(self, key: str, value: Any, place: _Place) -> None:
        match key:
            case "steps":
                self.steps |= place.steps(value)
            case "defaults":
                self.defaults.append(place.steps(value))
            case "datasets":
                self.datasets = [place.steps(one) for one in place.expect(list, value)]
            case "grid" | "replace":
                grid = place.grid(value)
                for axis in grid.keys() & self.grid.keys() & self.differences.keys():
                    if self.differences[axis] not in grid[axis]:  # An overlay has taken it away.
                        del self.differences[axis]
                self.grid |= {
                    axis: grid[axis] for axis in grid if key == "grid" or axis in self.grid
                }
            case "prepare":
                commands = place.expect(dict, value).items()
                self.prepare |= {path: place.expect(str, command) for path, command in commands}
            case "seeds":
                self.seeds = list(
                    dict.fromkeys(place.expect(int, n) for n in place.expect(list, value))
                )
                if not self.seeds:
                    raise place.error("name at least one")
            case "measures" | "panels":
                setattr(self, key, [place.expect(str, one) for one in place.expect(list, value)])
            case "differences":
                pairs = place.expect(dict, value).items()
                self.differences = {str(axis): str(level) for axis, level in pairs}
            case "plot":
                self.plot = {
                    name: place.expect(str, value[name]) for name in place.expect(dict, value)
                }
            case "title" | "note" | "paper":
                setattr(self, key, place.expect(type(getattr(self, key)), value))
            case _:
                known = ", ".join([*(one.name for one in fields(self)), "replace"])
                raise place.error(f"a study has only {known}")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Names stay as they are typed, where YAML would make 1.1 of 1.10 and True of yes."""
        for key, value in node.value:
            names = [key]
            if key.value == "differences" and isinstance(value, yaml.MappingNode):
                names += [level for _, level in value.value]
            for name in names:
                if isinstance(name, yaml.ScalarNode) and name.value != "<<":
                    name.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)


def flags_of(options: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """`data: {limit: 8}`, as a config has it, is `data.limit: 8`."""
    for key, value in options.items():
        if key in _SECTIONS and isinstance(value, dict):
            yield from ((f"{key}.{name}", inner) for name, inner in value.items())
        else:
            yield str(key), value


def load_yaml(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise CingsError(f"There is no study {file}. The shipped ones are in configs/studies/.")
    if file.stat().st_size > MAX_BYTES:
        raise CingsError(f"{file} is over the limit of {MAX_BYTES:,} bytes.")
    try:
        require_distinct_keys(file.read_bytes())
        return _Place(file, "the whole").expect(dict, yaml.load(file.read_bytes(), _Loader))
    except (yaml.YAMLError, RecursionError) as error:
        raise CingsError(f"{file} is not valid YAML: {error}") from error


@dataclass(frozen=True)
class _Place:
    """Checks a part of a file, and names it in errors."""

    file: Path
    key: str

    def error(self, cause: str) -> CingsError:
        return CingsError(f"{self.file}, {self.key}: {cause}.")

    def within(self, key: object) -> _Place:
        return _Place(self.file, f"{self.key}.{key}")

    def expect(self, kind: type, value: Any) -> Any:
        if not isinstance(value, kind):
            raise self.error(f"expected {kind.__name__}, found {type(value).__name__}")
        return value

    def grid(self, value: Any) -> Grid:
        grid = {}
        for axis, levels in self.expect(dict, value).items():
            place = self.within(axis)
            if not place.expect(dict, levels):
                raise place.error("an axis needs at least one level")
            grid[str(axis)] = {
                str(name): place.within(name).steps(levels[name] or {}) for name in levels
            }
        return grid

    def steps(self, value: Any) -> Steps:
        steps: Steps = {}
        for name, options in self.expect(dict, value).items():
            if name not in STEPS:
                raise self.error(f"there is no step {name!r}, only {', '.join(STEPS)}")
            steps[name] = None if options is None else self.within(name).options(options)
        return steps

    def options(self, value: Any) -> Options:
        options = dict(flags_of(self.expect(dict, value)))
        named = options.pop("config", [])
        options["config"] = list(map(self._config, named if isinstance(named, list) else [named]))
        return options

    def _config(self, name: Any) -> Path:
        """Beside the study, in the folder above it, or among the shipped configs."""
        folders = (self.file.parent, self.file.parent / "..", shipped_configs())
        if found := next(
            filter(Path.is_file, (one / self.expect(str, name) for one in folders)), None
        ):
            return found.resolve()
        raise self.error(f"there is no config {name}")
