import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cings import CingsError
from cings.batches.packing import SharedPrefixes, TrainingRow, marked_rows
from cings.batches.steps import TrainingSteps
from cings.data.examples import Example, Passage
from cings.data.holdout import held_out
from cings.runtime.distributed import Rank
from plain import related_rows


def rows_of(lengths):
    return [
        TrainingRow(
            str(index), np.ones(length, np.int32), np.zeros(length, np.uint8), np.ones(length, bool)
        )
        for index, length in enumerate(lengths)
    ]


def steps(rows, size, budget=100, rank=(0, 1), position=(0, 0)):
    return list(
        TrainingSteps([(row,) for row in rows], size, budget, 2, Rank(*rank), lambda: position)
    )


def trained_on(*shares):
    batches = [batch for step in shares for batch in step.micro_batches if len(batch.predict_at)]
    return sorted(name for batch in batches for name in batch.names)


@given(
    lengths=st.lists(st.integers(2, 30), min_size=1, max_size=20),
    size=st.integers(1, 8),
    budget=st.integers(1, 60),
    ranks=st.integers(1, 4),
)
def test_a_step_has_the_same_rows_however_it_is_divided(lengths, size, budget, ranks):
    rows = rows_of(lengths)
    whole = steps(rows, size, budget=1000)
    assert trained_on(*whole) == sorted(row.name for row in rows)

    divided = [steps(rows, size, budget, (index, ranks)) for index in range(ranks)]
    for step, *shares in zip(whole, *divided, strict=True):
        assert trained_on(*shares) == trained_on(step)
        assert len({len(share.micro_batches) for share in shares}) == 1
        assert len({share.dropout_seed for share in shares}) == ranks
        batches = [batch for share in shares for batch in share.micro_batches]
        assert all(sum(batch.lengths) <= budget or len(batch.lengths) == 1 for batch in batches)
        supervised = sum(len(batch.predict_at) for batch in batches)
        assert {share.supervised_tokens for share in shares} == {supervised}


def sharing_steps(rows, size, budget=10_000, rank=(0, 1), epoch=0, keys=None):
    groups, place = [(row,) for row in rows], (Rank(*rank), lambda: (epoch, 0))
    return TrainingSteps(groups, size, budget, 2, *place, shares_prefixes=True, group_keys=keys)


def computed_tokens(batch):
    return len(SharedPrefixes.of([row.ids for row in batch.rows], marked_rows(batch.rows)).ids)


@given(seed=st.integers(0, 999), budget=st.integers(10, 150), ranks=st.integers(1, 3))
def test_a_budget_counts_the_tokens_that_are_computed(seed, budget, ranks):
    rows = [row._replace(name=str(n)) for n, row in enumerate(related_rows(seed, 24, length=40))]
    shares = [next(iter(sharing_steps(rows, 24, budget, (n, ranks)))) for n in range(ranks)]
    batches = [batch for share in shares for batch in share.micro_batches]
    assert sorted(n for batch in batches for n in batch.names if n != "filler") == sorted(
        row.name for row in rows
    )
    assert all(computed_tokens(batch) <= budget or len(batch.rows) == 1 for batch in batches)
    for share in shares:
        again, before = (
            sorted(name for batch in batches for name in batch.names if name != "filler")
            for batches in (share.within(budget // 2), share.micro_batches)
        )
        assert again == before


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_context_is_computed_once_however_many_questions_follow_it(ranks):
    ids = [[context] * 100 + [question] * 5 for question in range(10) for context in range(20, 24)]
    rows = [
        row._replace(ids=np.array(own, np.int32))
        for row, own in zip(rows_of([105] * 40), ids, strict=True)
    ]
    epoch = sharing_steps(rows, 40, budget=300, rank=(0, ranks))
    (step,) = epoch
    assert [computed_tokens(batch) for batch in step.micro_batches] == [300] * (2 // ranks)
    assert epoch.summary().computed_share == pytest.approx(600 / 4200)


@given(keys=st.lists(st.integers(0, 9), min_size=1, max_size=60), size=st.integers(1, 12))
def test_grouped_rows_meet_in_as_few_steps_as_can_hold_them(keys, size):
    rows, epochs = rows_of([3] * len(keys)), []
    for epoch in range(2):
        grouped = sharing_steps(rows, size, epoch=epoch, keys=np.array(keys))
        epochs.append([sorted(map(int, step.names)) for step in grouped])
        assert len(epochs[-1]) == len(grouped)
    assert sorted(epochs[0]) == sorted(epochs[1])
    assert sorted(sum(epochs[0], [])) == list(range(len(keys)))  # noqa: RUF017
    assert max(map(len, epochs[0])) <= size
    assert sum(2 * len(step) <= size for step in epochs[0]) <= 1
    for key in set(keys):
        meeting = [step for step in epochs[0] if any(keys[row] == key for row in step)]
        assert len(meeting) == -(-keys.count(key) // size)


@given(lengths=st.lists(st.integers(2, 300), min_size=4, max_size=40), ranks=st.integers(2, 4))
def test_no_rank_could_hand_a_row_to_another_and_finish_sooner(lengths, ranks):
    shares = []
    for index in range(ranks):
        (step,) = steps(rows_of(lengths), 40, 10_000, (index, ranks))
        shares.append([length for batch in step.micro_batches for length in batch.lengths])
    busiest = max(shares, key=sum)
    assert sum(busiest) - min(busiest) <= min(map(sum, shares))


def test_micro_batches_are_of_similar_size():
    (step,) = steps(rows_of([30, 30, 30, 10, 10, 10]), 6, budget=100)
    assert sorted(sum(batch.lengths) for batch in step.micro_batches) == [60, 60]


def test_each_epoch_has_its_own_order_and_can_be_entered_midway():
    def order(position):
        return [trained_on(step) for step in steps(rows_of([3] * 20), 2, position=position)]

    assert order((1, 0)) != order((0, 0))
    assert order((1, 4)) == order((1, 0))[4:]


EXAMPLES = [
    Example.from_question(f"{n}?", [Passage(f"Passage {n // 3}.")], ("x",), id=str(n), origin="")
    for n in range(30)
]


@pytest.mark.parametrize(("size", "rows"), [(0, 0), (1, 3), (7, 9), (0.2, 6)])
def test_questions_about_one_passage_are_held_out_together(size, rows):
    held = np.flatnonzero(held_out(EXAMPLES, size))
    assert len(held) == rows == 3 * len({index // 3 for index in held})
    assert np.array_equal(held_out(EXAMPLES[::-1], size)[::-1], held_out(EXAMPLES, size))


def test_holding_out_everything_is_refused():
    with pytest.raises(CingsError, match="leaves none of the 30 rows"):
        held_out(EXAMPLES, 28)
