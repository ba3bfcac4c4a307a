"""A study's grid as ordinary commands. Equal commands share a folder, also between studies."""

from __future__ import annotations

import hashlib
import json
import logging
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from cings.errors import CingsError
from cings.models.record import FILE_NAME
from cings.runs.folder import RunFolder
from cings.runs.recipes import program_name
from cings.runtime.storage import read_json, shipped_configs, weights_stamp
from cings.scoring.scores import PAPER_TASKS
from cings.studies.study import STEPS, Options, Steps, Study, flags_of, load_yaml

logger = logging.getLogger("cings")

_TRAINING = ("fit", "second_fit", "preference", "pretrain", "finetune")
_ONCE_SIZED = ("fsdp_4_gpus", "fsdp_8_gpus", "llama2_7b", "llama3_1_8b", "qwen2_5_7b")
MAX_RUNS = 10_000


@dataclass(frozen=True)
class Job:
    """`folder` is the run folder or, for a `prepare` command, the path that it makes."""

    step: str
    arguments: tuple[str, ...]
    folder: Path
    needs: tuple[Job, ...] = ()

    @property
    def is_finished(self) -> bool:
        """This goes by the results alone, so it holds for jobs that a scheduler ran."""
        run = RunFolder(self.folder)
        if self.step == "prepare":
            return self.folder.exists()
        if self.step in _TRAINING:
            return (run.export / FILE_NAME).exists()
        scores = read_json(run.metrics) if run.metrics.exists() else {}
        if self.step == "general":
            tasks = self.option("tasks") or ",".join(PAPER_TASKS)
            wanted = [f"general/{task.partition(':')[0].strip()}" for task in tasks.split(",")]
        else:
            wanted = [folder.name for folder in run.scored.glob("*/")]
        judge, judged = (
            self.option("judge.model"),
            (one for one in scores.values() if "unjudged_rows" in one),
        )
        awaits_judge = judge and any(
            one["unjudged_rows"] or one.get("judge", {}).get("model") != judge for one in judged
        )
        is_whole = bool(wanted) and scores.keys() >= set(wanted) and not run.shortfall.exists()
        return is_whole and not awaits_judge

    @property
    def command_line(self) -> str:
        return f"{program_name()} {shlex.join(self.arguments)}"

    def option(self, flag: str) -> str | None:
        given = (one.partition("=") for one in self.arguments)
        return next(
            (value for name, _, value in given if name == f"--{flag}" and value != "null"), None
        )


@dataclass(frozen=True)
class GridCell:
    """One level of each axis. `tests` holds, for each seed, the jobs whose results are reported."""

    levels: dict[str, str]
    tests: list[list[Job]]


