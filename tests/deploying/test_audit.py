import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from scipy.stats import binomtest
from sklearn.metrics import mean_absolute_error, zero_one_loss

import lifelong_fair as lf
from lifelong_fair.deploy.audit.findings import CHANGED, FLAGGED, UNKNOWN, ratio_text
from lifelong_fair.metrics.intervals import least_difference
from support import GRADE_ROLES, ROLES, TESTS, Linear, applicants, graded, quick

ROWS = applicants(1500)
OSLO = applicants(600, seed=1).assign(city="Oslo")


def train(strategy, out, data=ROWS, **options):
    lf.run(data=data, **ROLES | options, strategy=strategy, probes=False, out=out)
    return lf.load(out)


def said(audit, heading):
    return "\n".join(audit.findings[heading])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(Linear, tmp_path_factory.mktemp("linear"))


@pytest.mark.parametrize("favourable", ["Yes", "No"])
def test_its_figures_equal_fairlearns(model, favourable):
    rows = pd.concat([ROWS, OSLO], ignore_index=True)
    rows.loc[::7, "sex"] = "Other"
    rows.loc[::5, "hired"] = None
    table = lf.audit(model, rows, favourable=favourable).table.set_index(["task", "group"])
    rows["predicted"] = model.predict(rows)["predicted_value"]

    def by_cell(metric, own):
        columns = {"y_true": own["hired"].fillna("No"), "y_pred": own["predicted"]}
        features = {"sensitive_features": own["sex"], "control_features": own["city"]}
        return fairlearn.MetricFrame(metrics=metric, **columns, **features)

    rates = by_cell(partial(fairlearn.selection_rate, pos_label=favourable), rows)
    assert table["approved_rate"].to_dict() == pytest.approx(rates.by_group.to_dict())
    assert table["ratio"].groupby("task").min().to_dict() == pytest.approx(rates.ratio().to_dict())
    assert table["flagged"].equals((table["ratio"] < 0.8).astype("boolean"))
    for name, metric in {
        "error_rate": zero_one_loss,
        "wrongly_refused_rate": partial(fairlearn.false_negative_rate, pos_label=favourable),
        "wrongly_approved_rate": partial(fairlearn.false_positive_rate, pos_label=favourable),
        "actual_rate": lambda y, _: np.mean(y == favourable),
    }.items():
        expected = by_cell(metric, rows.dropna(subset="hired")).by_group
        assert table[name].to_dict() == pytest.approx(expected.to_dict())
    for row in table.itertuples():
        for name, count in (("approved_rate", row.rows), ("error_rate", row.labelled_rows)):
            test = binomtest(round(getattr(row, name) * count), count)
            ends = getattr(row, f"{name}_low"), getattr(row, f"{name}_high")
            assert ends == pytest.approx(tuple(test.proportion_ci(method="wilson")))


def test_a_difference_has_newcombes_interval():
    # His example (a) of 1998: 56/70 against 48/80 gives 0.0524 to 0.3339.
    assert least_difference(np.array([48, 56]), np.array([80, 70])) == pytest.approx(
        0.0524, abs=5e-5
    )


@given(st.floats(0, 1))
def test_a_ratio_reads_as_under_four_fifths_just_when_it_is(ratio):
    assert (float(ratio_text(ratio)) < 0.8) == (ratio < 0.8)
    assert float(ratio_text(0.7999)) < 0.8


def test_flags_name_the_worse_off_under_either_outcome(model):
    stated, named = lf.audit(model, OSLO), lf.audit(model, OSLO, favourable="no")
    assert "“Yes”" in stated.outcome
    assert "“No”" in named.outcome
    assert "of Female are approved, against" in said(stated, FLAGGED)
    assert "of Male are approved, against" in said(named, FLAGGED)
    assert "by more than chance explains" in stated.findings[FLAGGED][0]
    assert "In Oslo, the parity gap is" in said(stated, FLAGGED)
    assert "which could be chance" in said(lf.audit(model, OSLO[:12]), FLAGGED)


