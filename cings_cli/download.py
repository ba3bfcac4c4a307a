"""`download`: fetches ahead of time all that a run would, for nodes without internet."""

import logging
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from cings.checker.classifier import TokenClassifier
from cings.checker.network import CheckerSource
from cings.errors import CingsError
from cings.models.repository import Repository
from cings.models.vision.source import VlmSource
from cings.runs.recipes import commands_for
from cings.runtime.storage import shipped_configs
from cings_cli.configured import ConfiguredCommand

logger = logging.getLogger("cings")

_PAPER = ("text_cings", "text_eval", "vlm_pretrain", "vlm_finetune", "vlm_eval")


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    description += f" Without options, that is for the configs {', '.join(_PAPER)}."
    configs = (["--config", str(shipped_configs() / f"{name}.yaml")] for name in _PAPER)
    runs = [_Download(command, description, one) for one in ([arguments] if arguments else configs)]
    # All the files come first and together, so that their whole size is stated at the start.
    selections = [one.datamodule.selection for one in runs]
    selections[0].folder.fetch(chain.from_iterable(one.files for one in selections))
    problems = []
    for step in (step for one in runs for step in (one.fetch_models, one.fetch_rows)):
        try:
            step()
        except CingsError as error:
            problems.append(str(error))
    if problems:
        raise CingsError("\n".join(["These are still missing:", *dict.fromkeys(problems)]))
    logger.info("All is here. On a node without internet, set HF_HUB_OFFLINE=1.")


class _Download(ConfiguredCommand):
    needs_earlier_stages = False

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        return None

    def fetch_rows(self) -> None:
        self.datamodule.selection.fill_caches()

    def fetch_models(self) -> None:
        source, benchmarks = self.model.source, self.datamodule.selection.benchmarks
        if not any(commands_for(Path(source.name))):
            self.model.connect(self.datamodule)
            self.datamodule.input_spec_for(not benchmarks)  # which may borrow a chat template
            source.fetch_weights()
        elif isinstance(source, VlmSource) and source.vision_tower:
            source.new_tower.fetch_weights()
        scoring = self.config.scoring
        if scoring.faithfulness and scoring.checker != "judge":
            TokenClassifier(CheckerSource(scoring.checker, source.allow_pickle))
        if benchmarks and "corg" in benchmarks.names:
            reader = Repository(scoring.reader, allow_pickle=source.allow_pickle)
            reader.fetch_weights()
            with reader.loading("tokenizer"):
                AutoTokenizer.from_pretrained(reader.location)
