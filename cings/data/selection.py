"""What a command is to read: one dataset, or several of the paper's benchmarks."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from cings.data.benchmarks import OPEN_DOMAIN, TEXT_BENCHMARKS, VLM_BENCHMARKS, Benchmarks
from cings.data.examples import Example
from cings.data.fields import ContextChoice
from cings.data.folder import DataFolder
from cings.data.predictions import with_unique_ids
from cings.data.row_counts import RowCounts
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS, DataSource
from cings.errors import CingsError

logger = logging.getLogger("cings")

Dataset = tuple[list[Example], RowCounts]


@dataclass(frozen=True)
class Selection:
    """With `benchmarks`, `source` only holds the options that they share.

    `is_suite` says that the user named none, so that one which is unavailable need not stop all.
    """

    source: DataSource
    folder: DataFolder
    benchmarks: Benchmarks | None = None
    is_suite: bool = False
    images: Path | None = None

    @classmethod
    def of(
        cls,
        source: DataSource,
        names: str | Sequence[str] | None,
        folder: DataFolder,
        paths: Mapping[str, str],
    ) -> "Selection":
        if source.path and names is None:
            return cls(source, folder)
        whole = VLM_BENCHMARKS if source.takes_images else TEXT_BENCHMARKS
        usual = OPEN_DOMAIN if source.context.is_retrieved else tuple(whole)
        benchmarks = Benchmarks.named(usual if names is None else names, folder.root, paths)
        if source.path and len(benchmarks.names) > 1:
            raise CingsError(
                "One path cannot stand for several benchmarks. Give each its own, "
                "as in --data.paths '{nq: FILE, corg: FILE}'."
            )
        if source.path:
            (name,) = benchmarks.names
            benchmarks = replace(benchmarks, paths={name: source.path, **benchmarks.paths})
            logger.warning(  # The path may be a config's, which the user has not seen.
                "%s stands for the benchmark %s. For its usual rows, set --data.path null.",
                benchmarks.paths[name],
                name,
            )
        return cls(source, folder, benchmarks, is_suite=names is None)

    def for_training(self, all_validate: bool) -> "Selection":
        """One dataset, to train on or else to validate on."""
        source: DataSource | None = self.source
        if self.benchmarks and not self.source.path:
            first, *others = self.benchmarks.sources(self.source).values()
            is_whole = all_validate and not others
            source = first if is_whole else self.benchmarks.training_source(self.source)
        if source is None:
            raise CingsError(
                "Name the rows with --data.path. The benchmarks are only for testing, except that "
                "a single one of KILT's tasks can be trained on."
            )
        return replace(self, source=source, benchmarks=None, is_suite=False)

    def location(self, task: str) -> str:
        """Where the rows of a VLM benchmark come from or, without one, the user's own rows."""
        sources = self.benchmarks.sources(self.source) if self.benchmarks else {}
        return sources.get(task, self.source).path

    @property
    def files(self) -> list[Path]:
        """All that the data folder may have to supply, but for KILT's Wikipedia."""
        named = [Path(self.source.path).expanduser()] if self.source.path else []
        names = self.benchmarks.names if self.benchmarks else ()
        # A config's images are for its own rows. Other rows must not set off a download of COCO.
        if self.images and any(map(self.folder.is_published, named)):
            named.append(self.images)
        return [*named, *chain(*map(self._parts, names))]

    def download(self) -> None:
        self.folder.fetch(self.files)
        if not self.benchmarks:
            self.folder.require(self.files)

    def fill_caches(self) -> None:
        """Fetch all that reading will need, Hub datasets and KILT's Wikipedia included."""
        if not self.benchmarks:
            self.download()
            self.source.stream((*TRAINING_SPLITS, *EVALUATION_SPLITS))
        elif problems := self.read(need_answers=False)[1]:
            raise CingsError(listed(problems))

    def read(self, need_answers: bool) -> tuple[dict[str, Dataset], dict[str, str]]:
        """Each dataset's rows by its name, and why any of a suite are unavailable."""
        self.download()
        source = self.source.with_options(keeps_reflections=False)
        if source.context.kind in ("none", "retrieved"):
            source = source.with_options(knowledge=None)
        if not self.benchmarks:
            return {source.default_name: _read(source, need_answers)}, {}

        sources = self.benchmarks.sources(source)
        problems = self._problems(sources, need_answers)
        if (knowledge := source.knowledge) and (self.is_suite or not problems):
            usable = (one for name, one in sources.items() if name not in problems)
            try:  # One pass over Wikipedia serves them all.
                knowledge.fetch(chain(*(one.provenance(EVALUATION_SPLITS) for one in usable)))
            except CingsError as error:
                cites = (name for name in sources if name not in problems)
                problems |= {name: str(error) for name in cites if _cites(sources[name])}
        self.require_enough(problems)
        usable_names = (name for name in sources if name not in problems)
        return {name: _read(sources[name], need_answers) for name in usable_names}, problems

    def require_enough(self, problems: Mapping[str, str]) -> None:
        some_are_left = self.benchmarks and len(problems) < len(self.benchmarks.names)
        if problems and not (self.is_suite and some_are_left):
            raise CingsError(listed(problems))

    def _parts(self, name: str) -> list[Path]:
        assert self.benchmarks
        parts = self.benchmarks.parts(name, self.source)
        return [part for part in parts if not (self.images and part.name.startswith("image"))]

    def _problems(self, sources: Mapping[str, DataSource], need_answers: bool) -> dict[str, str]:
        """Finds every benchmark that is missing or broken, before the long pass."""
        assert self.benchmarks
        problems = {}
        for name, source in sources.items():
            advice = self.benchmarks.advice(name, source)
            try:
                self.folder.require(self._parts(name))
                bare = replace(source.with_options(knowledge=None), context=ContextChoice())
                _read(bare, need_answers)
                advice = ""
                if source.knowledge:
                    source.knowledge.require(source.provenance(EVALUATION_SPLITS))
            except CingsError as error:
                problems[name] = f"{error} {advice}".strip()
        return problems


def listed(problems: Mapping[str, str]) -> str:
    """A message that lists the problems, with one line for benchmarks that have the same one."""
    names = defaultdict(list)
    for name, problem in problems.items():
        names[problem].append(name)
    lines = [f"{', '.join(some)}: {problem}" for problem, some in names.items()]
    closing = "Name other places with --data.paths, or choose fewer with --data.benchmarks."
    return "\n".join([*lines, closing])


def _cites(source: DataSource) -> bool:
    return any(source.provenance(EVALUATION_SPLITS))


def _read(source: DataSource, need_answers: bool) -> Dataset:
    examples, row_counts = source.read(EVALUATION_SPLITS, need_answers)
    return list(with_unique_ids(examples)), row_counts
