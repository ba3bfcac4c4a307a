"""Adds a checkout's flags, defaults and names to the lists in `interface/`.

    python tests/released/record_interface.py CHECKOUT COMMIT

Nothing is taken off a list, and a later checkout's defaults win. The lists hold e98553a, and then
7973d35. Unlike the tests, this reads the parsers themselves.
"""

import argparse
import importlib
import inspect
import io
import json
import pkgutil
import shlex
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import yaml
from signatures import arguments_of

LISTS = Path(__file__).parent / "interface"
PACKAGES = "cings cings.scoring cings.decoding cings_cli lightning_modules datamodules"
METHODS = [
    "cings.Answerer.ask",
    *(
        f"cings.decoding.Generator.{name}"
        for name in ("together", "without_context", "prediction", "greedy")
    ),
]
# A decoder is given these and reads their fields. Their constructors take internal types.
HANDED_OVER = ("cings.decoding.Generator", "cings.decoding.Prompt")
KINDS = ("facts", "shapes", "scenes", "photographs", "swap", "counterfactual", "new")
# For the flags whose default makes no example.
VALUES = {
    "--config": "empty.yaml",
    "-c": "empty.yaml",
    "--column": "question=title",
    "--corpus_column": "text=body",
    "--decoder_option": "alpha=0.5",
    "--benchmarks": "nq",
}


class Parsing(BaseException):
    """Carries a command's parser out, before it has read anything."""


def parser_of(command):
    from jsonargparse import ArgumentParser

    from cings_cli import main

    def stopping(kind, method):
        original = getattr(kind, method)

        def stop(parser, *arguments, **options):
            if parser.prog.startswith("cings "):
                raise Parsing(parser)
            return original(parser, *arguments, **options)

        return mock.patch.object(kind, method, stop)

    words = command.split()
    with (
        stopping(ArgumentParser, "parse_args"),
        stopping(argparse.ArgumentParser, "parse_args"),
        stopping(argparse.ArgumentParser, "parse_intermixed_args"),
    ):
        try:
            main([*words, "--help"])
        except Parsing as caught:
            parser = caught.args[0]
        except SystemExit:  # This checkout has no such command.
            return None
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            return action.choices.get(words[1])
    return parser


def example(flag, action):
    if action.nargs == 0 or flag == "--print_config":
        return flag
    if flag in VALUES:
        value = VALUES[flag]
    elif flag.endswith("+"):
        value = []
    elif type(action).__name__ == "_ActionConfigLoad":  # a whole section
        value = {}
    elif action.default is not None:
        value = action.default
    elif hasattr(action, "_typehint") and action.dest != "model.pretrained":
        value = None
    else:
        value = 1 if action.type is int else "x"
    return shlex.join([flag, str(value) if isinstance(value, str | Path) else json.dumps(value)])


def flags_of(parser):
    required, flags = [], []
    for action in parser._actions:
        own = [flag for flag in action.option_strings if not flag.endswith(("help", "-h", "shtab"))]
        flags += [example(flag, action) for flag in own]
        if action.required:
            required.append(example(own[0], action) if own else "x y")
    return {"required": " ".join(required), "flags": flags}


def class_pairs(checkout):
    configs = (yaml.safe_load(path.read_bytes()) for path in checkout.glob("configs/*.yaml"))
    options = "--model_class {model_class} --data_class {data_class}"
    return sorted({f"fit {options.format(**one)}" for one in configs if "model_class" in one})


def record_flags(checkout, listed):
    from cings_cli.dispatch import _COMMANDS

    commands = [name for name in _COMMANDS if name != "synthesize"]
    known = {command: group for group in listed or () for command in group["commands"]}
    groups = {}
    for command in [*commands, *(f"synthesize {kind}" for kind in KINDS), *class_pairs(checkout)]:
        if parser := parser_of(command):
            found = flags_of(parser)
            both = [*known.get(command, found)["flags"], *found["flags"]]
            found["flags"] = sorted({one.split()[0]: one for one in both}.values())
            groups.setdefault(str(found), {"commands": [], **found})["commands"].append(command)
    assert known.keys() <= {command for one in groups.values() for command in one["commands"]}
    return list(groups.values())


def record_defaults(checkout, listed):
    from cings_cli import main

    listed = listed or {}
    for command in ("fit", *class_pairs(checkout)):
        with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
            main([*command.split(), "--print_config"])
        defaults = listed.setdefault(command, {})
        for key, value in yaml.safe_load(printed.getvalue()).items():
            defaults[key] = defaults.get(key, {}) | value if isinstance(value, dict) else value
    return listed


def names():
    for package in PACKAGES.split():
        yield from (f"{package}.{name}" for name in importlib.import_module(package).__all__)
    yield from METHODS
    for package in map(importlib.import_module, ("lightning_modules", "callbacks")):
        for _, module, _ in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for name, found in inspect.getmembers(importlib.import_module(module), inspect.isclass):
                if found.__module__ == module and not name.startswith("_"):
                    yield f"{module}.{name}"


def record_names(commit, listed):
    """A commit lists only what is new or different in it."""
    listed = listed or {}
    found = {name: arguments_of(pkgutil.resolve_name(name)) for name in names()}
    for name in HANDED_OVER:
        found[name] = {"handed_over": found[name]["named"]}
    earlier = [pair for key, one in listed.items() if key != commit for pair in one.items()]
    return listed | {commit: dict(pair for pair in found.items() if pair not in earlier)}


def update(name, record, source):
    path = LISTS / name
    listed = record(source, yaml.safe_load(path.read_bytes()) if path.exists() else None)
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(listed, sort_keys=False, default_flow_style=None, width=90))


if __name__ == "__main__":
    checkout, commit = Path(sys.argv[1]).resolve(), sys.argv[2]
    sys.path.insert(0, str(checkout))
    update("flags.yaml", record_flags, checkout)
    update("defaults.yaml", record_defaults, checkout)
    update("names.yaml", record_names, commit)