class JobGraph:
    def __init__(self, study: Study, root: Path) -> None:
        self._study, self._root = study, root
        self._jobs: dict[Path, Job] = {}
        runs = math.prod(map(len, [*study.grid.values(), study.seeds]))
        if runs > MAX_RUNS:
            raise CingsError(f"The grid has {runs:,} runs, and the limit is {MAX_RUNS:,}.")
        self.cells = [
            self._cell(dict(zip(study.grid, names, strict=True)))
            for names in product(*study.grid.values())
        ]

    @property
    def jobs(self) -> list[Job]:
        """Each after those that it needs."""
        return list(self._jobs.values())

    @property
    def tests(self) -> list[Job]:
        reported = {job for cell in self.cells for jobs in cell.tests for job in jobs}
        return [job for job in self.jobs if job in reported]

    def pending(self, has_result: Callable[[Job], bool]) -> list[Job]:
        """The tests without a result, and whatever they still need."""
        wanted = {job for job in self.tests if not has_result(job)}
        for job in reversed(self.jobs):
            if job in wanted:
                wanted.update(needed for needed in job.needs if not needed.is_finished)
        return [job for job in self.jobs if job in wanted]

    def pairs(self) -> Iterator[tuple[GridCell, GridCell]]:
        """Each cell of a level in `differences`, with those that differ on that axis alone."""
        cells = {tuple(cell.levels.values()): cell for cell in self.cells}
        for axis, level in self._study.differences.items():
            for other in (cell for cell in self.cells if cell.levels[axis] != level):
                yield cells[tuple((other.levels | {axis: level}).values())], other

    def _cell(self, levels: dict[str, str]) -> GridCell:
        chosen = [self._study.grid[axis][name] for axis, name in levels.items()]
        tests = [list(dict.fromkeys(self._run(chosen, seed))) for seed in self._study.seeds]
        if not tests[0]:
            raise CingsError(f"The runs of {', '.join(levels.values())} have no step that tests.")
        return GridCell(levels, tests)

    def _run(self, levels: Sequence[Steps], seed: int) -> Iterator[Job]:
        study = self._study
        present = {step: one for steps in (study.steps, *levels) for step, one in steps.items()}

        def options_of(step: str, dataset: Steps, under: str = "") -> Options:
            sources = (study.steps, *study.defaults, dataset, *levels)
            layers = [steps.get(name) or {} for name in (under, step) for steps in sources]
            options = _stacked(layers)
            return {"seed_everything": seed} | options if step in _TRAINING else options

        trained = second = None
        for step in (step for step in STEPS if present.get(step) is not None):
            if step == "second_fit":
                second = self._job("fit", options_of(step, {}, under="fit"))
            elif step in _TRAINING:
                trained = self._job(step, options_of(step, {}), trained)
            else:
                for dataset in [one for one in study.datasets if step in one] or [{}]:
                    yield self._job(step, options_of(step, dataset), trained, second)

    def _job(
        self, step: str, options: Options, trained: Job | None = None, second: Job | None = None
    ) -> Job:
        configs = (
            [shipped_configs() / STEPS[step], *options.pop("config")]
            if STEPS[step]
            else options.pop("config")
        )
        model = "model" if step == "general" else "model.pretrained"
        inputs = {
            flag: job
            for flag, job in ((model, trained), ("model.no_context_adapter", second))
            if job
        }
        if trained and model in options:
            raise CingsError(
                f"The `{step}` step takes the model of the step before, so it cannot set {model}."
            )
        is_named = any(
            model in dict(flags_of(load_yaml(file))) for file in configs[bool(STEPS[step]) :]
        )
        if not (trained or step == "fit" or is_named or options.get(model)):
            raise CingsError(
                f"The `{step}` step has no model. Set its {model}, or add `fit: {{}}`."
            )
        weights = _weights(options.get(model))
        options |= {flag: str(RunFolder(job.folder).export) for flag, job in inputs.items()}
        # A judge does not change the answers, so naming one later must not have them made again.
        defining = {
            flag: value
            for flag, value in options.items()
            if flag == "judge.rubric" or not flag.startswith("judge.")
        }
        defining |= {flag: job.folder.name for flag, job in inputs.items()}
        settings = list(map(_naming_settings, configs))
        if step == "fit" and options.get("data.path") not in (None, settings[0]["data"]["path"]):
            # That rule goes with the recipe's own rows, and runs on other rows keep their names.
            settings[0]["data"].pop("selfrag_filter", None)
        values = (value for one in settings for _, value in flags_of(one))
        weights += _own_code([*values, *defining.values()])
        folder = self._folder(step, settings, defining, weights)
        if not folder.exists():  # A stored run that was named with its quotes keeps that name.
            unquoted = {flag: _unquoted(value) for flag, value in defining.items()}
            folder = self._folder(step, settings, unquoted, weights)
        options["out" if step == "general" else "trainer.default_root_dir"] = str(folder)
        options |= {"ckpt_path": "last"} if step in _TRAINING else {}

        command = "fit" if step in _TRAINING else "general" if step == "general" else "test"
        stacked = (f"--config={_short(config)}" for config in configs)
        flags = (
            _flag(name, value)
            for name, value in options.items()
            if value is not None or step != "general"
        )
        arguments = (command, *stacked, *flags)
        needs = (*self._prepared(arguments), *inputs.values())
        return self._jobs.setdefault(folder, Job(step, arguments, folder, needs))

    def _folder(self, step: str, *facts: object) -> Path:
        identity = json.dumps([step, *facts], sort_keys=True, default=str)
        return self._root / "runs" / f"{step}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"

    def _prepared(self, arguments: Sequence[str], within: Sequence[str] = ()) -> Iterator[Job]:
        """The commands that make the paths which these arguments name."""
        named = {argument.rpartition("=")[2] for argument in arguments}
        for path in (path for path in self._study.prepare if path in named and path not in within):
            try:
                command = tuple(shlex.split(self._study.prepare[path]))
            except ValueError as error:
                raise CingsError(
                    f"The command that prepares {path} cannot be read: {error}"
                ) from error
            job = Job(
                "prepare", command, Path(path), tuple(self._prepared(command, [*within, path]))
            )
            yield self._jobs.setdefault(job.folder, job)


