"""The kinds of `synthesize` that make rows from other rows, or from documents."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from cings.data.examples import PROMPTED_REFUSAL
from cings.data.records.files import UTF_8
from cings.data.source import EVALUATION_SPLITS, TRAINING_SPLITS, DataSource, Unanswerable
from cings.errors import CingsError, require_at_least
from cings.judge.client import Judge
from cings.judge.options import JudgeOptions
from cings.scoring.options import ScoringOptions
from cings.scoring.scorer import Scorer
from cings.synthesis.alcuna import new_knowledge, read_alcuna
from cings.synthesis.claims import claims_from
from cings.synthesis.counterfactual import counterfactuals
from cings.synthesis.outcome import DerivedFiles, Outcome, overlap
from cings.synthesis.preference_pairs import OWN, BothAnswers, preference_pairs
from cings.synthesis.questions import KINDS, QuestionWriting
from cings.synthesis.rag_mix import RagMix
from cings.synthesis.swap import swap_answers
from cings.synthesis.topics import shortened
from cings_cli.options import Documents, Loading, Output, Reading
from cings_cli.parser import path

_TRAINING_FIRST = (*TRAINING_SPLITS, *EVALUATION_SPLITS)


@dataclass(frozen=True)
class _ReadingForRefusals(Reading):
    """How rows are read"""

    unanswerable: Unanswerable = "keep"


def questions(
    *,
    limit: int | None = None,
    per_passage: int = len(KINDS),
    checker: str = ScoringOptions.checker,
    encoding: str = UTF_8,
    allow_pickle: bool = False,
    device: str | None = None,
    seed: int = 0,
    output: Output,
    documents: Documents,
    judge: JudgeOptions,
) -> None:
    """
    Args:
        limit: Ask about only this many passages, drawn at random.
        per_passage: The questions to write about each. They are short, long, yes-or-no and
            follow-ups in turn.
        checker: What checks the answers: a checker's name or folder, or judge for the writer.
        encoding: Of text files that are not UTF-8.
        allow_pickle: Load the checker's .bin weights.
        device: The checker's. By default a GPU, if there is one.
        seed: It decides which passages are drawn.
    """
    require_at_least(1, "--limit", limit)
    if not (corpus := documents.open(encoding)):
        raise CingsError("Name what to ask about with --corpus.")
    files = _files("questions", output, writer := _writer(judge))
    if checker != "judge":
        from cings_cli.process import prepare_process  # A judge needs no torch.

        prepare_process()
    scoring = ScoringOptions(faithfulness=True, checker=checker)
    scorer = Scorer(scoring, judge, allow_pickle=allow_pickle)
    _finish(files, QuestionWriting(writer, scorer, limit, per_passage, seed).about(corpus, device))


def rag(
    *,
    data: str,
    shares: dict[str, float] | None = None,
    rows: int | None = None,
    distractors: int = RagMix.distractors,
    shorten: bool = False,
    chat: str | None = None,
    refusal: str = PROMPTED_REFUSAL,
    citations: bool = False,
    test: Sequence[str] = (),
    seed: int = 0,
    output: Output,
    documents: Documents,
    reading: _ReadingForRefusals,
) -> None:
    """
    Args:
        data: Questions with their passages and answers: a file, folder or Hub id.
        shares: Of distractors, gold, swapped, missing and none, as in {missing: 0.4}. Those that
            you do not state divide the rest.
        rows: The rows to make. By default each answer is used once.
        distractors: The most in a context. With --corpus, some come from there.
        shorten: Cut the rows' own passages to --chunk_tokens too.
        chat: Ordinary conversations, in place of those that come with cings.
        refusal: The response where the answer is missing.
        citations: End each sentence with its passage's number.
        test: Rows to check for overlap. By default those that `split` wrote beside --data.
        seed: It decides all that is drawn.
    """
    files = _files("rag", output)
    mix = RagMix(shares or {}, rows, distractors, refusal, citations, seed)
    examples = replace(reading.source(data), keeps_retrieved=True).read_all(_TRAINING_FIRST)
    chats = DataSource(chat).read_all(_TRAINING_FIRST, expected=None) if chat else []
    chats = [replace(row.without_context(), id=f"chat-{row.id}") for row in chats]
    tests = {
        name: DataSource(name).read_all(EVALUATION_SPLITS, need_answers=False)
        for name in test or _tests_beside(path(data))
    }
    asked, chunks = shortened(examples, documents.chunking) if shorten else (examples, [])
    corpus = [one.passage for one in documents.open(reading.encoding) or ()]
    outcome = mix.made_from(asked, corpus or chunks, chats)
    reached = {name: count / len(outcome.made) for name, count in outcome.passed.items()}
    overlaps = {name: overlap(examples, held, name) for name, held in tests.items()}
    _finish(files, outcome, shares=reached, overlap=overlaps)


def pairs(
    *,
    data: str,
    model: str | None = None,
    endpoint: str | None = None,
    prompt: str = "auto",
    max_new_tokens: int = 128,
    seed: int = 0,
    output: Output,
    reading: Reading,
    loading: Loading,
) -> None:
    """
    Args:
        data: Questions with their passages: a file, folder or Hub id.
        model: The model to be trained. Without one, pairs come only from swapped passages.
        endpoint: The URL of a server that has this model.
        prompt: As --data.prompt.
        max_new_tokens: The most tokens in an answer.
        seed: It decides all that is drawn.
    """
    if endpoint and not model:
        raise CingsError("Name the model at that endpoint with --model.")
    require_at_least(1, "--max_new_tokens", max_new_tokens)
    files = replace(_files("pairs", output), models={OWN: model} if model else {})
    source = replace(reading.source(data), takes_images=False)
    examples, answers = source.read_all(_TRAINING_FIRST, need_answers=False), list[BothAnswers]()
    if model:
        from cings import Answerer, ServedModel  # Swapped pairs need no torch.
        from cings.evaluation.evaluate import answers_to
        from cings.evaluation.evaluation import OutputFolder
        from cings.runs.folder import RunFolder
        from cings_cli.process import prepare_process

        prepare_process()
        engine = (
            ServedModel(endpoint, model, prompt=prompt)
            if endpoint
            else Answerer(model, prompt=prompt, **asdict(loading))
        )
        kept = OutputFolder(RunFolder(output.out / "answers"), output.overwrite)
        bare = [row.without_context() for row in examples]
        read = answers_to(engine, examples, "with_context", kept, max_new_tokens)
        recalled = answers_to(engine, bare, "without_context", kept, max_new_tokens)
        answers = list(zip(read, recalled, strict=True))
    _finish(files, preference_pairs(examples, answers, seed))


def claims(*, data: str, seed: int = 0, output: Output, reading: Reading) -> None:
    """
    Args:
        data: Questions with their passages and right answers: a file, folder or Hub id.
        seed: It decides all that is drawn.
    """
    files = _files("claims", output)
    _finish(files, claims_from(reading.source(data).read_all(_TRAINING_FIRST), seed))


def swap(
    *, data: str, keep_originals: bool = False, seed: int = 0, output: Output, reading: Reading
) -> None:
    """
    Args:
        data: A file, folder or Hub id.
        keep_originals: Also write the rows whose twin passed.
        seed: It decides all that is drawn.
    """
    files = _files("swap", output, keeps_originals=keep_originals)
    examples = reading.source(data).read_all((*EVALUATION_SPLITS, *TRAINING_SPLITS))
    _finish(files, swap_answers(examples, seed))


def counterfactual(
    *,
    data: str,
    keep_originals: bool = False,
    output: Output,
    reading: Reading,
    judge: JudgeOptions,
) -> None:
    """
    Args:
        data: A file, folder or Hub id.
        keep_originals: Also write the rows whose twin passed.
    """
    files = _files("counterfactual", output, writer := _writer(judge), keep_originals)
    _finish(files, counterfactuals(reading.source(data).read_all(TRAINING_SPLITS), writer))


def new(
    *,
    data: Path,
    limit: int | None = None,
    max_facts: int = 40,
    output: Output,
    judge: JudgeOptions,
) -> None:
    """
    Args:
        data: ALCUNA's folder.
        limit: Use only the first entities.
        max_facts: The most sentences for one paragraph.
    """
    require_at_least(1, "--limit", limit)
    require_at_least(1, "--max_facts", max_facts)
    files = _files("new", output, writer := _writer(judge))
    _finish(files, new_knowledge(list(islice(read_alcuna(data), limit)), writer, max_facts))


def _writer(options: JudgeOptions) -> Judge:
    if not options.is_wanted:
        raise CingsError("Name the model that writes the rows with --judge.model.")
    return Judge(options)


def _files(
    kind: str, output: Output, writer: Judge | None = None, keeps_originals: bool = False
) -> DerivedFiles:
    return DerivedFiles(kind, output.out, writer, keeps_originals, output.overwrite)


def _finish(files: DerivedFiles, outcome: Outcome, **facts: Any) -> None:
    report = files.report(outcome) | facts
    if files.writer and files.writer.options.dry_run:
        print(json.dumps(report["generator"]))
        return
    print(json.dumps(report, indent=2))
    files.write(outcome, report)


def _tests_beside(data: Path) -> list[str]:
    """The validation and test files that `split` wrote beside a train.jsonl."""
    files = (data.with_name(name) for name in ("validation.jsonl", "test.jsonl"))
    return [str(one) for one in files if one.is_file()] if data.name == "train.jsonl" else []
