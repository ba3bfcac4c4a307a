"""LightningCLI, set up for our modules: stackable configs and dotted overrides."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from jsonargparse import Namespace
from lightning.pytorch import LightningDataModule, LightningModule
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from callbacks.checkpoint import CheckpointPolicy
from cings.engines.served import ServedModel
from cings.errors import CingsError, require_at_least
from cings.evaluation.evaluation import Evaluation, OutputFolder
from cings.extensions import imported
from cings.judge.options import JudgeOptions, ServerOptions
from cings.runs.checkpoint import Checkpoint
from cings.runs.folder import RunFolder, run_of, variant_name
from cings.runs.recipes import require_prerequisites
from cings.runs.resuming import (
    adopted_options,
    check_overruled,
    checkpoint_path,
    suggest_previous_checkpoint,
)
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer
from cings_cli.early_options import early_options
from cings_cli.parser import SWITCH, Parser
from cings_cli.process import prepare_process
from cings_cli.stage_help import trim_help
from lightning_modules.trainer import DEFAULTS, Trainer

logger = logging.getLogger("cings")

DEFAULT_CLASSES = {
    "model_class": "lightning_modules.TextModule",
    "data_class": "datamodules.TextDataModule",
}


def chosen_classes(arguments: Sequence[str]) -> tuple[Any, Any]:
    names = DEFAULT_CLASSES | early_options(arguments, list(DEFAULT_CLASSES))
    model, data = names["model_class"], names["data_class"]
    return _imported(model, LightningModule), _imported(data, LightningDataModule)


def _imported(name: object, base: type) -> type:
    found = imported(str(name))
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CingsError(f"{name} is not a {base.__name__}.")
    return found


def refuse_what_needs_weights(command: str, config: Namespace) -> None:
    if command not in ("test", "predict"):
        raise CingsError(f"`{command}` needs the weights, so it does not go with --model.endpoint.")
    if (decoder := config.model.decoder) != "greedy":
        raise CingsError(
            f"--model.decoder {decoder} needs the model's logits at every token, and a server "
            "gives only text. Drop it, or run the model here without --model.endpoint."
        )
    needing = {
        "--ckpt_path": config.ckpt_path,
        "--model.no_context_adapter": config.model.get("no_context_adapter"),
        "The attention probe": config.model_class.endswith("ProbeModule"),
    }
    if option := next(filter(needing.get, needing), None):
        raise CingsError(f"{option} needs the weights, so it does not go with --model.endpoint.")
    if batches := config.trainer.limit_test_batches or config.trainer.limit_predict_batches:
        raise CingsError(f"No Trainer asks a server, so use --data.limit, not {batches} batches.")
    require_at_least(1, "--model.max_new_tokens", config.model.max_new_tokens)


def served_evaluation(
    command: str, url: str, built: Namespace, options: Mapping[str, Any], destination: OutputFolder
) -> Evaluation:
    """`options` are those of the model, and `built` holds the other sections' objects."""
    model = ServedModel(url, options["pretrained"], **vars(built.endpoint))
    need_answers = command == "test" and not built.scoring.faithfulness
    suite = built.data.suite_for(model, need_answers, options["max_new_tokens"])
    scorer = Scorer(built.scoring, built.judge, allow_pickle=options["allow_pickle"])
    return built.data.evaluation_class(
        suite, model, scorer if command == "test" else None, destination
    )


class _Parser(LightningArgumentParser, Parser):
    def format_help(self, *formatter: Any) -> str:
        # No earlier, since jsonargparse leaves a hidden option out of the config that it saves.
        trim_help(self, self.prog.removeprefix("cings "))
        return super().format_help(*formatter)

    def fill_empty(self, config: Namespace) -> None:
        """jsonargparse lets null through for any type, and `key:` alone is null in YAML."""
        for key, default in self.get_defaults().items():
            if default is not None and config.get(key, default) is None:
                try:
                    self.validate(Namespace({key: None}), skip_unset=False, skip_required=True)
                except TypeError:
                    logger.warning("%s is empty, so it takes its default, %s.", key, default)
                    config[key] = default


