"""Picks the subcommand. Its module is imported only then, so that `--help` is instant."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Mapping, Sequence

from cings import CingsError, __version__
from cings.errors import first_line, is_out_of_space
from cings_cli.environment import tune_libraries

_PURPOSE = "Train language and vision-language models to follow their context."
_COMMANDS = {
    "fit": ("stages", "Train a model, and export it."),
    "validate": ("stages", "Measure loss and answer accuracy on held-out rows."),
    "test": ("stages", "Answer a dataset's questions, and score the answers."),
    "predict": ("stages", "Answer a dataset's questions."),
    "general": ("general", "Measure general ability, with lm-evaluation-harness."),
    "retrieve": ("retrieve", "Index a corpus, and add passages to questions."),
    "split": ("split", "Divide rows into training and test sets that share no passage."),
    "inspect": ("inspect", "Show what is trained on, without loading weights."),
    "score": ("score", "Score saved answers."),
    "compare": ("compare", "Compare runs, with confidence intervals."),
    "ask": ("ask", "Answer one question."),
    "export": ("export", "Make a standalone model of a checkpoint or an adapter."),
    "synthesize": ("synthesize", "Generate a dataset."),
    "study": ("study", "Run a grid of trainings and tests, and report on it."),
    "download": ("download", "Fetch models and data ahead, for nodes without internet."),
    "init": ("init", "Copy the shipped configs."),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `cings` with these arguments, by default the process's. A failure exits."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    summaries = {name: summary for name, (_, summary) in _COMMANDS.items()}
    command = choose("cings", _PURPOSE, "COMMAND", summaries, arguments)
    module, description = _COMMANDS[command]
    _send_messages_to_stderr()
    tune_libraries()
    try:
        if module in ("stages", "inspect"):
            importlib.import_module("cings_cli.missing_inputs").refuse_missing_inputs(arguments[1:])
        run = importlib.import_module(f"cings_cli.{module}").run
        run(command, description, arguments[1:])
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


def choose(
    program: str, description: str, what: str, choices: Mapping[str, str], arguments: Sequence[str]
) -> str:
    """The first argument. The others are left for the chosen one's own parser."""
    epilog = f"`{program} {what} --help` lists the options."
    parser = argparse.ArgumentParser(program, description=description, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"cings {__version__}")
    listed = parser.add_subparsers(dest="choice", metavar=what, required=True)
    for name, summary in choices.items():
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
