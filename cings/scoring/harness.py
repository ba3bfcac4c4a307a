"""General ability, measured by lm-evaluation-harness."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from cings.errors import CingsError, first_line
from cings.models.source import ModelSource
from cings.scoring.scores import HARNESS_SHARES, PAPER_TASKS, Scores


@dataclass(frozen=True)
class HarnessTask:
    name: str
    metric: str
    loaded: Any


class Harness:
    """`include_path` is a folder of further tasks. Their YAML can name Python code, which runs."""

    def __init__(self, include_path: Path | None) -> None:
        try:
            from lm_eval.tasks import TaskManager
        except ModuleNotFoundError as error:
            advice = "from the `general` extra: pip install 'lm_eval[hf]'"
            raise CingsError(f"This needs lm-evaluation-harness, {advice}") from error
        if include_path and not include_path.is_dir():
            raise CingsError(f"There is no folder {include_path}.")
        self._manager = TaskManager(include_path=include_path)

    def tasks(self, names: Sequence[str]) -> list[HarnessTask]:
        """Loads their data. A name may end in `:metric`."""
        chosen = dict(name.partition(":")[::2] for name in names)
        if unknown := [name for name in chosen if name not in self._manager.all_subtasks]:
            raise CingsError(
                f"The harness has no single task {unknown[0]!r}. `lm-eval ls subtasks` lists them."
            )
        return [self._load(name, metric) for name, metric in chosen.items()]

    def model(
        self, source: ModelSource, device: torch.device, dtype: torch.dtype, batch_size: int
    ) -> Any:
        """Prompts are the harness's own, with no chat template."""
        from lm_eval.models.huggingface import HFLM

        network = source.load_network(dtype).to(device).eval()
        return HFLM(network, backend="causal", tokenizer=source.tokenizer, batch_size=batch_size)

    def evaluate(
        self, model: Any, task: HarnessTask, limit: int | None, shots: int | None
    ) -> tuple[Scores, dict[str, Any]]:
        """The task's entry in `metrics.json`, and all the figures as the harness gives them."""
        from lm_eval import simple_evaluate

        outcome: Any = simple_evaluate(
            model,
            tasks=[task.loaded],
            num_fewshot=shots,
            limit=limit,
            log_samples=False,
            bootstrap_iters=1000,
            task_manager=self._manager,
        )
        figures = outcome["results"][task.name]
        key = next(key for key in figures if key.partition(",")[0] == task.metric)
        scores = {
            "score": float(figures[key]) * (100 if task.metric in HARNESS_SHARES else 1),
            "rows": outcome["n-samples"][task.name]["effective"],
            "metric": task.metric,
        }
        return scores, figures

    def _load(self, name: str, metric: str) -> HarnessTask:
        try:
            loaded = self._manager.load([name])["tasks"][name]
        except Exception as error:  # A task's data, templates and code can fail in any way.
            raise CingsError(f"Cannot load the task {name}: {first_line(error)}") from error
        offered = list(loaded.aggregation())
        metric = (
            metric
            or PAPER_TASKS.get(name)
            or next(filter(offered.__contains__, HARNESS_SHARES), "")
        )
        if metric not in offered:
            raise CingsError(
                f"Choose a metric for {name}, as {name}:METRIC. It has {', '.join(offered)}."
            )
        return HarnessTask(name, metric, loaded)
