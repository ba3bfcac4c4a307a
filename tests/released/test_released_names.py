"""What a program imports or a YAML names is still there, and can be called as it was."""

import importlib
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml
from signatures import arguments_of

NAMES = yaml.safe_load((Path(__file__).parent / "interface/names.yaml").read_bytes())
PACKAGES = "cings cings.scoring cings.decoding cings_cli lightning_modules datamodules"


@pytest.mark.parametrize(
    ("commit", "name"), [(commit, name) for commit in NAMES for name in NAMES[commit]]
)
def test_a_released_call_still_fits(commit, name):
    then, now = NAMES[commit][name], arguments_of(resolve_name(name))
    if "handed_over" in then:
        assert set(then["handed_over"]) <= {*now["named"], *dir(resolve_name(name))}
        return
    assert set(then["named"]) <= set(now["named"])
    assert now["positional"][: len(then["positional"])] == then["positional"]
    assert set(now["required"]) <= set(then["required"])


@pytest.mark.parametrize("package", PACKAGES.split())
def test_a_package_still_exports_its_released_names(package):
    paths = (name.rpartition(".") for names in NAMES.values() for name in names)
    released = {name for parent, _, name in paths if parent == package}
    assert released and released <= set(importlib.import_module(package).__all__)


def test_arguments_count_as_inherited_only_where_they_are_passed_on():
    class Base:
        def __init__(self, path, *, size=1, seed): ...

    class Passing(Base):
        def __init__(self, path, *, seed=0, **kwargs): ...

    class Closed(Base):
        def __init__(self, name=""): ...

    assert arguments_of(Passing) == {
        "positional": ["path"],
        "named": ["path", "seed", "size"],
        "required": ["path"],
    }
    assert arguments_of(Closed) == {"positional": ["name"], "named": ["name"], "required": []}