def _stacked(layers: Sequence[Options]) -> Options:
    """A flag beats any config on a command line, so one that a later config sets must go."""
    options: Options = {}
    configs: list[Path] = []
    for layer in layers:
        for file in layer.get("config", ()):
            replaced = dict(flags_of(load_yaml(file)))
            options = {flag: value for flag, value in options.items() if flag not in replaced}
            configs.append(file)
        options |= layer
    return options | {"config": configs}


def _naming_settings(config: Path) -> Any:
    """Some configs once fixed sizes that the device now decides. Their runs keep their names."""
    settings = load_yaml(config)
    if config.stem in _ONCE_SIZED:
        settings.setdefault("model", {}).setdefault("activation_checkpointing", True)
        settings.setdefault("data", {}).setdefault("micro_batch_tokens", 8192)
    return settings


def _unquoted(value: object) -> object:
    """A number or truth value gives the same flag in quotes, and so the same run."""
    with suppress(ValueError, TypeError):
        if isinstance(parsed := json.loads(value), int | float) and json.dumps(parsed) == value:  # type: ignore[arg-type]
            return parsed
    return value


def _weights(name: object) -> str:
    """A model in a folder of the user's makes other runs once it is replaced."""
    folder = Path(str(name)).expanduser()
    return weights_stamp(folder) if name and folder.is_dir() else ""


def _own_code(values: Sequence[object]) -> str:
    """A loss, decoder or metric of the user's makes other runs once its file has changed."""
    items = (one for value in values for one in (value if isinstance(value, list) else [value]))
    names = sorted({str(one).rpartition(":")[0] for one in items})
    files = (Path(name).expanduser() for name in names if name.endswith(".py"))
    return "".join(hashlib.sha256(one.read_bytes()).hexdigest() for one in files if one.is_file())


def _flag(name: str, value: object) -> str:
    return f"--{name}={value if isinstance(value, str) else json.dumps(value, default=str)}"


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def run_in_turn(pending: Sequence[Job], succeeds: Callable[[Job], bool]) -> list[Job]:
    """Returns the jobs that failed, and those that were not tried because they needed one."""
    failed: list[Job] = []
    for number, job in enumerate(pending, start=1):
        if any(needed in failed for needed in job.needs):
            failed.append(job)
            continue
        logger.info("Job %d of %d: %s", number, len(pending), job.command_line)
        if not succeeds(job):
            failed.append(job)
    return failed


def in_waves(pending: Sequence[Job]) -> list[list[Job]]:
    """A wave's jobs need only those of earlier waves, so they may run at the same time."""
    waves: dict[Job, int] = {}
    for job in pending:
        waves[job] = 1 + max((waves.get(needed, 0) for needed in job.needs), default=0)
    return [[job for job in pending if waves[job] == wave] for wave in sorted(set(waves.values()))]
