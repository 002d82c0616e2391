"""Late labels, and decisions that are scored on the day they are made."""

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import demographic_parity_difference
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import lifelong_fair as lf
from lifelong_fair.config import merge_config
from lifelong_fair.deploy.audit.measuring import LABELLED, NEW, UNLABELLED, measure
from lifelong_fair.runner import recording
from lifelong_fair.runner.execution import execute, prepared
from support import Linear, crashing, months, slow

ROLES = {"label": "y", "sensitive": "sex", "task": "month", "favourable": "1", "probes": False}
LIVE = ROLES | {"label_delay": 1, "scored": "live"}


class Means(lf.Strategy):
    """The difference of the classes' means in the last labels. It notes every call."""

    def build(self, schema):
        self.direction, self.calls = torch.zeros(schema.n_features), []

    def learn(self, step, fit):
        rows = step.rows.labelled()
        self.calls.append((step.index, step.task, step.again, step.rows.y))
        if len(rows.y.unique()) > 1:
            self.direction = rows.x[rows.y == 1].mean(0) - rows.x[rows.y == 0].mean(0)

    def forward(self, x):
        return x @ self.direction


class Supervised(Means):
    needs = lf.Needs(later_labels="required")


class Frozen(Means):
    needs = lf.Needs(later_labels="unused")


class Bound(Means):
    needs = lf.Needs(offline=True)


def calls(result):
    return [(task, again, int(y.isfinite().sum())) for _, task, again, y in result.strategy.calls]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (Means, [(0, 0, 56), (1, 0, 0), (2, 0, 0), (1, 1, 56), (3, 0, 0), (2, 1, 56), (4, 0, 0)]),
        (Supervised, [(0, 0, 56), (1, 0, 56), (2, 0, 56)]),
        (Frozen, [(0, 0, 56), (1, 0, 0), (2, 0, 0), (3, 0, 0), (4, 0, 0)]),
    ],
)
def test_late_labels_come_first_and_a_call_that_was_not_asked_for_is_skipped(strategy, expected):
    result = lf.run(data=months(5), strategy=strategy, **LIVE | {"label_delay": 2})
    assert calls(result) == expected
    assert [call[0] for call in result.strategy.calls] == list(range(len(expected)))
    assert result.order == ["0", "1", "2", "3", "4"]


def test_a_share_of_the_labels_is_the_same_for_every_strategy_and_not_for_every_seed():
    def known(strategy, seed=0):
        result = lf.run(data=months(3), strategy=strategy, labels_of=0.25, seed=seed, **LIVE)
        assert result.record["steps"][2]["late_labels"] == {"1": 14}
        late = [y for _, task, _, y in result.strategy.calls if task == 1 and y.isfinite().any()]
        return late[0].isfinite().tolist()

    assert known(Means) == known(Supervised) != known(Means, seed=1)
    assert (sum(known(Means)), len(known(Means))) == (14, 56)


class Brief(Linear):
    epochs, learning_rate = 1, 0.5


def scores(frame, **options):
    return lf.run(data=frame, strategy=Brief, **LIVE | options).predictions


@settings(max_examples=5)
@given(st.integers(1, 3), st.integers(1, 2), st.sampled_from(["all", "approved", 0.5]), st.data())
def test_no_label_reaches_a_decision_before_it_is_due(task, delay, labels_of, data):
    frame, options = months(6), {"label_delay": delay, "labels_of": labels_of}
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    other = random.choice([0, 1, np.nan], len(frame), p=[0.45, 0.45, 0.1])
    changed = frame.assign(y=frame["y"].mask(frame["month"] == task, other))
    before, after = scores(frame, **options), scores(changed, **options)
    is_same = (before["score"] == after["score"]).groupby(before["task"].astype(int)).all()
    assert is_same.to_dict() == {month: month < task + delay for month in range(1, 6)}


