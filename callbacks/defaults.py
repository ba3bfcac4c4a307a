"""The callbacks that the command line gives every run."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from lightning.pytorch import Callback

from callbacks.audit import AuditExport
from callbacks.checkpoint import CheckpointPolicy, SaveCheckpoints, StopSignals
from callbacks.export import Export
from callbacks.plan import Plan
from callbacks.progress import ProgressBar, Throughput
from callbacks.run_folder import FolderLock, LastBarrier, RunStart, SharedFolderCheck
from callbacks.samples import AttentionFigures, SampleGenerations
from cings.evaluation.evaluation import OutputFolder
from cings.judge.options import JudgeOptions
from cings.runs.folder import RunFolder
from cings.scoring.metric import MetricLike
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer
from lightning_modules.text import AnswerScoring

_USUAL_POLICY = CheckpointPolicy()


def default_callbacks(
    root: str | PathLike[str],
    *,
    overwrite: bool = False,
    checkpoints: CheckpointPolicy | None = _USUAL_POLICY,
    metrics: Sequence[MetricLike] = (),
    judge: JudgeOptions | None = None,
    scoring: ScoringOptions | None = None,
    config: str = "",
    progress_bar: bool = True,
    audit: bool = False,
) -> list[Callback]:
    """With these, any Trainer leaves checkpoints, an export, answers and scores in `root`.

    Args:
        root: The run folder.
        overwrite: Replace results that it already holds.
        checkpoints: When to save. None saves none.
        metrics: Your own, beside accuracy, exact match and F1.
        judge: For the benchmarks and metrics that need one.
        scoring: The models that some benchmarks' rules need.
        config: YAML that repeats the run, to keep beside its results.
        progress_bar: False leaves the bar out, for a Trainer that has another or none.
        audit: After `fit`, set the export beside the starting model on the held-out rows.
    """
    run = RunFolder(Path(root).expanduser())
    saver = SaveCheckpoints(run.checkpoints, checkpoints) if checkpoints else None
    scorer = Scorer(scoring or ScoringOptions(), judge or JudgeOptions(), metrics)
    callbacks = [
        SharedFolderCheck(run),
        AuditExport(run, scorer) if audit else None,  # It ends before the lock does.
        FolderLock(run),
        SampleGenerations(),
        Plan(),
        Throughput(),
        RunStart(run, config, overwrite),
        Export(run),
        saver,
        StopSignals(saver.save if saver else None),
        ProgressBar() if progress_bar else None,  # after Throughput, whose figure it shows
        AnswerScoring(scorer, OutputFolder(run, overwrite, config)),
        AttentionFigures(run),
        LastBarrier(),
    ]
    return [callback for callback in callbacks if callback]
