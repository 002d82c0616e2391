"""Class-incremental streams, scored at each step on the tasks so far."""

import numpy as np
import pandas as pd
import pytest
import torch
from avalanche.evaluation.metrics import accuracy_metrics, forgetting_metrics
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin
from fairlearn.metrics import MetricFrame
from sklearn.metrics import balanced_accuracy_score, recall_score
from torch import nn

import lifelong_fair as lf
from support import new_classes

ROLES = {"label": "y", "sensitive": "group", "task": "task", "target": "classes", "labelled": "all"}
SEEN = ROLES | {"scored": "seen", "criterion": "equal_opportunity", "probes": False}


class Softmax(lf.Strategy):
    needs = lf.Needs(targets=("classes",))
    learning_rate, epochs = 0.05, 8

    def build(self, schema):
        self.layer, self.given = nn.Linear(schema.n_features, schema.n_scores), []

    def learn(self, step, fit):
        self.given.append((step.index, step.tasks))
        super().learn(step, fit)

    def forward(self, x):
        return self.layer(x)

    def loss(self, batch):
        return nn.functional.cross_entropy(self(batch.x), batch.y.long())


class Joint(Softmax):
    needs = lf.Needs(targets=("classes",), offline=True)


class TaskConstant(lf.Strategy):
    needs = lf.Needs(task_at_prediction=True, targets=("classes",))

    def build(self, schema):
        self.classes, self.answer = schema.n_scores, torch.zeros(9, dtype=torch.long)

    def learn(self, step, fit):
        self.answer[step.task] = int(step.rows.y[0])

    def forward(self, x, task):
        return nn.functional.one_hot(self.answer[task], self.classes).float()


def recall_gap(rows, label):
    own = rows[rows["label"] == label]
    truth, given = own["label"] == label, own["prediction"] == label
    by = {"y_true": truth, "y_pred": given, "sensitive_features": own["group"]}
    return MetricFrame(metrics=recall_score, **by).difference()


def squared_recall_gap(rows, label):
    own = rows[rows["label"] == label]
    hits = (own["prediction"] == label).astype(float).groupby(own["group"])
    return np.ptp(hits.mean()) ** 2 - (hits.var() / hits.size()).sum()


@pytest.mark.parametrize("order", ["given", "shuffled"])
def test_the_figures_equal_a_recount_of_the_predictions(tmp_path, order):
    options = {"strategy": Softmax, "out": tmp_path, "order": order, "seed": 0}
    lf.run(data=new_classes(), **options, **SEEN)
    result, made = lf.load_result(tmp_path), pd.read_parquet(tmp_path / "predictions.parquet")
    assert (result.order == ["0", "1", "2"]) == (order == "given")
    steps = [rows for _, rows in made.groupby("step")]
    assert [set(rows["task"]) for rows in steps] == [set(result.order[:n]) for n in (1, 2, 3)]
    accuracies = [balanced_accuracy_score(rows["label"], rows["prediction"]) for rows in steps]
    gaps = [np.mean([recall_gap(rows, c) for c in rows["label"].unique()]) for rows in steps]
    squares = [
        np.mean([squared_recall_gap(rows, c) for rows in steps if (rows["label"] == c).any()])
        for c in range(6)
    ]
    expected = {
        "balanced_accuracy": np.mean(accuracies),
        "accuracy": np.mean([(rows["label"] == rows["prediction"]).mean() for rows in steps]),
        "tpr_gap": np.mean(gaps),
        "tpr_gap_corrected": np.sqrt(np.maximum(squares, 0)).mean(),
        "chance": np.mean([1 / 2, 1 / 4, 1 / 6]),
    }
    assert expected["tpr_gap_corrected"] > 0.01
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    pooled = lf.pool([result])
    assert {name: pooled[name].value for name in expected} == pytest.approx(expected)
    assert result.per_task["balanced_accuracy"].tolist() == pytest.approx(accuracies)
    assert [step["metrics"]["tpr_gap"] for step in result.record["steps"]] == pytest.approx(gaps)


def test_accuracy_and_forgetting_are_avalanche_s_own(monkeypatch):
    frame, weights, learn = new_classes(), [], Softmax.learn

    def noting(self, step, fit):
        learn(self, step, fit)
        weights.append({name: value.clone() for name, value in self.layer.state_dict().items()})

    monkeypatch.setattr(Softmax, "learn", noting)
    result = lf.run(data=frame, strategy=Softmax, **SEEN)
    scenario, model = lf.load_stream(data=frame, **SEEN).scenario, nn.Linear(4, 6)
    metrics = accuracy_metrics(stream=True), forgetting_metrics(stream=True)
    theirs = Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0),
        train_mb_size=999,
        evaluator=EvaluationPlugin(*metrics, loggers=[]),
    )
    accuracies = []
    for step, experience in enumerate(scenario.train_stream):
        theirs.train(experience)
        model.load_state_dict(weights[step])
        found = theirs.eval(scenario.test_stream[: step + 1])
        accuracies.append(found[f"Top1_Acc_Stream/eval_phase/test_stream/Task{step:03}"])
    forgetting = found["StreamForgetting/eval_phase/test_stream"]
    assert result.per_task["accuracy"].tolist() == pytest.approx(accuracies)
    assert result.metrics["forgetting_accuracy"] == pytest.approx(forgetting)
    assert forgetting > 0.1


@pytest.mark.parametrize("scored", ["end", "seen"])
def test_chance_is_the_best_constant_of_each_task_where_the_task_is_told(scored):
    result = lf.run(data=new_classes(), strategy=TaskConstant, **SEEN | {"scored": scored})
    for figures in (result.metrics, result.record["steps"][-1]["metrics"]):
        assert figures["chance"] == figures["balanced_accuracy"] == pytest.approx(0.5)


def test_an_upper_bound_is_fitted_afresh_at_each_step_on_the_tasks_so_far():
    result = lf.run(data=new_classes(), strategy=Joint, memory=1, **SEEN)
    at_once = lf.run(data=new_classes(), strategy=Joint, **SEEN | {"scored": "end"}, first_task="0")
    assert result.strategy.given == [(0, (0, 1, 2))]
    assert result.order == ["0", "1", "2"]
    last = result.predictions.query("step == 2").drop(columns="step").reset_index(drop=True)
    assert last.equals(at_once.predictions)


@pytest.mark.parametrize("cls", [Softmax, Joint])
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, cls):
    options = {"data": new_classes(), "strategy": cls, **SEEN}
    whole, learn = lf.run(**options), Softmax.learn

    def failing(self, step, fit):
        assert 2 not in step.tasks
        learn(self, step, fit)

    with monkeypatch.context() as patch, pytest.raises(AssertionError):  # noqa: PT012
        patch.setattr(Softmax, "learn", failing)
        lf.run(**options, out=tmp_path)
    resumed = lf.run(**options, out=tmp_path)
    assert resumed.predictions.equals(whole.predictions)
    assert resumed.metrics == whole.metrics