class ConfiguredCommand(LightningCLI):
    """Parses the arguments, and builds `model`, `datamodule` and `trainer` without running them."""

    needs_earlier_stages = True

    def __init__(self, command: str, description: str, arguments: Sequence[str]) -> None:
        prepare_process()
        self.command = command
        super().__init__(
            *chosen_classes(arguments),
            trainer_class=Trainer,
            trainer_defaults=DEFAULTS,
            seed_everything_default=2,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_class=_Parser,
            parser_kwargs={
                "prog": f"cings {command}",
                "description": description,
                "usage": "%(prog)s --config FILE [--config FILE ...] [--section.option VALUE ...]",
            },
            args=list(arguments),
            run=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for key, name in DEFAULT_CLASSES.items():
            meaning = f"The class that takes the --{key.removesuffix('_class')} options."
            parser.add_argument(f"--{key}", type=str, default=name, help=meaning)
        parser.add_class_arguments(CheckpointPolicy, "checkpoints")
        parser.add_class_arguments(ScoringOptions, "scoring")
        parser.add_class_arguments(JudgeOptions, "judge")
        meaning = "Ask the OpenAI-compatible server at this URL for the model of that name."
        parser.add_argument("--model.endpoint", type=str | None, help=meaning)
        parser.add_class_arguments(ServerOptions, "endpoint")
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help="A checkpoint to continue or evaluate. `last` is the run folder's newest.",
        )
        meaning = "At the end, set the export beside the starting model on the held-out rows."
        parser.add_argument("--audit", type=bool, default=False, help=meaning)
        meaning = "Replace results that are already in the run folder."
        parser.add_argument("--overwrite", help=meaning, **SWITCH)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        super().parse_arguments(parser, args)
        cast(_Parser, parser).fill_empty(self.config)
        if not 0 <= (seed := self.config.seed_everything) < 2**32:
            raise CingsError(f"--seed_everything must be from 0 to {2**32 - 1}, not {seed}.")

    def before_instantiate_classes(self) -> None:
        self.endpoint: str | None = self.config.model.pop("endpoint")  # It is not the module's.
        if self.endpoint:
            refuse_what_needs_weights(self.command, self.config)
        own = RunFolder(self.run_root).checkpoints
        path = checkpoint_path(self.config.ckpt_path, own, self.command == "fit")
        with suggest_previous_checkpoint(path):
            self.checkpoint = Checkpoint.open(path) if path else None
        if self.checkpoint:
            config, defaults = self.config.as_dict(), self.parser.get_defaults().model.as_dict()
            adopted = adopted_options(self.checkpoint, config)
            check_overruled(self.checkpoint, adopted, config, defaults, self.command == "fit")
            for flag, value in adopted.items():
                self.config[flag] = value
        if self.needs_earlier_stages and not self.endpoint:
            require_prerequisites(self.config.as_dict())

    @property
    def run_root(self) -> Path:
        """The folder that was asked for, or else the model's.

        There, each way of decoding has a run folder of its own, so that `compare` can take them.
        """
        if self.config.trainer.default_root_dir:
            return Path(self.config.trainer.default_root_dir).expanduser()
        model = self.config.model
        variant = variant_name(model.get("decoder"), model.get("no_context_adapter"))
        return self._model_root / (variant if self.command in ("test", "predict") else "")

    @property
    def _model_root(self) -> Path:
        checkpoint = Path(self.config.ckpt_path or "").expanduser()
        model = Path(self.config.model.pretrained).expanduser()
        if checkpoint.parent.name == "checkpoints":
            return checkpoint.parent.parent
        return Path("runs", model.resolve().name) if self.command == "fit" else run_of(model)

    def resolved_config(self) -> str:
        """YAML that repeats this run, without the flags that are meant for one call only."""
        config: Any = self.config.clone()
        for key in ("config", "ckpt_path", "overwrite"):
            config.pop(key, None)
        if self.endpoint:
            config.model.endpoint = self.endpoint
        else:
            config.pop("endpoint")
        return str(self.parser.dump(config, skip_unset=False, skip_validation=True))
