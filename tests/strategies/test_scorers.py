"""A correction over another strategy, a module, or a scikit-learn classifier."""

import json
import sys

import numpy as np
import pytest
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import lifelong_fair as lf
from lifelong_fair.strategies.corrections import BlindShift, ParityShift
from lifelong_fair.strategies.faruli import FaRULi
from lifelong_fair.strategies.scikit_learn.stored import from_bytes, to_bytes
from lifelong_fair.strategies.scikit_learn.strategy import ScikitLearn
from lifelong_fair.strategies.self_training import SelfTraining
from support import (
    GRADE_ROLES,
    QUICK_FARULI,
    ROLES,
    SMALL,
    Linear,
    applicants,
    graded,
    quick,
    slow,
)

STREAM = {"name": "synthetic", "rows": 3000, "tasks": 2, "shift": 1}
TREES = HistGradientBoostingClassifier(max_iter=15, max_depth=3, learning_rate=0.3)
PAIR = [("line", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=2))]


def linear(n_features):
    return nn.Sequential(nn.Linear(n_features, 1), nn.Flatten(0))


def run(scorer, name="parity_shift", **options):
    strategy = quick(name) | {"scorer": scorer}
    return lf.run(data=applicants(), strategy=strategy, probes=False, **ROLES, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "scorer"),
    [
        (BlindShift, TREES),
        slow(BlindShift, Linear),
        (ParityShift, {"name": "fair_projection", "fairness_weight": 0}),
        slow(ParityShift, make_pipeline(StandardScaler(), LinearSVC())),
        (ParityShift, linear),
    ],
)
def test_the_gap_of_any_scorer_is_closed(cls, scorer):
    unfair, fair = (
        lf.run(STREAM, cls(scorer=scorer, fairness_weight=w), probes=False).metrics for w in (0, 1)
    )
    assert fair["dp_gap_corrected"] < 0.08 < 0.2 < unfair["dp_gap_corrected"]
    assert unfair["balanced_accuracy"] > 0.85
    assert fair["balanced_accuracy"] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    "scorer",
    [
        TREES,
        make_pipeline(StandardScaler(), RandomForestClassifier(3, class_weight={0: 1, 1: 2})),
        make_pipeline(MinMaxScaler((-1, 1)), SelectKBest(k=2), MLPClassifier(4, max_iter=5)),
        slow(GridSearchCV(CalibratedClassifierCV(LinearSVC(), cv=2), {"estimator__C": [1]}, cv=2)),
        slow(VotingClassifier(PAIR, voting="soft")),
        slow(StackingClassifier(PAIR, cv=2)),
        SelfTraining(first_batches=8, batches=4),
    ],
)
def test_a_model_is_rebuilt_from_its_folder_with_no_trust(scorer, tmp_path):
    stored = run(scorer, out=tmp_path / "run").predictions
    model = lf.load(tmp_path / "run")
    scores = model.predict(applicants())["score"].iloc[stored["row"]]
    assert scores.tolist() == pytest.approx(stored["score"].tolist(), abs=1e-5)
    later = {"task_name": "Oslo", "labelled": "all", "out": tmp_path / "later"}
    assert model.learn(applicants(120, seed=1), **later).order[-1] == "Oslo"


def test_a_scorer_is_one_run_however_it_is_named_and_another_with_other_options(monkeypatch):
    def identity(scorer):
        return run(scorer).record["run_id"]

    named = identity({"name": "LogisticRegression", "C": 0.1})
    assert identity(LogisticRegression(C=0.1)) == named != identity(LogisticRegression(C=0.2))
    before = identity("fair_projection")
    cls = "lifelong_fair.strategies.fair_projection.FairProjection"
    monkeypatch.setattr(f"{cls}.version", 9)
    assert identity("fair_projection") != before


def test_the_command_takes_boosted_trees_for_many_classes(cli, tmp_path):
    graded(600).to_csv(tmp_path / "grades.csv", index=False)
    roles = [word for key, value in GRADE_ROLES.items() for word in (f"--{key}", value)]
    scorer = '{"name": "HistGradientBoostingClassifier", "max_iter": 5}'
    words = ["--strategy", "blind_shift", "--strategy.scorer", scorer, "--out", tmp_path / "run"]
    assert cli("run", "--data", tmp_path / "grades.csv", *roles, *words)[0] == 0
    result = lf.load_result(tmp_path / "run")
    assert result.config["strategy"]["scorer"] == json.loads(scorer)
    assert result.metrics["balanced_accuracy"] > 0.6


