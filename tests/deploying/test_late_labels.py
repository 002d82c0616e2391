"""Training on every row, and labels for a task that has been met."""

import pandas as pd
import pytest

import lifelong_fair as lf
from support import (
    ROLES,
    TESTS,
    Linear,
    applicants,
    crashing,
    quick,
)

ROWS = applicants(900)
KOLN = ROWS[ROWS["city"] == "Köln"]
AT_FIRST = ROWS.assign(hired=ROWS["hired"].where(ROWS["city"] == "Zürich"))


class Noting(Linear):
    def build(self, schema):
        super().build(schema)
        self.added = []

    def add_task(self, task):
        self.added = [*self.added, task]

    def learn(self, step, fit):
        super().learn(step, fit)
        return {"rows": len(step.rows), "labels": step.rows.has_label.sum(), "again": step.again}


def train(strategy, out, data=AT_FIRST, **settings):
    lf.run(data=data, **ROLES, strategy=strategy, probes=False, out=out, **settings)
    return lf.load(out)


def reports(result):
    return [tuple(step["report"].values()) for step in result.record["steps"]]


def test_a_final_model_trains_on_every_row_and_claims_no_figure(tmp_path, caplog):
    model = train(Noting, tmp_path / "run", ROWS, all_rows=True, labelled="all")
    result, sizes = lf.load_result(model.folder), ROWS["city"].value_counts()
    assert reports(result) == [(sizes[task], sizes[task], False) for task in result.order]
    for metrics in (result.metrics, result.validation_metrics):
        assert {v for v in metrics.values() if not isinstance(v, dict)} == {None}
    assert result.predictions.empty
    assert result.groups["flagged"].isna().all()
    assert (model.predict(ROWS)["predicted_value"] == ROWS["hired"]).mean() > 0.8
    assert "not used" not in caplog.text
    later = model.learn(applicants(70), task_name="Oslo", out=tmp_path / "later")
    assert reports(later)[-1] == (70, 70, False)


@pytest.mark.parametrize(
    ("strategy", "labelled", "why"),
    [(Linear, 1, "add --labelled all"), (quick("source_only"), "all", "only the first task's")],
)
def test_a_final_model_says_which_labels_serve_for_nothing(strategy, labelled, why, caplog):
    lf.run(data=ROWS, **ROLES, strategy=strategy, all_rows=True, labelled=labelled)
    assert "the labels of Köln, São Paulo are not used" in caplog.text
    assert why in caplog.text


@pytest.mark.parametrize(
    "options", [{"target": "numeric", "label": "skill"}, {"target": "classes"}]
)
def test_a_final_model_of_any_label_is_shown_without_figures(cli, tmp_path, options):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    roles = ROLES | {"label": "degree", "data": tmp_path / "rows.csv"} | options
    words = [word for key, value in roles.items() for word in (f"--{key}", value)]
    status, out, _ = cli(
        "run", *words, "--strategy", "constant", "--all-rows", "--out", tmp_path / "r"
    )
    assert status == 0
    assert "no task was checked" in out
    assert "gap" not in out.replace(str(tmp_path), "")


def test_late_labels_are_trained_on_and_the_task_is_added_once(tmp_path):
    model = train(Noting, tmp_path / "first")
    first = lf.load_result(model.folder)
    both = pd.concat([applicants(100).assign(city="Oslo"), KOLN.assign(city="KÖLN")])
    result = model.learn(both, out=tmp_path / "late")
    rows = reports(first)[first.order.index("Köln")][0]
    assert reports(result)[-2:] == [(rows, rows, True), (56, 0, False)]
    assert result.order == [*first.order, "Oslo"]
    assert lf.load(result.folder).strategy.added == [0, 1, 2, 3]
    # The same file has the same test rows, so none of them has been trained on.
    tested = KOLN.index[result.predictions.query("task == 'Köln'")["row"] - 100]
    assert tested.tolist() == first.predictions.query("task == 'Köln'")["row"].tolist()
    further = lf.load(result.folder).learn(applicants(80), task_name="Ulm", out=tmp_path / "more")
    assert further.order == [*result.order, "Ulm"]
    assert lf.load(further.folder).tasks == further.order


def test_nothing_suggests_that_the_other_tasks_were_checked(cli, tmp_path):
    train(Linear, tmp_path / "first", ROWS)
    KOLN.to_csv(tmp_path / "late.csv", index=False)
    words = tmp_path / "first", "--data", tmp_path / "late.csv", "--out", tmp_path / "late"
    _, out, _ = cli("learn", *words)
    result, others = lf.load_result(tmp_path / "late"), ["Zürich", "São Paulo"]
    assert "Not checked, though their predictions may have changed: Zürich, São Paulo." in out
    assert "measured on 1 of 3 tasks" in out
    assert result.record["unchecked_tasks"] == others
    assert result.per_task.loc[others].isna().all(axis=None)
    assert result.per_task.filter(regex="forgetting|transfer").isna().all(axis=None)
    assert result.groups.set_index("task").loc[others, "flagged"].isna().all()
    assert result.metrics["accuracy"] == pytest.approx(result.per_task.loc["Köln", "accuracy"])


