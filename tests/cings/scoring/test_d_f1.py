import re
import shutil

import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from benchmark_files import AMBIGDOCS
from cings.models.repository import Repository
from cings.scoring.span_reader import SpanReader
from files import write_rows

WORDS = re.findall(r"\S+", "Zed was built by Ana in Paris , France . Bo opened it 1901")


@torch.no_grad()
def plain_span(model, tokenizer, question, words):
    """Every span of every window, one at a time. Each word is one token."""
    asked, candidates, abstaining = tokenizer.encode(question), [(-torch.inf, "")], []
    room = 384 - len(asked) - 1
    for offset in range(0, max(1, len(words) - 128), room - 128):
        window = words[offset : offset + room]
        ids = [*asked, *tokenizer.encode(" ".join(window))[1:]]
        kinds = [int(n >= len(asked)) for n in range(len(ids))]
        output = model(torch.tensor([ids]), token_type_ids=torch.tensor([kinds]))
        starts, ends = output.start_logits[0].tolist(), output.end_logits[0].tolist()
        abstaining.append(starts[0] + ends[0])
        candidates += [
            (
                starts[len(asked) + first] + ends[len(asked) + last],
                " ".join(window[first : last + 1]),
            )
            for first in range(len(window))
            for last in range(first, min(len(window), first + 30))
        ]
    score, span = max(candidates)
    return "" if min(abstaining) > score else span


def test_batched_windows_find_the_best_span_or_abstain(span_reader):
    torch.manual_seed(1)
    sizes = [0, *[1, 2, 3] * 8, 50, 700]
    texts = [[WORDS[n] for n in torch.randint(len(WORDS), [size])] for size in sizes]
    questions = ["Who built Zed?" * (1 + n % 3) for n in range(len(texts))]
    model = AutoModelForQuestionAnswering.from_pretrained(span_reader)
    model.qa_outputs.weight.data *= -1  # so that it sometimes abstains
    model.save_pretrained(shutil.copytree(span_reader, "reader"))
    tokenizer = AutoTokenizer.from_pretrained(span_reader)
    wanted = [plain_span(model, tokenizer, *pair) for pair in zip(questions, texts, strict=True)]
    assert "" in wanted[1:] and wanted[-1]
    pairs = list(zip(questions, map("\n".join, texts), strict=True))
    assert SpanReader(Repository("reader")).spans(pairs, torch.device("cpu")) == wanted


def test_a_question_longer_than_the_window_is_shortened(span_reader):
    reader, cpu = SpanReader(Repository(str(span_reader))), torch.device("cpu")
    long, short = (reader.spans([("Zed " * size, " ".join(WORDS))], cpu) for size in (500, 64))
    assert long == short


def test_d_f1_averages_within_a_row_and_then_over_rows(cings):
    def row(*found):
        readings = [{"question": "?", "answers": ["Bo", "Ana Li"], "found": text} for text in found]
        return {"prediction": "-", "answers": ["Bo"], "disambiguations": readings}

    rows = write_rows("rows.jsonl", [row("Ana", "", "bo."), row("Ana Li")])
    scores = cings("score", "--predictions", rows).json
    assert (scores["d_f1"], scores["score"]) == (pytest.approx(100 * (5 / 9 + 1) / 2), 0)


def test_score_reads_saved_answers_as_test_did(cings, trained, span_reader):
    data = write_rows("zed.jsonl", [AMBIGDOCS])
    tested = cings.test(
        "run", "--model.pretrained", trained, "--data.path", data, "--scoring.reader", span_reader
    )
    task = ("score", "--task", "d_f1", "--reader", span_reader, "--predictions")
    assert cings(*task, "run/eval/zed/predictions.jsonl").json.items() <= tested.json["zed"].items()
    bare = write_rows("bare.jsonl", [{"id": 7, "prediction": "", "answers": ["Ana"]}])
    assert "as --references" in cings(*task, bare, refused=True).err
    assert cings(*task, bare, "--references", data).json["score"] == 0