@pytest.mark.parametrize(
    "planted",
    [
        "planted:make",
        {"name": "source_only", "encoder": "planted:make"},
        {"name": "Pipeline", "steps": [["last", {"name": "planted:make"}]]},
        {"name": "blind_shift", "scorer": "planted:make"},
        {"name": f"{ScikitLearn.__module__}:ScikitLearn", "estimator": {"name": "planted:make"}},
    ],
)
def test_code_that_a_folder_names_in_its_scorer_is_not_imported(planted, tmp_path, monkeypatch):
    run("LogisticRegression", out=tmp_path)
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    saved = torch.load(tmp_path / "checkpoint.pt")
    content = json.loads(saved["run"])
    config = content["header"]["config"]
    config["strategy"] = (
        planted if "estimator" in planted else config["strategy"] | {"scorer": planted}
    )
    torch.save(saved | {"run": json.dumps(content)}, tmp_path / "checkpoint.pt")
    with pytest.raises(lf.RecordError, match="--trust-code"):
        lf.load(tmp_path)
    assert "planted" not in sys.modules


@pytest.mark.parametrize("field", ["left", "feature_idx", "children_right", "feature"])
def test_a_tree_that_points_outside_itself_is_refused(field):
    x = np.random.default_rng(0).normal(size=(200, 2))
    if field in ("left", "feature_idx"):
        model = HistGradientBoostingClassifier(max_iter=2).fit(x, x[:, 0] > 0)
        model._predictors[1][0].nodes[field][0] = 999
    else:
        model = DecisionTreeClassifier().fit(x, x[:, 0] > 0)
        getattr(model.tree_, field)[0] = 999
    with pytest.raises(lf.RecordError, match="points outside"):
        from_bytes(to_bytes(model, ()).tobytes(), 2, ())


def test_a_scorer_that_reorders_does_so_and_an_earlier_tasks_rule_stays_as_it_was():
    result = lf.run(SMALL, quick("parity_shift") | {"scorer": QUICK_FARULI}, probes=False)
    assert result.record["needs"]["reorders"]
    assert len(result.record["steps"][1]["divergences"]) == 3
    assert len(result.strategy.scorers) == 4
    assert result.matrix("auc")["t0"].nunique() == 1
    assert result.record["kept_rows"] == result.strategy.inner.kept_rows() > 0


def test_a_frozen_module_is_corrected_as_it_is():
    module = nn.Linear(6, 1).requires_grad_(False)
    module.weight[:] = torch.tensor([0, 0, 0, 0, 0, 1.0])
    result = lf.run(SMALL, ParityShift(0, scorer=module), probes=False)
    own = lf.load_stream(SMALL).scenario.test_stream[0].rows
    scores = result.strategy(own.x, own.task)
    assert scores.argsort().equal(own.x[:, 5].argsort())


def test_a_scorers_needs_are_the_corrections_too():
    with pytest.raises(lf.NeedsError, match="--labelled all"):
        run("finetune")
    assert not ParityShift(scorer=TREES).needs.pixels
    assert "scorers" not in ParityShift(scorer=FaRULi).needs.weights


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scorer": "LogisticRegresion"}, "LogisticRegression"),
        ({"scorer": {"name": "LogisticRegression", "depth": 2}}, "cannot be made.*depth"),
        ({"scorer": {"name": "LogisticRegression", "C": -1}}, "could not be fitted.*'C'"),
        ({"scorer": {"C": 1}}, "needs its name"),
        ({"scorer": LinearRegression()}, "must be a classifier"),
        ({"scorer": LogisticRegression().fit([[0], [1]], [0, 1])}, "has been fitted"),
        ({"scorer": VotingClassifier(PAIR)}, "without predict_proba.*voting='soft'"),
        ({"scorer": "low_rate"}, "predict from x alone"),
        ({"scorer": 3}, "must be a strategy"),
        ({"scorer": lf.mlp}, "gives 64 numbers for a row"),
        ({"scorer": "source_only", "encoder": linear}, "a scorer or an encoder"),
        ({"name": "group_threshold", "scorer": "source_only"}, "no network for batches"),
        ({"scorer": "KNeighborsClassifier"}, "KDTree.*skops does not vouch"),
        ({"name": "parity_bridge", "scorer": "source_only"}, "must be a module"),
    ],
)
def test_what_cannot_be_a_scorer_is_refused_by_its_cause(options, message):
    with pytest.raises(lf.LifelongFairError, match=message):
        lf.run(SMALL, quick("parity_shift") | options)


def test_a_strategy_that_was_trained_is_no_scorer():
    with pytest.raises(lf.ConfigError, match="trained already"):
        ParityShift(scorer=lf.run(SMALL, Linear, probes=False).strategy)
