"""Every released flag is still accepted, and every config key keeps its default."""

import argparse
import re
import shlex
from pathlib import Path

import pytest
import yaml

LISTS = Path(__file__).parent / "interface"
GROUPS = yaml.safe_load((LISTS / "flags.yaml").read_bytes())
COMMANDS = {command: group for group in GROUPS for command in group["commands"]}
DEFAULTS = yaml.safe_load((LISTS / "defaults.yaml").read_bytes())
UNKNOWN = "--no_such_flag"


@pytest.fixture
def refused(cings, monkeypatch):
    """Those of the flags that a command does not take, each given with a value that suits it.

    An unknown flag comes last, so nothing runs. If that is the first thing that the command
    complains of, it has taken all before it.
    """
    # A flag that is gone must not pass for an abbreviation, as --model would for --model.decoder.
    never = property(lambda parser: False, lambda parser, value: None)
    monkeypatch.setattr(argparse.ArgumentParser, "allow_abbrev", never, raising=False)
    Path("empty.yaml").write_text("{}")

    def among(command, flags):
        line = " ".join([command, COMMANDS[command]["required"], *flags, UNKNOWN])
        complaint = cings(*shlex.split(line), refused=True).err
        if re.search(rf"unrecognized arguments?: {UNKNOWN}", complaint, re.IGNORECASE):
            return {}
        if len(flags) <= 1:
            return {"".join(flags): complaint.rpartition("error: ")[2]}
        half = len(flags) // 2  # This finds the culprit, and parts flags that exclude each other.
        return among(command, flags[:half]) | among(command, flags[half:])

    return among


@pytest.mark.parametrize("command", COMMANDS)
def test_every_released_flag_is_accepted(refused, command):
    flags = COMMANDS[command]["flags"]
    # With a config, this one ends the command at once. The test of the defaults uses it.
    is_configured = "--config empty.yaml" in flags and command != "study"
    assert refused(command, [f for f in flags if not is_configured or f != "--print_config"]) == {}


@pytest.mark.parametrize(
    ("command", "known", "wrong"),
    [
        ("ask", "--max_new_tokens 1", "--absent 1"),
        ("ask", "--max_new_tokens 1", "--max_new 1"),
        ("ask", "--max_new_tokens 1", "--max_new_tokens many"),
        ("synthesize facts", "--overwrite", "--overw"),
        ("split", "--validation 1", "--valid 1"),
        ("fit", "--model.learning_rate 1", "--model.learning 1"),
    ],
)
def test_an_unknown_or_shortened_flag_would_be_noticed(refused, command, known, wrong):
    assert list(refused(command, [known, wrong])) == [wrong]


def by_key(config):
    sections = {name: one for name, one in config.items() if isinstance(one, dict)}
    nested = {f"{name}.{key}": one[key] for name, one in sections.items() for key in one}
    return {key: value for key, value in config.items() if key not in sections} | nested


@pytest.mark.parametrize("command", DEFAULTS)
def test_every_released_config_key_keeps_its_default(cings, command):
    found = by_key(yaml.safe_load(cings(*command.split(), "--print_config").out))
    wanted = by_key(DEFAULTS[command])
    assert {key: found[key] for key in wanted if key in found} == wanted
