"""The project's own promises: its layers, its help, its configs and its package."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from files import CONFIGS, REPOSITORY

LIGHTNING_LAYER = {"lightning_modules", "datamodules", "callbacks"}
PACKAGES = ("cings", "cings_cli", *LIGHTNING_LAYER)


def part_of(module):
    """A subpackage or loose module of `cings`, or else a package at the top."""
    top, *rest = module.split(".")
    is_part = top == "cings" and rest and any((REPOSITORY / top).glob(f"{rest[0]}*"))
    return rest[0] if is_part else top


def imports():
    """Every import in the source, also those within functions or for type checking."""
    for path in (path for package in PACKAGES for path in (REPOSITORY / package).rglob("*.py")):
        importer = part_of(".".join(path.relative_to(REPOSITORY).with_suffix("").parts))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((importer, part_of(alias.name)) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((importer, part_of(f"{node.module}.{one.name}")) for one in node.names)


def test_imports_run_downward_in_the_order_that_the_docs_give():
    table = (REPOSITORY / "docs/reference/architecture.md").read_text().partition("\n## ")[0]
    names = re.findall(r"^\| `([\w/.]+)` \|", table, re.MULTILINE)
    layers = [part_of(name.removesuffix(".py").replace("/", ".")) for name in reversed(names)]
    layers[layers.index("datamodules") : layers.index("datamodules")] = [
        "__init__",
        "cings",
        "lightning",
    ]
    pairs = set(imports())
    assert {importer for importer, _ in pairs} <= set(layers)
    ours = [pair for pair in pairs if pair[1] in layers]
    assert ("models", "layout") in ours
    assert not [(one, other) for one, other in ours if layers.index(one) < layers.index(other)]


def test_help_does_not_wait_for_torch():
    command = [sys.executable, "-X", "importtime", REPOSITORY / "run.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    assert not [name for name in ("torch", "numpy", "transformers") if name in done.stderr]


@pytest.mark.parametrize(
    "command",
    [
        "fit",
        "inspect",
        "score",
        "compare",
        "ask",
        "export",
        "init",
        "retrieve",
        "general",
        "study",
        "split",
        "download",
    ],
)
def test_every_command_explains_itself(cings, command):
    assert f"usage: cings {command}" in cings(command, "--help").out


@pytest.mark.parametrize(
    "config",
    sorted(
        str(path.relative_to(CONFIGS))
        for path in CONFIGS.rglob("*.yaml")
        if "studies" not in path.relative_to(CONFIGS).parts
    ),
)
def test_every_shipped_config_stacks_and_takes_effect(cings, config):
    configs = ("--config", CONFIGS / "text_cings.yaml", "--config", CONFIGS / config)
    configs = configs[2:] if config == "checker.yaml" else configs  # It is no language model's.
    resolved = yaml.safe_load(cings("fit", *configs, "--print_config").out)
    for section, wanted in yaml.safe_load((CONFIGS / config).read_text()).items():
        if isinstance(wanted, dict):
            assert wanted.items() <= resolved[section].items()
        else:
            assert resolved[section] == wanted


@pytest.mark.parametrize(
    "text",
    ["## Passage", "Note: be brief", "[Answer]", "- a", "{{ a }}", "2024", "true", "# a\n# b"],
)
def test_text_that_looks_like_yaml_stays_text(cings, text):
    Path("saved.yaml").write_text(cings.fit("run", "--data.system", text, "--print_config").out)
    spans = cings("inspect", "--config", "saved.yaml", "--json", "--rows", 1).json["spans"]
    assert f"\n\n{text}<|eot_id|>" in spans[0]["text"]


@pytest.mark.parametrize("stage", ["train", "val", "test", "predict"])
@pytest.mark.parametrize("limit", ["1", "1.0"])
def test_one_batch_is_not_taken_for_all_batches(cings, stage, limit):
    option = f"limit_{stage}_batches"
    assert (
        f" {option}: {limit}\n" in cings("fit", f"--trainer.{option}", limit, "--print_config").out
    )


def test_help_starts_with_the_common_options_and_has_none_that_the_command_refuses(cings):
    def options(command):
        return re.findall(r"^  (?:-\w \w+, )?(--[\w.]+)", cings(command, "--help").out, re.M)

    fit, test = options("fit"), options("test")
    assert fit[:3] == test[:3] == ["--config", "--model.pretrained", "--data.path"]
    assert "--model.learning_rate" in set(fit) - set(test)
    assert {"--model.endpoint", "--endpoint.concurrency"} <= set(test) - set(fit)
    assert not [name for name in options("inspect") if name.startswith("--trainer")]


def test_a_study_is_found_although_init_copies_none(cings):
    cings("init")
    assert not Path("configs/studies").exists()
    assert "fit" in cings("study", "--config=configs/studies/context_side.yaml", "--dry_run").out


def test_init_keeps_edited_configs(cings):
    cings("init")
    Path("configs/lora.yaml").write_text("mine")
    cings("init")
    assert Path("configs/lora.yaml").read_text() == "mine"


def test_a_wheel_works_away_from_the_checkout(cings, tmp_path):
    junk = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build")
    for name in ("cings", "cings_cli", "configs", *LIGHTNING_LAYER):
        shutil.copytree(REPOSITORY / name, Path("source", name), ignore=junk)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, "source")
    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target=site", "./source"]
    subprocess.run(install, check=True)

    def installed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        subprocess.run([sys.executable, "site/bin/cings", *arguments], check=True, env=environment)

    def files(root, package):
        found = (path for path in Path(root, package).rglob("*.*") if path.suffix != ".pyc")
        return {path.relative_to(root) for path in found}

    for package in ("cings", *LIGHTNING_LAYER):
        assert files("site", package) == files("source", package)
    installed("init")
    shipped = files("source", "configs")
    assert files(".", "configs") == {path for path in shipped if "studies" not in path.parts}
    assert files("site/cings_cli", "configs") == shipped
    inputs = ("--model.pretrained", cings.model, "--data.path", cings.data)
    installed("fit", "--config", "configs/text_cings.yaml", *inputs, "--trainer.accelerator=cpu")
    assert Path("runs/text_cings/export/model.safetensors").exists()