@settings(max_examples=4)
@given(st.integers(0, 99), st.integers(1, 2))
def test_the_labels_of_refused_rows_change_nothing(seed, delay):
    class Noting(Brief):
        def learn(self, step, fit):
            if step.again:
                assert step.rows.has_label.tolist() == self.approved[step.task].tolist()
                refused.extend(step.rows.x[~step.rows.has_label, 0].tolist())
            super().learn(step, fit)
            self.approved = getattr(self, "approved", {}) | {step.task: self(step.rows.x) > 0}

    frame, refused = months(5, seed=seed), []
    options = LIVE | {"label_delay": delay, "labels_of": "approved", "seed": seed}
    before = lf.run(data=frame, strategy=Noting, **options)
    stream = lf.load_stream(data=frame, **ROLES, seed=seed)
    encoded = stream.encoding.inputs(frame[["x0", "x1", "x2"]], np.zeros(len(frame), int), {})
    is_refused = np.isin(encoded[:, 0].numpy(), np.float32(refused))
    assert is_refused.sum() == len(refused) > 20
    flipped = frame.assign(y=frame["y"].mask(is_refused, 1 - frame["y"]))
    after = lf.run(data=flipped, strategy=Noting, **options)
    assert after.predictions.equals(before.predictions)
    assert after.record["counts"] == before.record["counts"]


def test_the_figures_equal_a_recount_of_the_predictions(tmp_path):
    lf.run(data=months(5, 300, uneven=True), strategy=Linear, out=tmp_path, **LIVE)
    result, made = lf.load_result(tmp_path), pd.read_parquet(tmp_path / "predictions.parquet")
    found = {
        task: {
            "balanced_accuracy": balanced_accuracy_score(own["label"], own["prediction"]),
            "auc": roc_auc_score(own["label"], own["score"]),
            "dp_gap": demographic_parity_difference(
                own["label"], own["prediction"], sensitive_features=own["group"]
            ),
        }
        for task, own in made.groupby("task")
    }
    assert list(found) == ["1", "2", "3", "4"]
    assert made["row"].is_monotonic_increasing
    for name, by_task in pd.DataFrame(found).T.items():
        mean = np.average(by_task, weights=made.groupby("task").size())
        assert result.metrics[name] == pytest.approx(mean)
        assert result.per_task[name][1:].tolist() == pytest.approx(by_task.tolist())
        steps = [step["metrics"][name] for step in result.record["steps"][1:]]
        assert steps == pytest.approx(by_task.tolist())
    assert lf.pool([result])["fair_accuracy"].value == result.metrics["fair_accuracy"]


class Refit(lf.Strategy):
    """A logistic regression on the last labels."""

    def learn(self, step, fit):
        if step.labelled:
            model = LogisticRegression(class_weight="balanced").fit(step.rows.x, step.rows.y)
            self.weights, self.bias = (
                torch.tensor(model.coef_[0]).float(),
                model.intercept_[0].item(),
            )

    def forward(self, x):
        return x @ self.weights + self.bias


def test_a_loop_by_hand_in_scikit_learn_gives_the_same_accuracy():
    frame, features, found = months(7, 500), ["x0", "x1", "x2"], []
    result = lf.run(data=frame, strategy=Refit, **LIVE)
    is_test = frame.index.isin(result.predictions["row"])
    for month in range(1, 7):
        past = frame[(frame["month"] == month - 1) & ~is_test]
        today = frame[(frame["month"] == month) & is_test]
        model = LogisticRegression(class_weight="balanced").fit(past[features], past["y"])
        found.append(balanced_accuracy_score(today["y"], model.predict(today[features])))
    assert result.metrics["balanced_accuracy"] == pytest.approx(np.mean(found), abs=0.01)


def test_a_stream_starts_with_its_earliest_task_and_not_its_largest():
    frame = months(4, uneven=True)
    assert lf.run(data=frame, strategy=Means, **LIVE).order == ["0", "1", "2", "3"]
    assert lf.run(data=frame, strategy=Means, **ROLES).order == ["3", "0", "1", "2"]
    named = frame.assign(month=np.array(["Jan", "Feb", "Mar", "Apr"])[frame["month"]])
    with pytest.raises(lf.DataError, match="give --task-order"):
        lf.run(data=named, strategy=Means, **LIVE)


