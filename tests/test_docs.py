"""What the README and the docs show keeps working: their commands, options, imports and links."""

import ast
import re
import shlex
from pathlib import Path
from pkgutil import resolve_name
from string import Template

import pytest
from jsonargparse import ArgumentParser

from cings_cli import main
from files import CONFIGS, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
LOOP_VARIABLES = {
    "shuffled": "true",
    "objective": "cings",
    "backbone": "llama2_7b",
    "small": "configs/studies/small",
}
PACKAGES = "cings_cli|cings|lightning_modules|datamodules|callbacks"
COMMAND = re.compile(
    r"(?:python run\.py|^\s*cings|srun cings) ([a-z](?:'[^'\n]*'|[^\n|&>])*)", re.M
)


def blocks(language):
    texts = (page.read_text() for page in PAGES)
    return [one for text in texts for one in re.findall(rf"```{language}\n(.*?)```", text, re.S)]


def commands():
    """Those of the shell blocks, and those that the configs open with."""
    headers = (re.findall(r"^# (.*)", path.read_text(), re.M) for path in CONFIGS.rglob("*.yaml"))
    for text in (*blocks("sh"), *map("\n".join, headers)):
        for line in COMMAND.findall(text.replace("\\\n", " ")):
            line = Template(line).safe_substitute(LOOP_VARIABLES)
            yield shlex.split(line, comments=True)


class Parsed(BaseException):
    """The options were accepted, and the command itself is not run."""


@pytest.fixture
def parse(monkeypatch):
    real = ArgumentParser.parse_args

    def parse_and_stop(parser, *arguments, **options):
        found = real(parser, *arguments, **options)
        if parser.prog.startswith("cings "):
            raise Parsed(parser)
        return found

    monkeypatch.setattr(ArgumentParser, "parse_args", parse_and_stop)
    monkeypatch.setattr("cings_cli.early_options.refuse_missing_inputs", lambda arguments: None)
    Path("configs").symlink_to(CONFIGS)
    for code in (*blocks("python"), *blocks("yaml")):
        if name := re.match(r"# (\w+\.(?:py|yaml))\n", code):
            Path(name[1]).write_text(code)

    def parser_of(words):
        with pytest.raises(Parsed) as stop:
            main(words)
        return stop.value.args[0]

    return parser_of


def test_every_command_that_is_shown_parses(parse):
    shown = list(commands())
    assert len(shown) > 100
    for words in shown:
        if not any(word.endswith("/config.yaml") for word in words):  # which a run writes
            parse(words)
    with pytest.raises(SystemExit):
        parse(["split", "--data=rows.csv", "--out=data", "--no_such_option=1"])


def test_every_dotted_option_that_is_named_exists(parse):
    dotted = re.compile(r"--(?:model|data|trainer|scoring|judge|endpoint|checkpoints)\.\w+")
    named = {option for page in PAGES for option in dotted.findall(page.read_text())}
    configs = ("text_cings", "text_audit", "text_facttune", "vlm_finetune", "attention_probe")
    starts = [["--config", f"configs/{name}.yaml"] for name in configs]
    starts.append(["--model.pretrained=any", "--data_class=datamodules.KiltDataModule"])
    known = {flag for start in starts for flag in parse(["fit", *start])._option_string_actions}
    assert len(named) > 80 and named - known == {"--data.tokenizer"}  # an example's own


def test_every_name_that_is_shown_can_be_imported():
    imports = (node for code in blocks("python") for node in ast.walk(ast.parse(code)))
    names = {
        f"{node.module}.{one.name}"
        for node in imports
        if isinstance(node, ast.ImportFrom) and re.match(rf"({PACKAGES})\b", node.module)
        for one in node.names
    }
    for page in PAGES:
        names |= set(re.findall(rf"\b(?:{PACKAGES})(?:\.[a-z]+)?\.[A-Z]\w+", page.read_text()))
    assert len(names) > 15
    for name in names:
        resolve_name(name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_docs_link_and_point_to_files_that_exist():
    for page in (*PAGES, REPOSITORY / "CHANGELOG.md"):
        text = page.read_text()
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {link}#{anchor}"
        for path in re.findall(rf"`((?:{PACKAGES}|tests)/[\w/.]+)`", text):
            assert (REPOSITORY / path).exists(), f"{page.name}: {path}"
