"""Ends `fit` on a verdict: whether the export is better than the model that it started from."""

import logging
from dataclasses import asdict
from functools import partial
from operator import itemgetter
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.audit.held_out import HeldOutAudit
from cings.data.disk_lists import mapped
from cings.engines.answerer import Answerer
from cings.errors import CingsError
from cings.reports.page import Report
from cings.runs.folder import RunFolder
from cings.runtime.devices import is_out_of_memory
from cings.scoring.scorer import Scorer
from lightning_modules.text import TextModule

logger = logging.getLogger("cings")


class AuditExport(Callback):
    """The first rank asks both models on its own device, while the others wait at their end."""

    report: Report | None = None

    def __init__(self, run: RunFolder, scorer: Scorer) -> None:
        self._run, self._scorer = run, scorer

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not isinstance(pl_module, TextModule):
            raise CingsError("--audit is for a language model.")
        datasets = HeldOutAudit.datasets_of(mapped(itemgetter(0), pl_module.datamodule.held_out))
        if not datasets:
            logger.warning(
                "No held-out row has a passage, so nothing will show whether training helped. "
                "Raise --data.validation_size."
            )
        options = self._scorer.options, self._scorer.judge_options, pl_module.max_new_tokens or 300
        self._audit = HeldOutAudit(self._run, datasets, *options)

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        is_exported = stage == "fit" and not trainer.fast_dev_run  # type: ignore[attr-defined]
        if not (is_exported and trainer.is_global_zero and self._audit.datasets):
            return
        source, prompt = pl_module.source, pl_module.record.layout.prompt
        load = partial(
            Answerer,
            device=str(trainer.strategy.root_device),
            precision="32" if trainer.precision == "32-true" else "auto",
            trust_remote_code=source.trust_remote_code,
            allow_pickle=source.allow_pickle,
        )
        # A model that has learnt a layout is asked in that, and any other in the run's RAG prompt.
        texts = asdict(prompt) if prompt and not source.input_spec.is_learnt else "auto"
        try:
            self.report = self._audit.report(
                partial(load, source.name, prompt=texts), partial(load, self._run.export)
            )
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            logger.warning("The export has no verdict, since it does not fit on one device.")