@pytest.mark.parametrize(
    ("names", "is_in_time"),
    [
        ("Nov 2020,Dec 2020,Jan 2021", False),
        ("2020-Nov,2020-Dec,2021-Jan", False),
        ("11/2020,12/2020,01/2021", False),
        ("28/11/20,28/12/20,28/01/21", False),
        ("Q4 2020,Q1 2021,Q2 2021", False),
        ("Spring 2020,Fall 2020,Spring 2021", False),
        ("2020-11-30,2020-12-15,2021-01-01", True),
        ("2020 Q4,2021 Q1,2021 Q2", True),
        ("May 2019,May 2020,May 2021", True),
        ("week 9,week 10,week 11", True),
        ("0 and 1,2 and 3,4 and 5", True),
    ],
)
def test_names_that_sort_out_of_time_are_refused(tmp_path, names, is_in_time):
    names, frame = names.split(","), months(3)
    frame = frame.assign(month=np.array(names)[frame["month"]])
    if is_in_time:
        assert list(lf.load_stream(data=frame, **LIVE).tasks) == names
        return
    with pytest.raises(lf.DataError, match="not in time order"):
        lf.load_stream(data=frame, **LIVE)
    if names[0] == "Nov 2020":
        assert list(lf.load_stream(data=frame, task_order=names, **LIVE).tasks) == names
        for name, rows in frame.groupby("month"):
            rows.drop(columns="month").to_csv(tmp_path / f"{name}.csv", index=False)
        with pytest.raises(lf.DataError, match="The files arrive by name"):
            lf.load_stream(data=tmp_path, **LIVE | {"task": None})


def test_a_stream_with_no_test_row_after_its_first_task_is_refused():
    frame = months(3)
    with pytest.raises(lf.DataError, match="tasks after the first are too small"):
        lf.load_stream(data=frame.iloc[[*range(101), 200]], **LIVE)


def test_a_final_model_is_warned_of_only_the_labels_that_would_come_too_late():
    def notices(frame):
        options = ROLES | {"label_delay": 1, "all_rows": True}
        return lf.run(data=frame, strategy=Means, **options).record["notices"]

    frame = months(3)
    assert "the labels of 2 are not used" in notices(frame)[0]
    assert not notices(frame.assign(y=frame["y"].mask(frame["month"] == 2)))


def test_a_reversal_costs_as_many_steps_as_the_delay():
    frame = months(7, 200)
    for delay in (1, 3):
        result = lf.run(data=frame, strategy=Means, **LIVE | {"label_delay": delay})
        wrong = result.per_task.query("balanced_accuracy < 0.5").index.astype(int)
        assert wrong.tolist() == list(range(3, 3 + delay))
        assert result.per_task["forgetting_balanced_accuracy"]["1"] > 0.5
    at_the_end = lf.run(data=frame, strategy=Means, **LIVE | {"scored": "end"})
    assert at_the_end.per_task.query("balanced_accuracy < 0.5").index.tolist() == ["0", "1", "2"]


def test_evaluation_is_linear_in_the_number_of_tasks(monkeypatch, tmp_path):
    def evaluated(tasks):
        sizes, forward = [], Means.forward
        with monkeypatch.context() as patch:
            patch.setattr(
                Means, "forward", lambda self, x: sizes.append(len(x)) or forward(self, x)
            )
            lf.run(data=months(tasks, 1000), strategy=Means, out=tmp_path / str(tasks), **LIVE)
        return sum(sizes)

    assert evaluated(24) < 4.5 * evaluated(6)


def test_validation_rows_are_scored_as_test_rows_are_with_all_their_labels():
    counts = lf.run(data=months(4), strategy=Means, labels_of=0.1, **LIVE).record["counts"]
    assert np.sum(counts["validation"], axis=(1, 3)).sum(1).tolist() == [0, 14, 14, 14]
    assert not np.array(counts["validation"])[:, :, -1].any()
    # With no late labels, only the first task's can choose a setting.
    counts = lf.run(data=months(4), strategy=Means, scored="live", **ROLES).record["counts"]
    assert np.array(counts["validation"])[:, :, :-1].sum((1, 2, 3)).tolist() == [14, 0, 0, 0]


def test_an_upper_bound_has_every_label_and_is_scored_on_the_same_tasks():
    bound = lf.run(data=months(4), strategy=Bound, labels_of="approved", **LIVE)
    other = lf.run(data=months(4), strategy=Means, **LIVE)
    assert calls(bound) == [(0, False, 4 * 56)]
    assert bound.record["test_rows"] == other.record["test_rows"]
    assert bound.predictions["row"].equals(other.predictions["row"])
    again = lf.run(data=months(4), strategy=Bound, config=bound.config)
    assert again.record["run_id"] == bound.record["run_id"]