def test_what_later_tasks_did_to_an_earlier_one_is_found(model, tmp_path):
    before = lf.audit(model, ROWS)
    assert said(before, CHANGED).startswith("In Zürich, Köln, São Paulo, no flag has changed")
    assert before.table["approved_rate"].equals(before.table["approved_rate_when_learned"])
    # Where the short are hired, the model unlearns its liking for the tall.
    short = applicants(3000, seed=2)
    short["hired"] = np.where(short["height"] < 174, "Yes", "No")
    model.learn(short, task_name="Oslo", vouch="height", labelled="all", out=tmp_path)
    after = lf.audit(tmp_path, ROWS)
    assert after.table["approved_rate_when_learned"].equals(before.table["approved_rate"])
    assert "Female is no longer flagged" in said(after, CHANGED)
    assert "Male is newly flagged" in said(after, CHANGED)
    assert "Not checked, since the files lack them: Oslo." in after.findings[UNKNOWN]
    other_rows = lf.audit(tmp_path, ROWS[:700])
    assert "a difference may lie in the rows" in said(other_rows, CHANGED)


def test_it_says_what_it_could_not_measure(model):
    approved = model.predict(OSLO)["prediction"] == 1
    files = {
        "zürich": ROWS[ROWS["city"] == "Zürich"],
        "Bern": OSLO.drop(columns="hired"),
        "Graz": OSLO.assign(hired=OSLO["hired"].where(approved)),
        "Linz": OSLO[OSLO["sex"] == "Male"],
    }
    audit = lf.audit(model, {name: rows.drop(columns="city") for name, rows in files.items()})
    for sentence in (
        "the files lack them: Köln, São Paulo.",
        "There are no labels in Bern,",
        "Errors in Graz are of the rows that have a label",
        "In Graz, whether a row has a label goes with its decision",
        "trained on labels of Zürich, so",
        "no two groups to compare in Linz.",
        "has not learned Bern, Graz, Linz,",
        "little can be said of Female in Linz (0).",
    ):
        assert sentence in said(audit, UNKNOWN)
    table = audit.table.set_index("task")
    assert table.loc["Bern"].filter(regex="error|wrongly|actual").isna().all(axis=None)
    assert pd.isna(table.loc["Linz", "flagged"])


def test_rows_that_the_model_cannot_score_are_named_and_the_rest_measured(tmp_path):
    model = train(quick("group_threshold"), tmp_path / "run", approval_rate=0.3)
    rows = pd.concat([ROWS, OSLO], ignore_index=True)
    rows.loc[:9, "sex"] = "Other"
    audit = lf.audit(model, rows, out=tmp_path / "audit")
    assert "needs each row's task and has not learned these: Oslo (600 rows)" in said(
        audit, UNKNOWN
    )
    assert "needs each row's group and has not learned these: Other (10 rows)" in said(
        audit, UNKNOWN
    )
    assert audit.table["approved"].sum() == model.predict(ROWS[10:])["prediction"].sum()
    assert "The model is told each row's group" in audit.page.read_text()
    nothing = lf.audit(model, OSLO, out=tmp_path / "nothing")
    assert nothing.table.empty
    assert nothing.findings[FLAGGED] == ["Nothing, since no groups could be compared."]
    skilled = lf.audit(model, ROWS[ROWS["skill"] > 0.5])
    assert "are approved, and the aim is 30.0%." in said(skilled, FLAGGED)
    assert "the aim is" not in said(audit, FLAGGED)


def test_a_model_of_the_first_release_is_measured_and_has_no_past():
    folder = TESTS / "fixtures/v1"
    audit = lf.audit(folder / "faruli", folder / "rows.csv")
    predictions = lf.load(folder / "faruli").predict(folder / "rows.csv")
    assert audit.table["approved"].sum() == predictions["prediction"].sum()
    assert audit.findings[CHANGED] == ["No task here can be compared with its past."]
    assert "kept no figures to compare with" in said(audit, UNKNOWN)
    assert "may have been trained on labels" in said(audit, UNKNOWN)


def test_many_classes_have_errors_and_with_a_named_one_ratios(tmp_path):
    rows = graded()
    model = train(quick("source_only") | {"epochs": 40}, tmp_path / "run", rows, **GRADE_ROLES)
    predicted, cells = model.predict(rows)["predicted_value"], [rows["school"], rows["sex"]]
    plain = lf.audit(model, rows, out=tmp_path / "plain")
    named = lf.audit(model, rows, favourable="B", out=tmp_path / "named")
    assert "Name one with --favourable" in said(plain, UNKNOWN)
    for audit, name, marked in (
        (plain, "error_rate", predicted != rows["grade"]),
        (named, "approved_rate", predicted == "B"),
    ):
        found = audit.table.set_index(["task", "group"])[name].to_dict()
        assert found == pytest.approx(marked.groupby(cells).mean().to_dict())


