"""`retrieve`: index a corpus, and add each question's best passages to its row."""

import argparse
import json
import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from cings.data.benchmarks import OPEN_DOMAIN, kilt_options
from cings.data.examples import Example
from cings.data.folder import DataFolder
from cings.data.native_rows import native_row
from cings.data.selection import Selection
from cings.data.source import DataSource
from cings.errors import CingsError, require_at_least
from cings.models.repository import Repository
from cings.retrieval.corpus import read_corpus
from cings.retrieval.embedder import Embedder, EmbedderSettings
from cings.retrieval.index import Hit, Index, import_faiss
from cings.retrieval.recall import has_answer, recall
from cings.runtime.devices import open_device
from cings.runtime.locations import default_cache_folder
from cings.runtime.storage import file_stamp, write_json_lines
from cings_cli.model_options import add_device_option, add_trust_options
from cings_cli.process import prepare_process

logger = logging.getLogger("cings")


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    parser = _parser(command, description)
    options = parser.parse_args(arguments)
    if bool(options.questions) != bool(options.out):
        parser.error("--questions and --out go together.")
    for name in ("top_k", "shard_size", "batch_size", "limit"):
        require_at_least(1, f"--{name}", getattr(options, name))
    prepare_process()
    import_faiss()
    device, index = open_device(options.device), Index.open(options.index)
    settings = _settings(options, index)
    datasets = _questions(options)
    source = Repository(settings.encoder, options.trust_remote_code, options.allow_pickle)
    embedder = Embedder(source, device, options.batch_size)
    index = _index(options, replace(settings, encoder=source.location), source.fingerprint)
    index.encode(embedder)

    # One search for all the datasets, since it reads the whole index.
    questions = [row.turns[-1].question for rows in datasets.values() for row in rows]
    hits = iter(index.search(embedder, questions, options.top_k) if questions else ())
    if embedder.cut:
        logger.warning("%d texts were cut to %d tokens.", embedder.cut, embedder.max_tokens)
    scores = {}
    for path, rows in datasets.items():
        found = list(islice(hits, len(rows)))
        write_json_lines(path, map(_row, rows, found))
        scores[str(path)] = {"rows": len(rows), **recall(rows, found, options.top_k)}
    logger.info("%s holds %s passages.", index.folder, f"{sum(index.shard_sizes):,}")
    if scores:
        print(json.dumps(scores, indent=2))


def _row(example: Example, hits: Sequence[Hit]) -> dict[str, object]:
    passages = [
        {**hit.document._asdict(), "score": hit.score, "hasanswer": has_answer(hit, example)}
        for hit in hits
    ]
    # With its gold in a column of its own, a row can be read with either kind of context.
    return native_row(example.with_passages(example.turns[-1].passages)) | {"ctxs": passages}


def _questions(options: argparse.Namespace) -> dict[Path, list[Example]]:
    """The rows to retrieve for, by the file that they go to."""
    if not (options.questions or options.benchmarks):
        return {}
    elsewhere = (options.knowledge_source, options.trivia_questions)
    folder = DataFolder(options.folder)
    source = DataSource(
        options.questions or "",
        options.format,
        options.subset,
        options.split,
        dict(options.column),
        options.limit,
        takes_images=True,
        kilt=kilt_options(folder, default_cache_folder(), *elsewhere, "longest"),
    )
    source = source if options.knowledge_source else source.without_knowledge()
    selection = Selection.of(source, options.benchmarks, folder, {})
    benchmarks = selection.benchmarks
    targets = (
        list(map(benchmarks.retrieved_file, benchmarks.names)) if benchmarks else [options.out]
    )
    for target in targets:
        if target.suffix != ".jsonl":
            raise CingsError(f"--out is written as JSON Lines, so {target} must end in .jsonl.")
        if target.is_dir() or (target.exists() and not options.overwrite):
            raise CingsError(f"{target} already exists. Replace it with --overwrite.")
    datasets = selection.read(need_answers=False)[0].values()
    for rows, census in datasets:
        census.keep_all(rows)
        logger.info("%s", census)
    return {target: rows for target, (rows, _) in zip(targets, datasets, strict=True)}


def _settings(options: argparse.Namespace, index: Index | None) -> EmbedderSettings:
    """An index remembers its encoder, so that questions are encoded as its passages were."""
    if not (index or options.corpus):
        raise CingsError(f"There is no index {options.index}. Name its passages with --corpus.")
    given = {one.name: getattr(options, one.name) for one in fields(EmbedderSettings)}
    chosen = {name: value for name, value in given.items() if value is not None}
    return replace(index.settings if index else EmbedderSettings(), **chosen)


def _index(options: argparse.Namespace, settings: EmbedderSettings, weights: str) -> Index:
    folder = options.index.resolve()
    file = Path(options.corpus or "").expanduser()
    corpus = file_stamp(file) if file.is_file() else options.corpus
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        index = Index.open(options.index) or Index.create(
            folder,
            read_corpus(options.corpus, dict(options.corpus_column)),
            options.shard_size,
            settings,
            corpus=corpus,
            weights=weights,
        )
    return index.for_use_with(settings, corpus or index.corpus, weights)


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"cings {command}", description=description)
    add = parser.add_argument_group("the index").add_argument
    add("--index", type=Path, required=True, help="Its folder. An unfinished one is continued.")
    add("--corpus", help="Rows of text, title and id; DPR's psgs_w100.tsv.gz; or a QA dataset.")
    add("--corpus_column", **_COLUMN, help="The corpus's name for a column, as in text=body.")
    add("--encoder", help=f"By default the index's own, or else {EmbedderSettings.encoder}.")
    add("--query_prefix", help="Text before each question, as 'query: ' for E5.")
    add("--passage_prefix", help="Text before each passage, as 'passage: ' for E5.")
    add("--shard_size", type=int, default=100_000, help="Passages in memory at once.")
    add("--batch_size", type=int, default=32)

    group = parser.add_argument_group("the questions")
    either, add = group.add_mutually_exclusive_group().add_argument, group.add_argument
    either("--questions", help="A file, dataset folder or Hub id, as --data.path takes.")
    either(
        "--benchmarks",
        nargs="?",
        const=",".join(OPEN_DOMAIN),
        help="Names with commas, by default KILT's five. Rows go to FOLDER/retrieved.",
    )
    add("--out", type=Path, help="The .jsonl file for --questions.")
    add("--top_k", type=int, default=20)
    add("--overwrite", action="store_true", help="Replace the rows of an earlier run.")
    add("--column", **_COLUMN, help="The questions' name for a column, as in question=title.")
    for name in ("format", "subset", "split", "limit", "folder", "trivia_questions"):
        kind = {"limit": int, "folder": Path}.get(name, str)
        add(f"--{name}", type=kind, help=f"As --data.{name}.")
    add("--knowledge_source", help="KILT's Wikipedia, to keep each row's gold passage too.")
    parser.set_defaults(format="auto", folder=Path("data"))
    add_device_option(parser)
    add_trust_options(parser)
    return parser


def _renaming(text: str) -> tuple[str, str]:
    ours, _, theirs = text.partition("=")
    if not (ours and theirs):
        raise argparse.ArgumentTypeError(f"expected OURS=YOURS, not {text!r}")
    return ours, theirs


_COLUMN: dict[str, Any] = {
    "type": _renaming,
    "action": "append",
    "default": [],
    "metavar": "OURS=YOURS",
}
