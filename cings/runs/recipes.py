"""What the shipped configs say of each other: which of them makes a path."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from cings.errors import CingsError
from cings.runtime.storage import shipped_configs

_INPUTS = (("model", "pretrained"), ("data", "path"))
_COUNTERFACTUAL = (
    "synthesize counterfactual --data selfrag/selfrag_train_data --selfrag_filter single "
    "--keep_originals --out data/counterfactual --judge.model gpt-4o"
)
_SYNTHESISED = {
    Path("data/counterfactual/counterfactual.jsonl"): _COUNTERFACTUAL,
    Path("data/counterfactual/original.jsonl"): _COUNTERFACTUAL,
    Path("data/new/new.jsonl"): "synthesize new --data ALCUNA --out data/new --judge.model gpt-4o"
    "  # with the files that github.com/Arvid-pku/ALCUNA links to in ALCUNA/",
}


def require_prerequisites(config: Mapping[str, Any]) -> None:
    """Names the whole chain at once and in order, since each link may take hours."""
    lines = []
    for section, option in _INPUTS:
        path = Path(config[section].get(option) or "")
        if commands := list(commands_for(path)):
            lines.append(f"There is no {path}. Name your own with --{section}.{option}, or run:")
            lines += [f"  {program_name()} {command}" for command in commands]
    if any(line.endswith("configs/text_cings.yaml") for line in lines):
        target = "quickstart-vlm" if "vlm_" in config["model"]["pretrained"] else "quickstart"
        lines.append(
            "These runs train Llama 3.1 8B, as the paper does, and need several GPUs of 80 GB.\n"
            f"On a laptop, run `make {target}` in a clone, which trains a small model."
        )
    if lines:
        raise CingsError("\n".join(lines))


def commands_for(path: Path) -> Iterator[str]:
    """The commands that make a missing path, in order, if a shipped recipe does."""
    if path.exists():
        return
    recipe = shipped_configs() / f"{path.parent.name}.yaml"
    if path in _SYNTHESISED:
        yield _SYNTHESISED[path]
    elif path == Path("runs", recipe.stem, "export") and recipe.is_file():
        settings = yaml.safe_load(recipe.read_bytes())
        if Path(settings.get("trainer", {}).get("default_root_dir", "")) == path.parent:
            for section, option in _INPUTS:
                yield from commands_for(Path(settings[section][option]))
            yield f"fit --config configs/{recipe.name}"


def is_a_recipes_own(option: str, value: object) -> bool:
    """Whether a whole recipe has this value, so that the user may not have chosen it."""
    models = (
        yaml.safe_load(one.read_bytes()).get("model", {})
        for one in shipped_configs().glob("*.yaml")
    )
    return any("pretrained" in model and model.get(option) == value for model in models)


def program_name() -> str:
    return "python run.py" if Path(sys.argv[0]).name == "run.py" else "cings"
