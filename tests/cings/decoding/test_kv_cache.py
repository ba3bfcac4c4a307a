"""However few rows have room at once, each gets the answer that it would get alone."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import tiny
from cings.batches.prompts import EvaluationSet, Limits
from cings.data.examples import Example
from cings.decoding.generator import generate
from cings.models.language_model import LanguageModel
from flash import flash_kernel_on_the_cpu
from plain import STOP_IDS, plain_answer, random_rows


def questions(generator, lengths):
    examples = (Example.from_question("Zed " * n, (), id=str(n), origin="") for n in lengths)
    return list(map(generator.prompt, examples))


@pytest.mark.parametrize("seed", range(8))
def test_any_slots_and_any_prefill_give_the_same_answers(seed):
    random = np.random.default_rng(seed)
    architecture, settings = [("llama", {}), ("mistral", {"sliding_window": 4})][seed % 2]
    opening = random.integers(2, 64, random.integers(12)).tolist()
    prompts = [opening + row.ids.tolist() for row in random_rows(*random.integers(1, 20, 14))]
    expected = [plain_answer(tiny.network(architecture, **settings), one, 16) for one in prompts]
    model = LanguageModel(tiny.network(architecture, **settings), STOP_IDS)
    sizes = {"slots": int(random.integers(1, 9)), "prefill_tokens": int(random.integers(60))}
    with flash_kernel_on_the_cpu() if seed >= 4 else nullcontext():
        assert generate(model, prompts, 16, **sizes) == expected


def test_a_row_that_waits_starts_when_another_ends():
    lengths = [20, *[1] * 19]  # of the answers
    counts, widths = [0] * len(lengths), []

    def choose(rows, logits):
        widths.append(len(rows))
        for row in rows:
            counts[row] += 1
        return logits.new_tensor([5 if counts[n] <= lengths[n] else 1 for n in rows]).long()

    prompts = [[3, 4]] * len(lengths)
    answers = generate(LanguageModel(tiny.network(), STOP_IDS), prompts, 30, (), choose, slots=4)
    assert list(map(len, answers)) == lengths
    assert max(widths) == 4 and len(widths) == 21  # Batch after batch, it would be 29.


@pytest.mark.parametrize("packed", [True, False])
def test_memory_decides_how_many_rows_are_answered_at_once(packed):
    ample = replace(tiny.generator(packed=packed), batch_size=None)
    prompts = questions(ample, range(1, 25))
    expected, widths = ample.in_batches(prompts), []
    for memory in (1, 2e5, 1e6, 1e9):
        seen = []

        def choose(rows, logits, seen=seen):
            seen.append(len(rows))
            return logits.argmax(dim=-1)

        assert replace(ample, memory=memory).in_batches(prompts, choose) == expected
        widths.append(max(seen))
    assert widths[0] == 1 < widths[2] and widths == sorted(widths) and widths[-1] == 24


def test_one_long_prompt_does_not_leave_the_short_ones_few_slots():
    generator = replace(tiny.generator(), batch_size=None, memory=4e5)
    prompts = questions(generator, [150, *[2] * 20])
    long, short = generator.groups(prompts, refilled=True)
    assert long[0] == 0 and len(long) < 8 and sorted(long + short) == list(range(21))


@pytest.mark.parametrize("gpus", [1, 3, 8, 64])
def test_each_gpu_gets_one_large_batch_with_a_like_share_of_the_tokens(gpus):
    prompts = tuple(questions(tiny.generator(), range(1, 49)))
    batches = list(EvaluationSet("rows", prompts, Limits(8, 400, None), 0).batches(gpus))
    tokens = [sum(len(one.tokens.ids) for one in batch.prompts) for batch in batches]
    assert len(batches) == min(gpus, 48)
    assert sorted(one.example.id for batch in batches for one in batch.prompts) == sorted(
        one.example.id for one in prompts
    )
    assert max(tokens) - min(tokens) <= len(prompts[-1].tokens.ids)
    chosen = EvaluationSet("rows", prompts, Limits(8, 400, 5), 0).batches(gpus)
    assert max(len(batch.prompts) for batch in chosen) == 5
