"""Picks the subcommand. Its module is imported only then, so that `--help` is instant."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from cings import CingsError, __version__
from cings.errors import first_line, is_out_of_space

_PURPOSE = "Train language and vision-language models to follow their context."
# Each with its module. Those that take no config are functions of their own name in it.
_CONFIGURED = ("stages", "inspect", "download")
_COMMANDS = {
    "fit": ("stages", "Train a model, and export it."),
    "validate": ("stages", "Measure loss and answer accuracy on held-out rows."),
    "test": ("stages", "Answer a dataset's questions, and score the answers."),
    "predict": ("stages", "Answer a dataset's questions."),
    "general": ("models", "Measure general ability, with lm-evaluation-harness."),
    "retrieve": ("retrieve", "Index a corpus, and add passages to questions."),
    "split": ("split", "Divide rows into training and test sets that share no passage."),
    "inspect": ("inspect", "Show what is trained on, without loading weights."),
    "score": ("score", "Score saved answers."),
    "compare": ("compare", "Compare runs, with confidence intervals."),
    "ask": ("models", "Answer one question."),
    "export": ("models", "Make a standalone model of a checkpoint or an adapter."),
    "synthesize": ("", "Generate a dataset."),
    "study": ("study", "Run a grid of trainings and tests, and report on it."),
    "download": ("download", "Fetch models and data ahead, for nodes without internet."),
    "init": ("init", "Copy the shipped configs."),
}
_DATASETS = {
    "facts": ("synthesize", "Questions about invented facts; needs no model."),
    "shapes": ("synthesize", "Images of coloured shapes; needs no model."),
    "scenes": ("synthesize", "Images of several objects, with POPE's questions."),
    "photographs": ("synthesize", "Rows for a VLM, from your captions and labels."),
    "questions": (
        "derive",
        "Questions with checked answers, which a model writes about documents.",
    ),
    "rag": ("derive", "Contexts of several passages, each asked many questions; needs no model."),
    "pairs": ("derive", "Preference pairs that favour the context, for DPO."),
    "claims": ("derive", "Right answers and flawed ones, to train a checker on; needs no model."),
    "swap": ("derive", "Your rows, each with another answer in its passage; needs no model."),
    "counterfactual": ("derive", "Your rows, with a false answer and passage that a model writes."),
    "new": ("derive", "Questions on ALCUNA's invented organisms, with a model's paragraphs."),
}


def tune_libraries() -> None:
    # oneDNN keeps code for a thousand shapes, but no packed length comes again soon.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for large tensors
    # Micro-batches differ a little in length. With rounded sizes they reuse a GPU's cached memory.
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "roundup_power2_divisions:16")
    # Where TensorFlow is installed, TensorBoard would load it. This is its switch against that.
    sys.modules.setdefault("tensorboard.compat.notf", ModuleType("notf"))
    # An idle OpenMP thread spins for milliseconds, on a core that the thread it awaits may need.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Full collections, which find little, would take a fifth of the time to import torch's family.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `cings` with these arguments, by default the process's. A failure exits."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    command = _choose("cings", _PURPOSE, "COMMAND", _COMMANDS, arguments)
    _send_messages_to_stderr()
    tune_libraries()
    try:
        _run(command, arguments[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if is_out_of_space(error):
            sys.exit(
                _failed(f"A disk is full. Make room, and run this again. ({first_line(error)})")
            )
        if isinstance(error, CingsError | OSError):
            sys.exit(_failed(str(error)))
        raise
    except KeyboardInterrupt:
        sys.exit(130)


def _failed(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return 1


def _run(command: str, arguments: list[str]) -> None:
    name, (module, summary) = command, _COMMANDS[command]
    if command == "synthesize":
        name = _choose("cings synthesize", summary, "KIND", _DATASETS, arguments)
        command, arguments, (module, summary) = f"{command} {name}", arguments[1:], _DATASETS[name]
    if module in ("stages", "inspect"):
        import_module("cings_cli.early_options").refuse_missing_inputs(arguments)
    found = import_module(f"cings_cli.{module}")
    if module in _CONFIGURED:
        found.run(command, summary, arguments)
    else:
        import_module("cings_cli.parser").call(getattr(found, name), command, summary, arguments)


def _choose(
    program: str,
    description: str,
    what: str,
    choices: Mapping[str, tuple[str, str]],
    arguments: Sequence[str],
) -> str:
    """The first argument. The others are left for the chosen one's own parser."""
    epilog = f"`{program} {what} --help` lists the options."
    parser = argparse.ArgumentParser(program, description=description, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"cings {__version__}")
    listed = parser.add_subparsers(dest="choice", metavar=what, required=True)
    for name, (_, summary) in choices.items():
        listed.add_parser(name, help=summary)
    return parser.parse_args(arguments[:1] or ["--help"]).choice


def _send_messages_to_stderr() -> None:
    logger = logging.getLogger("cings")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.propagate = False
    is_first_process = all(
        os.environ.get(name, "0") == "0" for name in ("LOCAL_RANK", "SLURM_LOCALID")
    )
    logger.setLevel(logging.INFO if is_first_process else logging.ERROR)
