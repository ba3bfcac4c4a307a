"""Drafts from the prompt save passes, and change no answer."""

import numpy as np
import pytest

import tiny
from cings.decoding.generator import PromptLookup, generate
from cings.models.language_model import LanguageModel
from plain import STOP_IDS, plain_answer, random_rows


def test_a_draft_continues_the_longest_repeat_and_grows_with_it():
    lookup = PromptLookup([1, 2, 3, 4, 5, 6, 7, 8, 9, 3, 0])
    assert lookup.draft([2, 3], rows=1, most=9) == [4, 5]
    assert lookup.draft([1, 2, 3, 4], rows=1, most=9) == [5, 6, 7, 8]
    assert lookup.draft([1, 2, 3, 4], rows=1, most=1) == [5]
    assert lookup.draft([7], rows=1, most=9) == [8]
    assert lookup.draft([7], rows=32, most=9) == lookup.draft([99], rows=1, most=9) == []


@pytest.mark.parametrize(
    ("architecture", "settings"), [("llama", {}), ("gpt2", {}), ("mistral", {"sliding_window": 4})]
)
@pytest.mark.parametrize("wrong_share", [0, 0.3])
def test_right_drafts_are_kept_and_wrong_ones_leave_no_trace(
    monkeypatch, architecture, settings, wrong_share
):
    prompts = [row.ids.tolist() for row in random_rows(*range(2, 14))]
    expected = [plain_answer(tiny.network(architecture, **settings), one, 24) for one in prompts]
    chance = np.random.default_rng(0)

    class Oracle:
        def __init__(self, prompt):
            self._whole = [*expected[prompts.index(prompt)], STOP_IDS[0], 5]

        def draft(self, answer, rows, most):
            tokens = self._whole[len(answer) :][: min(most, chance.integers(3, 9))]
            return [7 if chance.random() < wrong_share else token for token in tokens]

    monkeypatch.setattr("cings.decoding.generator.PromptLookup", Oracle)
    model, passes = LanguageModel(tiny.network(architecture, **settings), STOP_IDS), []
    model.blocks[0].register_forward_pre_hook(lambda *_: passes.append(1))
    assert generate(model, prompts, 24) == expected
    assert len(passes) <= (20 if wrong_share else 7) < max(map(len, expected))


def test_another_way_of_choosing_gets_one_row_of_logits_for_each_prompt():
    shapes = set()

    def repeating(rows, logits):
        shapes.add((len(rows), len(logits)))
        return logits[:, 0].long() * 0 + 5

    model = LanguageModel(tiny.network(), STOP_IDS)
    assert generate(model, [[5] * 9, [5] * 4], 12, choose=repeating) == [[5] * 12] * 2
    assert shapes == {(2, 2)}
