"""Tasks of which only some rows have a label."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import lifelong_fair as lf
from lifelong_fair.store.identity import identified
from support import GRADE_ROLES, Linear, graded, quick, slow_but, stripes

FEATURES = ["skill", "hours", "rent"]
SHORT = {"batches": 80}
STRATEGIES = {
    "blind_shift": {"name": "blind_shift", "cell_batches": 30, **SHORT},
    "parity_shift": {"name": "parity_shift", **SHORT},
    "gap_replay": "gap_replay",
    "fair_projection": "fair_projection",
    "a plug-in": Linear,
}
OVER_A_LINE = {"name": "parity_shift", "scorer": "LogisticRegression", **SHORT}
KNOWN = {
    "few": lambda approved, y: np.arange(len(y)) < 30,
    "of the approved": lambda approved, y: approved,
    "of the approved, all alike": lambda approved, y: approved & y,
    "defaults first": lambda approved, y: ~y | (np.arange(len(y)) % 10 == 0),
}


def month(seed, rows=2000, rent=0.0):
    """`rent` is how much that column matters."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=FEATURES)
    male = random.integers(2, size=rows)
    frame = frame.assign(sex=male, skill=frame["skill"] + 0.4 * male, hours=frame["hours"] + male)
    merit = 1.6 * frame["skill"] - rent * frame["rent"] + random.logistic(size=rows)
    return frame.assign(repaid=(merit > 0.3).astype(float))


def teach(model, rows, task, known=True):
    y = rows["repaid"].where(np.broadcast_to(known, len(rows)))
    return model.partial_fit(rows[FEATURES], y, sensitive_features=rows["sex"], task=task)


def started(strategy, **options):
    return teach(lf.FairClassifier(strategy, random_state=0, **options), month(0), "jan")


def approvals(model, rows, task):
    return model.predict(rows[FEATURES], task=task) == 1


def outcome(model, task, rent=0.0):
    """The share of new rows that is approved, and the balanced accuracy."""
    rows = month(99, 6000, rent)
    approved = approvals(model, rows, task)
    return approved.mean(), balanced_accuracy_score(rows["repaid"], approved)


def with_late_labels(model, rows, task, which):
    before = outcome(teach(model, rows, task, False), task)
    teach(model, rows, task, KNOWN[which](approvals(model, rows, task), rows["repaid"] == 1))
    return before


@pytest.mark.slow
@pytest.mark.parametrize("name", slow_but(STRATEGIES, "parity_shift", "a plug-in"))
def test_month_after_month_they_cost_neither_share_nor_accuracy(name):
    model, first = started(STRATEGIES[name]), None
    for seed, which in enumerate(KNOWN, 1):
        before = with_late_labels(model, month(seed), which, which)
        first, (share, accuracy) = first or before, outcome(model, which)
        assert share == pytest.approx(first[0], abs=0.05), which
        assert accuracy > first[1] - 0.025, which


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "which", "gain"),
    [
        *((name, "of the approved", 0.03) for name in STRATEGIES),
        ("parity_shift", "few", 0.02),
    ],
)
def test_they_teach_a_column_that_has_begun_to_matter(name, which, gain):
    model, rows = started(STRATEGIES[name]), month(1, rent=2.5)
    before = outcome(teach(model, rows, "feb", False), "feb", 2.5)
    teach(model, rows, "feb", KNOWN[which](approvals(model, rows, "feb"), rows["repaid"] == 1))
    share, accuracy = outcome(model, "feb", 2.5)
    assert share == pytest.approx(before[0], abs=0.05)
    assert accuracy > before[1] + gain


@pytest.mark.parametrize("name", ["finetune", "replay"])
def test_a_new_task_of_a_run_may_have_labels_of_its_best_rows_alone(name):
    new = month(1)
    tasks = {"jan": month(0), "feb": new.assign(repaid=new["repaid"].where(new["skill"] > 0.2))}
    roles = {"label": "repaid", "sensitive": "sex", "labelled": "all", "probes": False}
    result = lf.run(data=tasks, strategy=name, **roles)
    assert result.predictions["prediction"].mean() == pytest.approx(0.5, abs=0.05)


def test_a_saved_model_takes_late_labels_that_all_have_one_value(tmp_path):
    rows = month(1)
    tasks = {"jan": month(0), "feb": rows.assign(repaid=np.nan)}
    roles = {"label": "repaid", "sensitive": "sex", "all_rows": True}
    lf.run(data=tasks, strategy="fair_projection", **roles, out=tmp_path / "early")
    model = lf.load(tmp_path / "early")
    approved = model.predict(rows)["prediction"] == 1
    late = rows.assign(repaid=rows["repaid"].where(approved & (rows["repaid"] == 1)))
    after = lf.load(model.learn({"feb": late}, out=tmp_path / "late").folder).predict(rows)
    assert after["prediction"].mean() == pytest.approx(approved.mean(), abs=0.05)


@pytest.mark.parametrize("strategy", [OVER_A_LINE, "fair_projection"])
def test_a_first_task_may_have_labels_of_the_approved_alone(strategy):
    rows, model = month(0, 4000), lf.FairClassifier(strategy, random_state=0)
    teach(model, rows, "jan", rows["skill"] > 0.2)
    assert outcome(model, "jan")[0] == pytest.approx(0.5, abs=0.05)


