import io
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import lifelong_fair as lf
from lifelong_fair.strategy.packing import pack, unpack
from lifelong_fair.strategy.state import capture_state, copy_of, restore_state
from support import SMALL, Linear

KEYS = st.integers(-(2**63), 2**63) | st.text("aé", max_size=2)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | KEYS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner)
    ),
    max_leaves=8,
)


def through_a_file(packed):
    file = io.BytesIO()
    torch.save(packed, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def numbered(count):
    """Rows whose every part tells which row it is."""
    number = torch.arange(count)
    return lf.Rows(number.float().unsqueeze(1), number.float(), number, number)


def built():
    strategy = Linear()
    strategy.build(lf.Schema(("a", "b"), ("g", "h")))
    return strategy


@given(VALUES)
def test_plain_values_come_back_with_their_types(value):
    assert repr(unpack(through_a_file(pack(value)))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(4, dtype=np.int32).reshape(2, 2),
        np.float32(0.5),
        {(0, 1): {2}, frozenset({3}): torch.ones(2, dtype=torch.float64)},
        deque([1], maxlen=3),
        defaultdict(list, a=[1]),
        Counter("aab"),
        OrderedDict(b=1, a=2),
        numbered(3),
        lf.Schema(("a",), ("g", "h")),
        ("array", [1]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_arrays_and_containers_come_back_as_they_were(value):
    assert repr(unpack(through_a_file(pack(value)))) == repr(value)


def test_a_few_kept_rows_do_not_bring_the_rest_into_the_file():
    kept = unpack(through_a_file(pack(numbered(1000)[:2])))
    assert kept.x.untyped_storage().nbytes() == 8


def test_grown_frozen_and_unlisted_tensors_are_restored():
    trained, fresh = built(), built()
    trained.layer.weight = nn.Parameter(torch.rand(3, 2))
    trained.layer.bias.requires_grad_(False)
    trained.register_buffer("seen", torch.rand(4), persistent=False)
    trained.offset, trained.sizes = nn.Parameter(torch.rand(1)), {0: 5}
    restore_state(fresh, through_a_file(capture_state(trained)))
    torch.testing.assert_close(dict(fresh.named_parameters()), dict(trained.named_parameters()))
    assert torch.equal(fresh.seen, trained.seen)
    assert (fresh.layer.weight.requires_grad, fresh.layer.bias.requires_grad) == (True, False)
    assert fresh.sizes == {0: 5}


def test_state_from_other_code_is_refused_either_way():
    larger = built()
    larger.head = nn.Linear(1, 1)
    for source, target in ((larger, built()), (built(), larger)):
        with pytest.raises(lf.StrategyError, match=r"disagree about head\."):
            restore_state(target, capture_state(source))


def test_a_copy_shares_nothing_even_with_a_tensor_kept_from_training():
    original = built()
    original.losses = [original.layer.weight.sum() * 0 + 1]
    copy = copy_of(original)
    copy.losses[0] += 1
    copy.layer.bias.data += 1
    assert original.losses[0] == 1
    assert original.layer.bias != copy.layer.bias


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Linear(1, 1), r"\.extra was created while learning"),
        (np.random.default_rng, r"\.extra holds a Generator"),
    ],
)
def test_state_that_a_resume_would_lose_is_refused_even_unsaved(make, message):
    class Lossy(Linear):
        def learn(self, step, fit):
            self.extra = make()

    with pytest.raises(lf.StrategyError, match=message):
        lf.run(SMALL, Lossy)


@given(rows=st.integers(0, 60), size=st.integers(1, 20), epochs=st.integers(1, 3))
def test_shuffled_batches_hold_each_row_once_per_epoch(rows, size, epochs):
    source = lf.Batches.shuffled(numbered(rows), size, epochs)
    batches = list(source)
    assert len(batches) == len(source)
    seen = [number for batch in batches for number in batch.task.tolist()]
    assert len(seen) == rows * epochs
    for epoch in range(epochs):
        assert sorted(seen[epoch * rows : (epoch + 1) * rows]) == list(range(rows))
    for batch in batches:
        assert max(1, len(batches[0]) - 1) <= len(batch) <= size
        assert batch.x[:, 0].tolist() == batch.y.tolist() == batch.group.tolist()


@given(values=st.lists(st.integers(0, 3), max_size=30), size=st.integers(8, 32))
def test_balanced_batches_hold_each_value_equally_whatever_its_name(values, size):
    def draw(by):
        torch.manual_seed(0)
        return [
            batch.task.tolist() for batch in lf.Batches.balanced(numbered(len(by)), by, size, 3)
        ]

    by = torch.tensor(values, dtype=torch.long)
    batches = draw(by)
    assert len(batches) == (3 if values else 0)
    for batch in batches:
        each = size // len(set(values))
        assert Counter(values[row] for row in batch) == dict.fromkeys(values, each)
    assert draw(3 - by) == batches


def test_epochs_differ_and_ignore_random_draws_between_batches():
    def order(between):
        torch.manual_seed(0)
        epochs = []
        for batch in lf.Batches.shuffled(numbered(20), 20, epochs=2):
            epochs.append(batch.task.tolist())
            torch.rand(between)
        return epochs

    first, second = order(0)
    assert first != second
    assert order(50) == [first, second]


def test_zipped_batches_end_with_the_shortest():
    pairs = lf.Batches.zip(*(lf.Batches.shuffled(numbered(12), size) for size in (3, 6)))
    assert len(pairs) == 2
    assert [tuple(map(len, pair)) for pair in pairs] == [(3, 6), (3, 6)]


def test_the_loss_weighs_the_classes_present_equally():
    logits, y = torch.tensor([2.0, -1.0, 0.5, 0.3]), torch.tensor([1.0, 1.0, 1.0, 0.0])
    ones, zeros = -logits[:3].sigmoid().log().mean(), -(1 - logits[3].sigmoid()).log()
    torch.testing.assert_close(lf.class_balanced_loss(logits, y), (ones + zeros) / 2)
    torch.testing.assert_close(lf.class_balanced_loss(logits[:3], y[:3]), ones)


def test_a_snapshot_rolls_back_all_but_the_rows_and_only_for_a_while():
    strategy, rows = lf.Strategy(), lf.Rows.empty(1)
    strategy.layer, strategy.cuts, strategy.kept = torch.nn.Linear(1, 1), [0.5], [rows]
    strategy.register_buffer("shift", None)
    bias, then = strategy.layer.bias.item(), lf.snapshot(strategy)
    strategy.layer.bias.data += 1
    strategy.cuts.append(0.7)
    strategy.kept.append(rows)
    strategy.shift = torch.ones(())
    with lf.rolled_back(strategy, then):
        assert (strategy.layer.bias.item(), strategy.cuts, strategy.shift) == (bias, [0.5], None)
        assert len(strategy.kept) == 2
    assert strategy.layer.bias.item() == pytest.approx(bias + 1)
    assert (strategy.cuts, strategy.shift) == ([0.5, 0.7], 1)
