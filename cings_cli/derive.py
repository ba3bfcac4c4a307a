"""The kinds of `synthesize` that make rows from other rows, or from documents."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from cings.data.examples import Example
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS, DataSource
from cings.errors import CingsError, require_at_least
from cings.judge.client import Judge
from cings.judge.options import JudgeOptions
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer
from cings.synthesis.alcuna import read_alcuna
from cings.synthesis.counterfactual import counterfactuals
from cings.synthesis.derived import DerivedFiles
from cings.synthesis.new_knowledge import new_knowledge
from cings.synthesis.outcome import Outcome
from cings.synthesis.overlap import overlap
from cings.synthesis.preference_pairs import OWN, BothAnswers, preference_pairs
from cings.synthesis.questions import QuestionWriting
from cings.synthesis.rag_mix import RagMix
from cings.synthesis.shortening import shortened
from cings.synthesis.swap import swap_answers
from cings_cli.corpus_options import chunking, corpus
from cings_cli.data_options import data_source
from cings_cli.derive_options import derive_parser
from cings_cli.parser import mapping, path

_TRAINING_FIRST = (*TRAINING_SPLITS, *EVALUATION_SPLITS)


def derive(kind: str, description: str, arguments: Sequence[str]) -> None:
    options = derive_parser(kind, description).parse_args(arguments)
    require_at_least(1, "--limit", options.limit)
    writer = _writer(JudgeOptions(**options.judge)) if "judge" in options else None
    keeps_originals = options.get("keep_originals", False)
    models = {OWN: options.model} if options.get("model") else {}
    files = DerivedFiles(kind, options.out, writer, keeps_originals, options.overwrite, models)
    outcome, facts = _rag(options) if kind == "rag" else (_make(kind, options, writer), {})
    report = files.report(outcome) | facts
    if writer and writer.options.dry_run:
        print(json.dumps(report["generator"]))
        return
    print(json.dumps(report, indent=2))
    files.write(outcome, report)


def _writer(options: JudgeOptions) -> Judge:
    if not options.is_wanted:
        raise CingsError("Name the model that writes the rows with --judge.model.")
    return Judge(options)


def _make(kind: str, options: Namespace, writer: Judge | None) -> Outcome:
    if writer and kind == "questions":
        return _questions(options, writer)
    if writer and kind == "new":
        require_at_least(1, "--max_facts", options.max_facts)
        entities = list(islice(read_alcuna(options.data), options.limit))
        return new_knowledge(entities, writer, options.max_facts)
    source = data_source(options, options.data)
    if writer:
        return counterfactuals(source.read_all(TRAINING_SPLITS), writer)
    if kind == "pairs":
        examples = replace(source, takes_images=False).read_all(_TRAINING_FIRST, need_answers=False)
        return preference_pairs(examples, _own_answers(options, examples), options.seed)
    return swap_answers(source.read_all((*EVALUATION_SPLITS, *TRAINING_SPLITS)), options.seed)


def _questions(options: Namespace, writer: Judge) -> Outcome:
    if options.checker != "judge":
        from cings_cli.process import prepare_process  # A judge needs no torch.

        prepare_process()
    scoring = ScoringOptions(faithfulness=True, checker=options.checker)
    scorer = Scorer(scoring, writer.options, allow_pickle=options.allow_pickle)
    writing = QuestionWriting(writer, scorer, options.limit, options.per_passage, options.seed)
    passages = corpus(options)
    assert passages
    return writing.about(passages, options.device)


def _rag(options: Namespace) -> tuple[Outcome, dict[str, Any]]:
    names = ("rows", "distractors", "refusal", "citations", "seed")
    mix = RagMix(mapping(options, "shares", float), **{name: options[name] for name in names})
    source = replace(data_source(options, options.data), keeps_retrieved=True)
    examples = source.read_all(_TRAINING_FIRST)
    chats = (
        DataSource(options.chat).read_all(_TRAINING_FIRST, expected=None) if options.chat else []
    )
    chats = [replace(row.without_context(), id=f"chat-{row.id}") for row in chats]
    tests = {
        name: DataSource(name).read_all(EVALUATION_SPLITS, need_answers=False)
        for name in options.test or _tests_beside(path(options.data))
    }
    rows, chunks = shortened(examples, chunking(options)) if options.shorten else (examples, [])
    outcome = mix.made_from(rows, [one.passage for one in corpus(options) or ()] or chunks, chats)
    shares = {name: count / len(outcome.made) for name, count in outcome.passed.items()}
    overlaps = {name: overlap(examples, held, name) for name, held in tests.items()}
    return outcome, {"shares": shares, "overlap": overlaps}


def _tests_beside(data: Path) -> list[str]:
    """Those that `split` has written."""
    files = (data.with_name(name) for name in ("validation.jsonl", "test.jsonl"))
    return [str(one) for one in files if one.is_file()] if data.name == "train.jsonl" else []


def _own_answers(options: Namespace, examples: Sequence[Example]) -> list[BothAnswers]:
    if not options.model:
        if options.endpoint:
            raise CingsError("Name the model at that endpoint with --model.")
        return []
    from cings import Answerer, ServedModel  # Swapped pairs need no torch.
    from cings.evaluation.evaluate import answers_to
    from cings.evaluation.evaluation import Destination
    from cings.runs.folder import RunFolder
    from cings_cli.process import prepare_process

    prepare_process()
    require_at_least(1, "--max_new_tokens", options.max_new_tokens)
    local = {name: options[name] for name in ("device", "trust_remote_code", "allow_pickle")}
    engine = (
        ServedModel(options.endpoint, options.model, prompt=options.prompt)
        if options.endpoint
        else Answerer(options.model, prompt=options.prompt, **local)
    )
    kept = Destination(RunFolder(options.out / "answers"), options.overwrite)
    bare = [row.without_context() for row in examples]
    read = answers_to(engine, examples, "with_context", kept, options.max_new_tokens)
    recalled = answers_to(engine, bare, "without_context", kept, options.max_new_tokens)
    return list(zip(read, recalled, strict=True))