def test_labels_that_are_all_alike_do_not_bend_the_probabilities():
    model, rows = started(OVER_A_LINE, probability=True), month(1)
    with_late_labels(model, rows, "feb", "of the approved, all alike")
    found = model.predict_proba(rows[FEATURES], task="feb")[:, 1].mean()
    assert found == pytest.approx(rows["repaid"].mean(), abs=0.05)


class Alone(Linear):
    def learn(self, step, fit):
        super().learn(step, fit)
        self.last, self.estimated = step.rows, step.estimated


class Keeping(Alone):
    def learn(self, step, fit):
        super().learn(step.completed(), fit)


@pytest.mark.parametrize("which", ["few", "defaults first"])
def test_a_first_task_whose_labels_the_features_did_not_choose_is_left_as_it_is(which):
    rows = month(0)
    known = KNOWN[which](None, rows["repaid"] == 1)
    strategy = teach(lf.FairClassifier(Keeping, random_state=0), rows, "jan", known).strategy_
    assert not strategy.estimated
    assert strategy.last.has_label.tolist() == list(known)


@pytest.mark.parametrize(("cls", "labels"), [(Keeping, 0), (Keeping, 1800), (Alone, 30)])
def test_nothing_is_estimated_of_no_labels_or_nearly_all_or_unasked(cls, labels):
    rows = month(1)
    strategy = teach(started(cls), rows, "feb", rows.index < labels).strategy_
    assert not strategy.estimated
    assert strategy.last.labelled().y.tolist() == rows["repaid"][:labels].tolist()


@pytest.mark.parametrize("name", ["finetune", "parity_shift"])
def test_of_many_classes_those_with_no_label_yet_are_not_forgotten(name):
    rows = graded(2400)
    is_blank = (rows["school"] == "south") & (rows["exam"] < 0)
    rows = rows.assign(grade=rows["grade"].mask(is_blank)).sort_values("school")
    strategy = {"name": name} | ({} if name == "finetune" else SHORT | {"fairness_weight": 0})
    result = lf.run(data=rows, **GRADE_ROLES, strategy=strategy, labelled="all", probes=False)
    south = result.predictions.query("task == 'south'")["prediction"]
    assert (south < 2).mean() == pytest.approx(0.5, abs=0.1)


def test_a_class_that_is_new_in_a_partly_labelled_task_is_learned():
    rows = graded(2400)
    rows = rows[(rows["school"] == "south") == rows["grade"].isin(["C", "D"])].sort_values("school")
    rows = rows.assign(grade=rows["grade"].mask((rows["school"] == "south") & (rows["noise"] > 0)))
    options = {"labelled": "all", "task_order": ["north", "south"], "probes": False}
    strategy = {"name": "finetune", "learning_rate": 0.01}
    result = lf.run(data=rows, **GRADE_ROLES, strategy=strategy, vouch=["essay", "exam"], **options)
    assert result.per_task.loc["south", "accuracy"] > 0.7


@pytest.mark.parametrize(
    ("labels", "options", "is_revised"),
    [
        (297, {"labelled": "all"}, False),
        (100, {}, False),
        (100, {"labelled": "all"}, True),
        (300, {"approval_rate": 0.3, "favourable": 1}, True),
    ],
)
def test_a_run_whose_figures_were_once_others_is_not_pooled_with_those(labels, options, is_revised):
    new = month(1, 300)
    tasks = {"jan": month(0, 400), "feb": new.assign(repaid=new["repaid"][:labels])}
    roles = {"label": "repaid", "sensitive": "sex", "probes": False}
    result = lf.run(data=tasks, strategy=OVER_A_LINE | {"batches": 2}, **roles, **options)
    as_it_was = {key: one for key, one in result.record.items() if key != "revisions"}
    assert (identified(as_it_was)["run_id"] != result.record["run_id"]) == is_revised
    with pytest.raises(lf.RecordError, match="revisions") if is_revised else nullcontext():
        lf.pool([result, replace(result, record=as_it_was | {"seed": 1})])


def test_pixels_and_soft_labels_are_served():
    options = stripes()
    frame = options["data"]
    frame["label"] = frame["label"].mask((frame["task"] == 1) & (frame.index > 60))
    strategy = quick("parity_shift") | {"epochs": 30, "batches": 15}
    result = lf.run(**options, strategy=strategy, labelled="all", criterion="equalised_odds")
    assert result.metrics["accuracy"] > 0.9


def test_a_board_leaves_out_seeds_from_before_blanks_were_estimated(
    tmp_path, monkeypatch, in_process
):
    rows = pd.concat([month(0, 300).assign(month="jan"), month(1, 300).assign(month="feb")])
    rows.assign(repaid=rows["repaid"].mask(rows.index > 200)).to_csv(
        tmp_path / "a.csv", index=False
    )
    own = {"data": str(tmp_path / "a.csv"), "label": "repaid", "sensitive": "sex", "task": "month"}
    grid = {"benchmarks": [own], "strategies": ["constant"], "probes": False, "out": tmp_path / "g"}
    with monkeypatch.context() as patch:
        patch.setattr("lifelong_fair.runner.preparation.revisions", lambda *_: {})
        lf.run_grid(seeds=3, **grid)
    assert lf.leaderboard(seeds=2, figures=False, **grid).table["seeds"].tolist() == [2]