def test_a_numeric_label_has_means_and_errors(tmp_path):
    model = train(quick("source_only"), tmp_path / "run", label="skill", target="numeric")
    audit, predicted = lf.audit(model, OSLO, out=tmp_path), model.predict(OSLO)["prediction"]
    metrics = {"mean_prediction": fairlearn.mean_prediction, "mae": mean_absolute_error}
    expected = fairlearn.MetricFrame(
        metrics=metrics, y_true=OSLO["skill"], y_pred=predicted, sensitive_features=OSLO["sex"]
    )
    assert audit.table[list(metrics)].to_numpy() == pytest.approx(
        expected.by_group.to_numpy(), 1e-5
    )
    assert f"{audit.table['mae'][0]:.4g}" in audit.page.read_text()
    assert "no mean prediction has left its interval" in said(lf.audit(model, ROWS), CHANGED)


def test_its_table_never_lands_among_the_data(model, refusal, tmp_path):
    OSLO.to_csv(tmp_path / "audit.csv", index=False)
    for data in (tmp_path, tmp_path / "audit.csv", tmp_path / "*.csv"):
        assert "one of the data's files" in refusal(
            "audit", model.folder, "--data", data, "--out", tmp_path
        )
    assert len(pd.read_csv(tmp_path / "audit.csv")) == len(OSLO)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_the_page_stands_alone_and_shows_the_tables_figures(model, cli, tmp_path):
    name = "=<script>alert(1)</script>{0}"
    OSLO.assign(city=name).to_csv(tmp_path / "new.csv", index=False)
    status, out, _ = cli(
        "audit", model.folder, "--data", tmp_path / "new.csv", "--out", tmp_path / "a"
    )
    assert status == 0
    assert "of Female are approved" in out
    table, asked = pd.read_csv(tmp_path / "a/audit.csv"), []
    assert set(table["task"]) == {f"'{name}"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "a/audit.html").as_uri())
        assert asked == [page.url]
        assert page.locator("script").count() == 0
        assert name in page.locator("#decisions .task").inner_text()
        shown = page.locator("#decisions .flagged").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        errors = page.locator("#errors").inner_text()
    woman = table.iloc[0]
    for text in ("Female", f"{woman.approved_rate:.1%}", f"{woman.ratio:.2f}", "flagged"):
        assert text in shown
    assert (
        f"{woman.wrongly_refused_rate:.1%} {100 * woman.wrongly_refused_rate_low:.1f} to" in errors
    )


def test_rows_that_are_left_out_and_a_criterion_that_is_not_checked_are_named(tmp_path):
    model = train(Linear, tmp_path / "run", criterion="equal_opportunity")
    rows = ROWS.rename(columns={"hired": "hire"})
    rows = rows.assign(sex=rows["sex"].mask(rows["city"] == "Köln"), city=rows["city"][:-5])
    audit, lost = lf.audit(model, rows, out=tmp_path), (rows["city"] == "Köln").sum()
    assert f"blank: the group in Köln ({lost} rows), the task (5 rows)." in said(audit, UNKNOWN)
    assert "files lack" not in said(audit, UNKNOWN)
    assert "its budget could not be checked in Zürich, São Paulo." in said(audit, UNKNOWN)
    assert "Did you mean &#39;hire&#39;?" in audit.page.read_text()


def test_a_gap_in_recall_is_flagged_with_no_favourable_class(tmp_path):
    rows, goal = graded(2400), {"criterion": "equal_opportunity", "budget": 0.1}
    strategy = {"name": "source_only", "learning_rate": 0.02}
    lf.run(data=rows, **GRADE_ROLES, strategy=strategy, **goal, probes=False, out=tmp_path / "run")
    model, rows = lf.load(tmp_path / "run"), rows[rows["school"] == "north"]
    assert lf.audit(model, rows).findings[FLAGGED] == ["Nothing, in what was measured."]
    rows = rows.assign(exam=rows["exam"].mask((rows["sex"] == "F") & (rows["noise"] > 0), 2))
    is_right = model.predict(rows)["predicted_value"].to_numpy() == rows["grade"]
    gap = is_right.groupby([rows["grade"], rows["sex"]]).mean().unstack().diff(axis=1)["M"]
    audit = lf.audit(model, rows, out=tmp_path / "audit")
    assert f"equal-opportunity gap is {100 * gap.abs().mean():.1f} points" in said(audit, FLAGGED)
    assert "the mean over the labels" in audit.page.read_text()
