"""The paper's benchmarks, eleven of text and eight of images, and where their rows are found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cings.data.folder import DataFolder
from cings.data.readers.kilt import FILE_NAME, KnowledgeSource
from cings.data.records.files import is_dataset
from cings.data.source import DataSource
from cings.errors import CingsError


@dataclass(frozen=True)
class Published:
    """A dataset's original file and its copy on the Hub, either of which it may lack."""

    file: str = ""
    hub: str = ""
    subset: str | None = None
    format: str = "auto"
    parts: tuple[str, ...] = ()  # what the data folder must hold, if the Hub has no copy
    alias: str = ""  # another name for the file

    def locate(self, folder: Path) -> str:
        """The file, or a download of the Hub's copy, in `folder`; or else the Hub itself."""
        local = [folder / name for name in (self.file, self.alias, Path(self.hub).name) if name]
        return str(next(filter(Path.exists, local), self.hub or local[0]))


_KILT = "facebook/kilt_tasks"
TEXT_BENCHMARKS = {
    "nq": Published("nq-dev-kilt.jsonl", _KILT, "nq", "kilt"),
    "triviaqa": Published(  # KILT's own script adds the questions, and renames the file.
        "triviaqa-dev_id-kilt.jsonl",
        _KILT,
        "triviaqa_support_only",
        "kilt",
        alias="triviaqa-dev-kilt.jsonl",
    ),
    "zsre": Published("structured_zeroshot-dev-kilt.jsonl", _KILT, "structured_zeroshot", "kilt"),
    "trex": Published("trex-dev-kilt.jsonl", _KILT, "trex", "kilt"),
    "hotpotqa": Published("hotpotqa-dev-kilt.jsonl", _KILT, "hotpotqa", "kilt"),
    "nq_conflict": Published(
        "conflict_dev_filtered.json",
        format="nq_conflict",
        parts=("conflict_dev_filtered.json",),
    ),
    "corg": Published(  # `datasets` is reported to fail on the Hub's copy.
        "AmbigDocs/test.json", format="ambigdocs", parts=("AmbigDocs/test.json",), alias="AmbigDocs"
    ),
    "drop": Published(hub="hazyresearch/based_drop", format="based"),
    "squad": Published(hub="hazyresearch/based-squad", format="based"),
    "swde": Published(hub="hazyresearch/based-swde-v2", format="based"),
    "fda": Published(hub="hazyresearch/based-fda", format="based"),
}
VLM_BENCHMARKS = {
    name: Published(name, hub and f"lmms-lab-encoder/{hub}", format=name, parts=parts)
    for name, hub, parts in (
        ("pope", "POPE", ()),
        ("amber", "", ("amber/data", "amber/image")),
        ("llava_wild", "llava-bench-in-the-wild", ()),
        ("capmas", "", ("capmas/data", "capmas/images")),
        ("mmbench", "MMBench", ()),
        ("scienceqa", "ScienceQA", ()),
        ("mme", "MME", ()),
        ("gqa", "GQA", ()),
    )
}
BENCHMARKS = TEXT_BENCHMARKS | VLM_BENCHMARKS
OPEN_DOMAIN = tuple(name for name, published in BENCHMARKS.items() if published.hub == _KILT)
BASED = tuple(name for name, published in BENCHMARKS.items() if published.format == "based")
_TRIVIA_QUESTIONS = Published("wikipedia-dev.json", "mandarjoshi/trivia_qa")


def kilt_options(
    folder: DataFolder, cache: Path, knowledge: str | None, questions: str | None
) -> dict[str, Any]:
    """For KILT's reader. What the user does not name is looked for in `folder`."""
    return {
        "knowledge": KnowledgeSource(knowledge or str(folder.root / FILE_NAME), cache, folder),
        "trivia_questions": questions or _TRIVIA_QUESTIONS.locate(folder.root),
    }


@dataclass(frozen=True)
class Benchmarks:
    """`paths` holds the user's own locations for some."""

    names: tuple[str, ...]
    folder: Path
    paths: Mapping[str, str]

    @classmethod
    def named(
        cls, names: str | Sequence[str], folder: Path, paths: Mapping[str, str]
    ) -> "Benchmarks":
        listed = names.split(",") if isinstance(names, str) else names
        chosen = tuple(dict.fromkeys(_known(name) for name in listed if name.strip()))
        if not chosen:
            raise CingsError(f"Name at least one benchmark of {', '.join(BENCHMARKS)}.")
        return cls(chosen, folder, {_known(name): path for name, path in paths.items()})

    def retrieved_file(self, name: str) -> Path:
        return self.folder / "retrieved" / f"{name}.jsonl"

    def parts(self, name: str, template: DataSource) -> list[Path]:
        is_elsewhere = name in self.paths or template.context.is_retrieved
        return [] if is_elsewhere else [self.folder / part for part in BENCHMARKS[name].parts]

    def sources(self, template: DataSource) -> dict[str, DataSource]:
        return {name: self._source(name, template) for name in self.names}

    def training_source(self, template: DataSource) -> DataSource | None:
        """The training split of a single one of KILT's tasks. The others have none."""
        name, published = self.names[0], BENCHMARKS[self.names[0]]
        if len(self.names) > 1 or name not in OPEN_DOMAIN:
            return None
        file, alias = (one.replace("-dev", "-train") for one in (published.file, published.alias))
        path = replace(published, file=file, alias=alias).locate(self.folder)
        subset = published.subset if is_dataset(path) else None
        return replace(template, path=path, format=published.format, subset=subset)

    def _source(self, name: str, template: DataSource) -> DataSource:
        published = BENCHMARKS[name]
        if name in VLM_BENCHMARKS and not template.takes_images:
            raise CingsError(f"{name} has images, so it needs configs/vlm_eval.yaml.")
        if path := self.paths.get(name):
            format = name if name in VLM_BENCHMARKS else template.format
        elif template.context.is_retrieved:
            path, format = str(self.retrieved_file(name)), "native"
        else:
            path, format = published.locate(self.folder), published.format
        subset = template.subset or (published.subset if is_dataset(path) else None)
        split = template.split or ("test" if format == "ambigdocs" else None)
        return replace(
            template, path=path, format=format, subset=subset, split=split, benchmark=name
        )

    def advice(self, name: str, template: DataSource) -> str:
        """How to get a benchmark that could not be read."""
        published = BENCHMARKS[name]
        if name in self.paths:
            return ""
        if template.context.is_retrieved:
            return f"`cings retrieve --benchmarks {name}` writes it."
        if not published.hub:
            return ""
        return (
            f"It may also be put in {self.folder / (published.file or Path(published.hub).name)}."
        )


def _known(name: str) -> str:
    key = name.strip().lower().replace("t-rex", "trex").replace("-", "_")
    if key not in BENCHMARKS:
        raise CingsError(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")
    return key