def test_late_labels_teach_what_only_they_could_and_the_rate_still_holds(tmp_path):
    rows = applicants(4000).query("city != 'São Paulo'")
    is_koln = rows["city"] == "Köln"
    # In Köln, which can be told by its salaries, skill counts the other way.
    rows.loc[is_koln, ["skill", "salary"]] *= -1
    early = rows.assign(hired=rows["hired"].mask(is_koln))
    strategy = {"name": "parity_shift", "epochs": 150, "batches": 300, "learning_rate": 0.01}
    model = train(strategy, tmp_path / "first", early, approval_rate=0.4)
    before = lf.audit(model, rows[is_koln]).table["error_rate"].mean()
    result = model.learn(rows[is_koln], out=tmp_path / "late")
    assert 1 - result.metrics["accuracy"] < 0.35 < 0.5 < before
    assert result.predictions["prediction"].mean() == pytest.approx(0.4, abs=0.09)


def test_an_interrupted_lesson_is_unfinished_and_resumes(tmp_path):
    model, late = train(Linear, tmp_path / "first"), ROWS[ROWS["city"] != "Zürich"]
    with crashing(Linear, 4):
        model.learn(late, out=tmp_path / "late")
    with pytest.raises(lf.RecordError, match="not finished"):
        lf.load(tmp_path / "late")
    resumed, whole = (model.learn(late, out=tmp_path / name) for name in ("late", "whole"))
    assert resumed.predictions.equals(whole.predictions)
    assert len(resumed.record["steps"]) == 5


def test_a_task_that_brings_nothing_new_is_refused(tmp_path):
    model = train(Linear, tmp_path / "first")
    taught = lf.load(model.learn(KOLN, out=tmp_path / "late").folder)
    for which, rows in ((model, KOLN.drop(columns="hired")), (taught, KOLN)):
        with pytest.raises(lf.ConfigError, match=r"already learned: Köln.*more labels"):
            which.learn(rows, out=tmp_path / "no")
    assert not (tmp_path / "no").exists()


def test_a_strategy_that_would_not_use_them_is_refused_by_name(tmp_path):
    with pytest.raises(lf.NeedsError, match="source_only learns labels in its first step only"):
        train(quick("source_only"), tmp_path / "first").learn(KOLN, out=tmp_path / "late")


@pytest.mark.parametrize("name", ["faruli", "gap_replay", "parity_shift"])
def test_a_model_of_the_first_release_takes_late_labels(name, tmp_path):
    model = lf.load(TESTS / "fixtures/v1" / name)
    rows = applicants(200).assign(city=model.tasks[1])
    result = model.learn(rows, same_task=True, out=tmp_path)
    assert result.record["steps"][-1]["tasks"] == [model.tasks[1]]
    assert not lf.load(tmp_path).predict(rows).equals(model.predict(rows))


def test_a_slip_in_the_labels_name_is_pointed_out(tmp_path, caplog):
    model = train(Linear, tmp_path / "first", labelled="all")
    model.learn(KOLN.rename(columns={"hired": "hire"}), task_name="Oslo", out=tmp_path / "new")
    assert "have no labels" in caplog.text
    assert "Did you mean 'hire'?" in caplog.text


def test_labels_that_would_not_be_learned_are_refused(tmp_path):
    model = train(quick("parity_shift"), tmp_path / "own")
    with pytest.raises(lf.ConfigError, match="every row of Köln has the same label"):
        model.learn(KOLN.assign(hired="No"), out=tmp_path / "no")
    model = train(quick("parity_shift") | {"scorer": quick("source_only")}, tmp_path / "wrapped")
    with pytest.raises(lf.NeedsError, match="first step only"):
        model.learn(KOLN, out=tmp_path / "no")


def test_labels_in_batches_count_once_whichever_rows_are_held_out(tmp_path):
    model = train("fair_projection", tmp_path / "first", all_rows=True)
    most = KOLN.assign(hired=KOLN["hired"][:200])
    halfway = lf.load(model.learn(most, out=tmp_path / "most").folder)
    in_batches, at_once = (
        lf.load(one.learn(KOLN, out=tmp_path / name).folder).predict(ROWS)["score"].tolist()
        for name, one in (("batches", halfway), ("once", model))
    )
    assert in_batches == pytest.approx(at_once, abs=1e-5)
