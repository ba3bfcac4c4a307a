"""An engine answers a suite's prompts, and a scorer scores them. It can stop, and continue."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from cings.batches.prompt_builder import Suite
from cings.batches.prompts import EvaluationBatch, EvaluationSet
from cings.data.predictions import Prediction
from cings.engines.engine import Engine
from cings.evaluation.results import Result, stored, with_counts
from cings.runs.folder import AnswerFolder, RunFolder
from cings.runtime.distributed import Rank
from cings.runtime.progress import with_progress
from cings.runtime.storage import write_text
from cings.scoring.rules import Images
from cings.scoring.scorer import Scorer
from cings.scoring.scores import average_of

logger = logging.getLogger("cings")

_TOLERABLE_EMPTY_SHARE = 0.1


@dataclass(frozen=True)
class OutputFolder:
    """`config` is YAML that repeats the evaluation, and is kept beside its answers."""

    run: RunFolder
    overwrite: bool = False
    config: str = ""


@dataclass
class Evaluation:
    """Each rank calls `start`, `answer` for each of its batches, and `finish`.

    Without a scorer the rows are only answered, and without a destination nothing is written.
    """

    suite: Suite
    engine: Engine
    scorer: Scorer | None
    destination: OutputFolder | None = None
    rank: Rank = field(default_factory=Rank)

    def prepare_scoring(self) -> None:
        """Loads what scoring will need. It can run before the engine's weights load."""
        is_probed = self.engine.settings.get("probe")  # The probe's rules need nothing loaded.
        if self.scorer and self.rank.is_first and not is_probed:
            for dataset in self.suite.datasets:
                blanks = [Prediction.of(one.example, "", False, False) for one in dataset.prompts]
                self.scorer.prepare(blanks, _images(dataset))

    def refuse_other_answers(self) -> None:
        if self.destination and not self.destination.overwrite:
            for dataset in self.suite.datasets:
                self._folder(dataset.name).refuse_if_different(self._settings(dataset))

    def start(self) -> None:
        self.refuse_other_answers()
        self._new: dict[tuple[str, str], Prediction] = {}  # by dataset and id
        self._saved: dict[tuple[str, str], Prediction] = {}
        if not self.destination:
            return
        for name in () if self.destination.overwrite else (d.name for d in self.suite.datasets):
            folder = self._folder(name)  # What a server rejected is asked again.
            if rows := {id: row for id, row in folder.answered().items() if not row.is_rejected}:
                logger.info("%d rows are already answered in %s.", len(rows), folder.root)
                self._saved |= {(name, id): row for id, row in rows.items()}
        self.rank.first_does(self._open_folders)

    def answer(self, batch: EvaluationBatch) -> list[Prediction]:
        """A row that has a saved answer is not asked again."""
        keys = [(batch.dataset, prompt.example.id) for prompt in batch.prompts]
        pairs = zip(keys, batch.prompts, strict=True)
        if unanswered := {key: prompt for key, prompt in pairs if key not in self._saved}:
            rows = self.engine.answer(replace(batch, prompts=tuple(unanswered.values())))
            self._new |= zip(unanswered, rows, strict=True)
            if self.destination:
                self._folder(batch.dataset).append(rows, self.rank.index)
        return [self._new.get(key) or self._saved[key] for key in keys]

    def finish(self) -> dict[str, Result]:
        """The result of each dataset whose rows are all answered, and perhaps their average."""
        for share in self.rank.gather(self._new):
            self._saved |= share
        return self.rank.first_does(self._results)

    def run(self) -> dict[str, Result]:
        """All the steps, for one process with no Trainer."""
        self.prepare_scoring()
        folders = (self._folder(one.name).root for one in self.suite.datasets)
        with self.destination.run.owned(list(folders)) if self.destination else nullcontext():
            self.start()
            batches = self.suite.batches(gpus=int(self.engine.device.type == "cuda"))
            for batch in with_progress(batches, "Answering", unit="batches"):
                self.answer(batch)
            return self.finish()

    def _open_folders(self) -> None:
        assert self.destination
        run, overwrite = self.destination.run, self.destination.overwrite
        for dataset in self.suite.datasets:
            if overwrite and self.scorer:
                run.set_scores(dataset.name, None)
            folder = self._folder(dataset.name)
            folder.start(self._settings(dataset), self.engine.training, afresh=overwrite)
            if self.destination.config:
                write_text(folder.config, self.destination.config)
        if self.scorer and self.suite.is_whole:
            run.set_shortfall(self.suite.shortfall)

    def _results(self) -> dict[str, Result]:
        # All the answers are saved before any is scored, since a judge may fail.
        completed = [(dataset, self._completed(dataset)) for dataset in self.suite.datasets]
        answered = [(dataset, rows) for dataset, rows in completed if rows]
        if not self.scorer:
            return {dataset.name: Result(rows, {}) for dataset, rows in answered}
        results = {
            name: stored(self.destination.run, name, result) if self.destination else result
            for name, result in self._scored(answered)
        }
        if self.suite.name_of_average and self.suite.is_averaged and answered == completed:
            average = average_of({name: result.scores for name, result in results.items()})
            results[self.suite.name_of_average] = Result([], average)
            if self.destination:
                self.destination.run.set_scores(self.suite.name_of_average, average)
        return results

    def _completed(self, dataset: EvaluationSet) -> list[Prediction]:
        keys = [(dataset.name, prompt.example.id) for prompt in dataset.prompts]
        rows = [replace(self._saved[key], rule=dataset.rule) for key in keys if key in self._saved]
        if len(rows) < len(keys):
            message = "Some rows of %s are unanswered. Run again without a batch limit."
            logger.warning(message, dataset.name)
            return []
        if self.destination:
            self._folder(dataset.name).finish(rows)
            logger.info("The answers are in %s.", self._folder(dataset.name).predictions)
        _warn_of_a_wrong_setting(rows, is_local=bool(self.engine.input_spec))
        return rows

    def _scored(
        self, answered: Sequence[tuple[EvaluationSet, list[Prediction]]]
    ) -> Iterator[tuple[str, Result]]:
        assert self.scorer
        for dataset, answers in answered:
            journal = self._folder(dataset.name).checker_journal if self.destination else None
            rows, scores = self.scorer(answers, _images(dataset), str(self.engine.device), journal)
            if scores.get("unjudged_rows"):
                logger.warning(
                    "%s awaits a judge. Run this again with --judge.model.", dataset.name
                )
            facts = {"dropped_rows": dataset.dropped_rows, **dataset.facts}
            yield dataset.name, with_counts(rows, scores | facts)

    def _folder(self, dataset: str) -> AnswerFolder:
        assert self.destination
        run = self.destination.run
        return AnswerFolder((run.scored if self.scorer else run.predicted) / dataset)

    def _settings(self, dataset: EvaluationSet) -> dict[str, object]:
        """All that the answers depend on. A key that older manifests lack is None by default."""
        settings = self.engine.settings
        return settings | {
            "max_new_tokens": dataset.limits.answer,
            "prompts": dataset.digest,
            "passages": None if settings.get("decoder") == "greedy" else dataset.uncut_digest,
            "system": dataset.system_digest if "endpoint" in settings else None,
        }


def _images(dataset: EvaluationSet) -> Images:
    return {one.example.image: one.image for one in dataset.prompts if one.image}.__getitem__


def _warn_of_a_wrong_setting(rows: Sequence[Prediction], is_local: bool) -> None:
    empty = sum(row.is_empty for row in rows if row.context and row.answerable)
    if is_local and empty > _TOLERABLE_EMPTY_SHARE * len(rows):
        logger.warning(
            "Many answers are empty. If the model was not trained on this layout, ask it the "
            "ordinary way too: --data.prompt rag"
        )
    if rejected := [row for row in rows if row.is_rejected]:
        message = "The server rejected %d rows, which are in no score. The first, %s: %s"
        logger.warning(message, len(rejected), rejected[0].id, rejected[0].decoding["rejected"])