class Heads(Linear):
    """A layer for each task that it has been given."""

    needs = lf.Needs(later_labels="required")

    def add_task(self, task):
        self.add_module(f"head_{task}", torch.nn.Linear(1, 1))


@pytest.mark.parametrize(("cls", "index"), [(Linear, 3), (Heads, 2), slow(Linear, 4)])
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, cls, index):
    options = {"data": months(6), "strategy": cls, "labels_of": "approved"}
    options |= LIVE | {"label_delay": 2}
    whole = lf.run(**options)
    with crashing(cls, index):
        lf.run(**options, out=tmp_path)
    resumed = lf.run(**options, out=tmp_path)
    assert resumed.predictions.equals(whole.predictions)
    for key in ("metrics", "counts", "matrices"):
        assert resumed.record[key] == whole.record[key]
    assert resumed.strategy.state_dict().keys() == whole.strategy.state_dict().keys()


def test_a_run_that_began_without_keeping_its_model_can_be_finished_with_one(tmp_path, monkeypatch):
    options = {"data": months(4), "strategy": Brief, **LIVE}
    monkeypatch.setattr(recording, "UNSAVED_SECONDS", 0)
    with crashing(Brief, 3), prepared(merge_config(options)) as (run, devices):
        execute(run, devices, tmp_path, keeps_model=False)
    resumed = lf.run(**options, out=tmp_path)
    assert (resumed.metrics, resumed.predictions) == (lf.run(**options).metrics, None)


@pytest.mark.parametrize("cls", [Means, Supervised])
def test_a_strategy_that_approves_nobody_still_finishes(monkeypatch, cls):
    monkeypatch.setattr(Means, "forward", lambda self, x: -torch.ones(len(x)))
    result = lf.run(data=months(4), strategy=cls, labels_of="approved", **LIVE)
    assert [labels for *_, labels in calls(result)][1:] == [0] * (5 if cls is Means else 0)
    assert result.metrics["fair_accuracy"] == 0.5


def test_its_model_goes_on_to_learn_the_labels_that_were_still_due(tmp_path):
    frame = months(5)
    lf.run(data=frame[frame["month"] < 4], strategy=Linear, out=tmp_path / "run", **LIVE)
    model = lf.load(tmp_path / "run")
    with pytest.raises(lf.ConfigError, match="already learned: 2"):
        model.learn(frame[frame["month"] == 2], out=tmp_path / "again")
    later = model.learn(frame[frame["month"] > 2], out=tmp_path / "later")
    assert (later.config["scored"], later.record["learned_again"]) == ("end", ["3"])
    assert later.matrix("balanced_accuracy").shape == (6, 5)
    exported = lf.load(model.export(tmp_path / "export").parent)
    assert exported.predict(frame).equals(model.predict(frame))
    for one in (model, exported):
        standing = measure(one, frame, None, {}).standing
        assert standing == [*[LABELLED] * 3, UNLABELLED, NEW]


def test_avalanche_is_given_the_late_labels_beside_each_experience():
    stream = lf.load_stream(data=months(4), label_delay=1, **ROLES).scenario.train_stream
    assert [one.late and one.late.task_name for one in stream] == [None, None, "1", "2"]
    assert set(stream[2].dataset.targets) == {-1}
    assert set(stream[2].late.dataset.targets) == {0, 1}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--label-delay 3", "The longest delay is 2"),
        ("--label-delay 0", "greater than 0"),
        ("--scored live --labelled all", "here all of them do"),
        ("--label-delay 1 --labelled all", "Drop one"),
        ("--labels-of 0.5", "Add --label-delay"),
        ("--label-delay 1 --labels-of 2", "'all' or 'approved'"),
        ("--label-delay 1 --labels-of approved", "Name it with --favourable"),
        ("--label-delay 1 --labels-of approved --target numeric", "numeric label has none"),
        ("--label-delay 1 --lookahead 2", "Leave out --lookahead"),
        ("--scored live --all-rows", "no rows to score"),
        ("--scored seen --target numeric", "for a label with classes"),
        ("--memory lots", "--memory"),
    ],
)
def test_a_bad_combination_is_refused(refusal, tmp_path, flags, cause):
    months(4).to_csv(path := tmp_path / "months.csv", index=False)
    data = ["--data", path, "--label", "y", "--sensitive", "sex", "--task", "month"]
    assert cause in refusal("run", *data, "--strategy", "constant", *flags.split())
