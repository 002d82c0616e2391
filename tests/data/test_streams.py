import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.split import split_tasks
from support import ROLES, SMALL, applicants


@given(st.integers(0, 2**32 - 1), st.integers(60, 400))
def test_the_split_is_a_partition_stratified_by_group(seed, rows):
    table = lf.tabulate(applicants(rows), **ROLES)
    splits = split_tasks(table, seed)
    assert sorted(np.concatenate([part for split in splits for part in split])) == list(range(rows))
    for task, split in enumerate(splits):
        sizes = np.bincount(table.group.codes[table.task.codes == task], minlength=2)
        for part, share in zip(split, (0.56, 0.14, 0.30), strict=True):
            assert (table.task.codes[part] == task).all()
            assert np.bincount(table.group.codes[part], minlength=2) == pytest.approx(
                share * sizes, abs=1.001
            )


def test_the_split_ignores_group_names_and_other_tasks(frame):
    def test_rows(data):
        rows = lf.run(data=data, **ROLES, strategy="constant").predictions.query("task == 'Köln'")
        return data.index[rows["row"]].tolist()

    renamed = frame.assign(sex=frame["sex"].map({"Female": "z", "Male": "a"}))
    assert test_rows(frame) == test_rows(renamed) == test_rows(frame[frame["city"] != "São Paulo"])


def test_only_the_first_tasks_training_rows_are_scaled_on(frame):
    stream = lf.load_stream(data=frame, **ROLES)
    height = stream.train_rows(0).x[:, stream.schema.features.index("height")]
    assert (height.mean(), height.std(correction=0)) == pytest.approx((0, 1), abs=1e-5)
    frame.loc[[*stream.test_origin["row"], *frame.index[frame["city"] == "Köln"]], "height"] += 50
    assert lf.load_stream(data=frame, **ROLES).encoding.columns == stream.encoding.columns


def test_constant_extreme_and_missing_values_stay_small():
    features = pd.DataFrame({"flat": [0.1, 0.1, 0.1, 1e9], "wild": [-1, np.nan, 1, 1e12]})
    encoding = Encoding.fit(features, np.arange(3), [])
    x = encoding.transform(features, np.zeros(4, int))
    assert encoding.outputs == ("flat", "wild", "wild is missing")
    assert x[1].tolist() == [0, 0, 1]
    assert x[3, 0] <= 1
    assert 5 < x[3, 1] < 40


def test_hidden_labels_are_absent_from_the_avalanche_streams():
    scenario = lf.load_stream(SMALL).scenario
    for stream, later in (
        (scenario.train_stream, {-1}),
        (scenario.validation_stream, {-1}),
        (scenario.test_stream, {0, 1}),
    ):
        assert set(stream[0].dataset.targets) == {0, 1}
        assert {int(y) for _, y, _ in stream[1].dataset} == set(stream[1].dataset.targets) == later
    experience = scenario.train_stream[2]
    assert torch.equal(experience.dataset[5][0], experience.rows.x[5])
    assert list(experience.dataset.sensitive) == experience.rows.group.tolist()


@pytest.mark.filterwarnings("ignore")
def test_avalanches_own_strategy_learns_from_the_stream():
    scenario = lf.load_stream(SMALL, labelled="all").scenario
    from avalanche.training import Naive
    from avalanche.training.plugins import EvaluationPlugin

    torch.manual_seed(0)
    model = torch.nn.Linear(6, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    naive = Naive(
        model=model, optimizer=optimizer, train_mb_size=16, evaluator=EvaluationPlugin(loggers=[])
    )
    naive.train(scenario.train_stream)
    rows = scenario.test_stream[3].rows
    assert (model(rows.x).argmax(1) == rows.y).float().mean() > 0.75


def test_an_avalanche_benchmark_runs_with_a_group_attribute():
    scenario = lf.load_stream(SMALL | {"rows": 1000}, labelled="all").scenario
    result = lf.run(scenario, "source_only", sensitive="sensitive", probes=False)
    assert result.order == ["0", "1", "2", "3"]
    assert result.metrics["auc"] > 0.85
    assert result.metrics["dp_gap"] > 0.2
    with pytest.raises(lf.DataError, match="Did you mean 'sensitive'"):
        lf.run(scenario, "constant", sensitive="sensitve")


def test_a_benchmark_needs_only_load():
    class Hiring(lf.Benchmark):
        def load(self):
            return lf.tabulate(applicants(), **ROLES)

    assert lf.load_stream(Hiring).tasks == lf.load_stream(Hiring()).tasks
    assert lf.load_stream(Hiring).tasks[0] == "Zürich"
    with pytest.raises(TypeError, match="rows"):
        Hiring(rows=3)
