"""A user's Avalanche benchmark keeps its own test rows."""

from itertools import count

import numpy as np
import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.data.split import split_tasks
from support import SMALL

QUIET = {"sensitive": "sex", "probes": False}


@pytest.fixture(scope="module")
def av():
    return lf.import_avalanche().benchmarks


def dataset(av, rows, seed, classes=6, **attributes):
    """The mean of a row's inputs is its class, and no two rows are alike."""
    y, generator = torch.arange(rows) % classes, torch.Generator().manual_seed(seed)
    x = 9 * torch.randn(rows, 4, generator=generator, dtype=torch.float64)
    x += (y - x.mean(1))[:, None]
    attributes |= {"targets": y.tolist(), "sex": (torch.arange(rows) // classes % 2).tolist()}
    return av.utils.as_classification_dataset(
        av.utils.AvalancheDataset(
            [torch.utils.data.TensorDataset(x, y)],
            data_attributes=[av.utils.DataAttribute(v, name) for name, v in attributes.items()],
        )
    )


def both(av):
    return dataset(av, 600, 0), dataset(av, 240, 1)


def new_classes(av, task_labels=False, **options):
    return av.nc_benchmark(*both(av), 3, task_labels, seed=1, **options)


def theirs(stream):
    """Each row as its experience, inputs, label and group."""
    return [
        (at, *one.dataset[row][0].tolist(), int(one.dataset[row][1]), one.dataset.sex[row])
        for at, one in enumerate(stream)
        for row in range(len(one.dataset))
    ]


def ours(scenario, seed=0):
    """As `theirs`: the training, the validation and the test rows, and the table."""

    table = lf.FromAvalanche(scenario, "sex").load()
    label = np.array(table.recipe.label_values, int)[table.label.astype(int)]
    columns = table.task.astype(int), *table.features.to_numpy().T, label, table.group.astype(int)
    rows = list(zip(*columns, strict=True))
    parts = map(np.concatenate, zip(*split_tasks(table, seed), strict=True))
    return *([rows[at] for at in sorted(part)] for part in parts), table


def untasked(rows):
    return [row[1:] for row in rows]


@pytest.mark.parametrize(
    "make",
    [
        new_classes,
        lambda av: new_classes(av, True),
        lambda av: new_classes(av, True, class_ids_from_zero_in_each_exp=True),
        lambda av: av.task_incremental_benchmark(
            av.class_incremental_benchmark(
                dict(zip(("train", "test"), both(av), strict=True)), num_experiences=3, seed=0
            )
        ),
    ],
)
def test_the_test_rows_are_avalanche_s_and_validation_comes_from_training(av, make):
    scenario, drawn = make(av), []
    for seed in (0, 1):
        train, validation, test, _ = ours(scenario, seed)
        assert test == theirs(scenario.test_stream)
        assert sorted(train + validation) == sorted(theirs(scenario.train_stream))
        assert len(validation) == 60
        drawn.append(validation)
    assert drawn[0] != drawn[1]


def test_a_validation_stream_is_kept_too(av):
    scenario = av.benchmark_with_validation_stream(new_classes(av), 0.25, shuffle=True, seed=0)
    streams = scenario.train_stream, scenario.valid_stream, scenario.test_stream
    assert list(ours(scenario)[:3]) == list(map(theirs, streams))


def test_without_a_test_stream_the_test_rows_are_drawn_from_training(av):
    train, valid = both(av)
    assert list(map(len, ours(av.benchmark_from_datasets(train=[train]))[:3])) == [336, 84, 180]
    scenario = av.benchmark_from_datasets(train=[train], valid=[valid], extra=[valid])
    _, validation, test, table = ours(scenario)
    assert (validation, len(test)) == (theirs(scenario.valid_stream), 180)
    assert "The extra stream is not for training, validation or test" in table.notices[0]


def test_our_own_stream_comes_back_with_the_same_split():
    stream = lf.load_stream(SMALL, labelled="all")
    again = lf.load_stream(stream.scenario, sensitive="sensitive", labelled="all", seed=5)
    for part in ("train", "validation", "test"):
        one, other = stream.all_rows(part), again.all_rows(part)
        assert all(getattr(one, name).equal(getattr(other, name)) for name in ("y", "task"))
        assert torch.allclose(one.x, other.x, atol=1e-4)


@pytest.mark.parametrize("task_labels", [False, True])
def test_a_complete_test_set_is_dealt_to_the_tasks_with_each_row_once(av, task_labels):
    scenario = av.ni_benchmark(*both(av), 3, task_labels=task_labels, seed=0)
    *_, test, table = ours(scenario)
    assert untasked(test) == untasked(theirs(scenario.test_stream))
    assert np.bincount([row[0] for row in test]) == pytest.approx([80] * 3, abs=3)
    assert "The test stream is one set for all tasks" in table.notices[-1]


def test_a_complete_test_set_follows_the_classes_and_any_task_labels(av):
    for scenario in (new_classes(av), new_classes(av, True, class_ids_from_zero_in_each_exp=True)):
        first, second, third = (one.dataset for one in scenario.test_stream)
        train = [one.dataset for one in scenario.train_stream]
        whole = av.benchmark_from_datasets(train=train, test=[first.concat(second).concat(third)])
        assert ours(whole)[2] == theirs(scenario.test_stream)


def test_lazy_and_online_streams_are_read(av):
    scenario = av.new_instances_benchmark(*both(av), 2, seed=0)
    online = av.split_online_stream(scenario.train_stream, 100, seed=0)
    lazy = av.CLScenario([online, scenario.test_stream])
    for _ in range(2):
        *_, test, table = ours(lazy)
        assert table.tasks == tuple("012345")
        assert untasked(test) == untasked(theirs(scenario.test_stream))


def online(av):
    scenario = new_classes(av)
    return av.CLScenario([av.split_online_stream(scenario.train_stream, 50), scenario.test_stream])


def used_up(av):
    scenario = new_classes(av)
    return av.CLScenario([scenario.train_stream, av.CLStream("test", iter(()))])


def endless(av):
    rows = dataset(av, 12, 0)
    return av.CLScenario(
        [av.CLStream("train", (av.DatasetExperience(dataset=rows) for _ in count()))]
    )


def reversed_test(av):
    train, test = ([one.dataset for one in own] for own in new_classes(av, True).streams.values())
    return av.benchmark_from_datasets(train=train, test=test[::-1])


def mixed(av):
    return av.benchmark_from_datasets(train=[dataset(av, 60, 0, targets_task_labels=[0, 1] * 30)])


def empty(av):
    train, _ = both(av)
    return av.benchmark_from_datasets(train=[train, train.subset([])])


def same_rows(av):
    return av.benchmark_from_datasets(train=both(av)[:1], test=both(av)[:1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (online, "test stream has 3 experiences and the train_online stream 12.*cut from"),
        (used_up, "test stream is lazy and gives no experience"),
        (endless, "train stream has over 2,000 experiences"),
        (reversed_test, "test stream has rows with task label 2"),
        (mixed, "experience 0 has several task labels"),
        (empty, "each of them needs rows"),
        (same_rows, "both the training and the test rows"),
    ],
)
def test_what_cannot_be_kept_is_refused(av, make, message):
    with pytest.raises(lf.DataError, match=message):
        lf.FromAvalanche(make(av), "sex").load()


class Nearest(lf.Strategy):
    """The class whose mean is nearest, among those of the row's own task."""

    needs = lf.Needs(task_at_prediction=True, later_labels="required")

    def build(self, schema):
        self.means = torch.zeros(3, 2)

    def learn(self, step, fit):
        rows = step.rows
        self.means[step.task] = torch.stack([rows.x[rows.y == y].mean() for y in (0, 1)])

    def forward(self, x, task):
        distance = (x.mean(1, keepdim=True) - self.means[task]).abs()
        return distance[:, 0] - distance[:, 1]


def test_a_strategy_that_is_told_the_task_learns_a_task_incremental_benchmark(av):
    scenario = new_classes(av, True, class_ids_from_zero_in_each_exp=True)
    result = lf.run(scenario, Nearest, labelled="all", scored="seen", **QUIET)
    assert result.metrics["balanced_accuracy"] > 0.9
    assert result.predictions.groupby("step").size().tolist() == [80, 160, 240]


def test_live_decisions_are_on_the_test_stream_and_many_classes_need_no_flag(av):
    scenario = new_classes(av)
    result = lf.run(scenario, "constant", label_delay=1, scored="live", **QUIET)
    assert result.record["classes"] == list("012345")
    rows, expected = result.predictions, theirs(scenario.test_stream)[80:]
    assert rows["row"].tolist() == list(range(600 + 80, 600 + 240))
    assert rows["label"].tolist() == [row[-2] for row in expected]
