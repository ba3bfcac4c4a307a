"""Has the answers of `test` and `predict` written to a run folder as they come, and scored."""

from collections.abc import Sequence

from lightning.pytorch import Callback, LightningModule, Trainer

from cings.evaluation.evaluation import Destination
from cings.judge.options import JudgeOptions
from cings.runs.folder import RunFolder
from cings.scoring.metric import MetricLike
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer
from cings.scoring.scores import Scores
from lightning_modules import TextModule


class AnswerWriter(Callback):
    """After `test`, `scores` holds the entries of `metrics.json` that it completed."""

    def __init__(
        self,
        run: RunFolder,
        config: str,
        overwrite: bool,
        scoring: ScoringOptions,
        judge: JudgeOptions,
        metrics: Sequence[MetricLike] = (),
    ) -> None:
        self._destination = Destination(run, overwrite, config)
        self._scoring = scoring
        self._judge = judge
        self._metrics = metrics
        self.scores: dict[str, Scores] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        module = TextModule.of(trainer)
        scorer = Scorer(self._scoring, self._judge, self._metrics, module.source.allow_pickle)
        module.evaluate_with(scorer, self._destination)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.scores = {name: one.scores for name, one in TextModule.of(trainer).results.items()}
