import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equal_opportunity_difference
from grids import cells_in
from pages import text_of
from rules import STREAM, Aimed, Rule, titled

import lifelong_fair as lf
from lifelong_fair.metrics.criteria import CRITERIA, NEGATIVE
from support import ROLE_FLAGS, ROLES, applicants

SMALL = {"benchmarks": [STREAM], "seeds": 2, "probes": False, "figures": False}
LEANING = titled(Rule, "rule", search={"proxy": [0.0, 0.5]})
RUN = ["run", "--benchmark", "synthetic", "--no-probes"]


def test_a_run_is_scored_by_its_criterion_and_trains_the_same():
    parity, other = (
        lf.run(STREAM, Rule(proxy=1), probes=False, **given)
        for given in ({}, {"criterion": "equal_opportunity"})
    )
    assert parity.predictions.equals(other.predictions)
    for task, rows in other.predictions.groupby("task"):
        y, group = rows["label"].astype(int), rows["group"]
        gap = equal_opportunity_difference(y, rows["prediction"], sensitive_features=group)
        assert other.per_task.loc[task, "tpr_gap"] == pytest.approx(gap)
    found = other.metrics
    lead = (found["balanced_accuracy"] - 0.5) * min(1, 0.05 / found["tpr_gap_corrected"])
    assert found["fair_accuracy"] == pytest.approx(0.5 + lead)
    assert found["dp_gap_corrected"] == parity.metrics["dp_gap_corrected"]
    assert lf.pool([parity], criterion="equal_opportunity") == lf.pool([other])
    assert lf.pool([other], criterion="demographic_parity") == lf.pool([parity])


def test_the_terminal_names_the_gap_and_a_saved_run_keeps_the_criterion(cli, tmp_path):
    applicants().to_csv(tmp_path / "rows.csv", index=False)
    words = ["--data", tmp_path / "rows.csv", *ROLE_FLAGS, "--criterion", "equalized-odds"]
    _, out, _ = cli("run", *words, "--strategy", "constant", "--out", tmp_path / "run")
    assert "eo_gap_corrected" in out
    assert "which the strategy did not train for" in out
    later = lf.load(tmp_path / "run").learn(applicants(seed=1), task_name="new", out=tmp_path / "2")
    assert later.record["config"]["criterion"] == "equalised_odds"
    assert "eo_gap_corrected" in later.metrics


def test_a_criterion_that_is_unknown_or_cannot_apply_is_refused(refusal, tmp_path):
    words = [*RUN, "--strategy", "constant", "--criterion"]
    assert "Did you mean 'equal_opportunity'" in refusal(*words, "equal_oportunity")
    data = {"data": applicants(), "label": "height", "sensitive": "sex", "task": "city"}
    data["target"] = "numeric"
    with pytest.raises(lf.ConfigError, match="label is numeric"):
        lf.run(strategy="constant", criterion="equalised_odds", **data)
    with pytest.raises(lf.ConfigError, match="label is numeric"):
        lf.run_grid(
            benchmarks=data, strategies="constant", criterion="equalised_odds", out=tmp_path
        )


def test_a_strategy_reads_the_objective_only_if_it_says_so():
    class Peeking(Aimed):
        needs = lf.Needs()

    class Noting(Aimed):
        def build(self, schema):
            objective = schema.objective
            self.seen = [objective.target, objective.criterion.name, objective.budget]

    run = lf.run("synthetic", Noting, criterion="equalised_odds", budget=0.1, probes=False)
    assert run.strategy.seen == ["binary", "equalised_odds", 0.1]
    with pytest.raises(lf.StrategyError, match=r"Needs\(objective=True\)"):
        lf.run("synthetic", Peeking)


@pytest.mark.slow
def test_another_criterion_chooses_another_setting_and_trains_nothing(in_process, tmp_path):
    wide = SMALL | {"strategies": [LEANING], "out": tmp_path, "budget": 0.12}
    parity, done = lf.leaderboard(**wide).table.iloc[0], len(in_process)
    board = lf.leaderboard(**wide, criterion="equal_opportunity")
    row = board.table.iloc[0]
    assert len(in_process) == done
    assert [json.loads(one["deploy"])["proxy"] for one in (parity, row)] == [0, 0.5]
    assert row["frontier_area"] > parity["frontier_area"]
    assert (row["tasks"], row["gap_tasks"], row["validation_gap_tasks"]) == (2, 2, 1)
    for name in ("leaderboard.md", "leaderboard.tex", "index.html"):
        text = text_of(tmp_path / name)
        assert "equal-opportunity gaps from" in text
        assert "trains the same way whatever the criterion" in text
        assert "chosen on the labelled task alone" in text
    assert f"| {row['tpr_gap_corrected']:.3f} |" in (tmp_path / "leaderboard.md").read_text()
    assert "tpr_gap_corrected" in board.frontiers
    again = lf.leaderboard(run=False, figures=False, out=tmp_path)
    pd.testing.assert_frame_equal(again.table, board.table)


@pytest.mark.slow
def test_a_strategy_that_reads_the_objective_is_trained_for_each_board(in_process, tmp_path):
    given = SMALL | {"strategies": [titled(Aimed, "aimed"), LEANING], "out": tmp_path}

    def aimed(**options):
        table = lf.leaderboard(**given, **options).table.set_index("strategy")
        return table.loc["aimed"], list(table.index)

    (parity, _), before = aimed(), len(in_process)
    odds, titles = aimed(criterion="equalised_odds", labelled=1)
    assert [job.name[:5] for job in in_process[before:]] == ["aimed"] * 4
    assert sorted(titles) == ["aimed", "rule"]
    assert (parity["trained_for"], odds["trained_for"]) == ("demographic_parity", "equalised_odds")
    assert "rule was trained for demographic" in (tmp_path / "leaderboard.md").read_text()
    assert aimed(run=False, criterion="demographic_parity")[0].equals(parity)
    again = {"run": False, "figures": False, "out": tmp_path}
    notes = lf.leaderboard(budget=0.2, **again).table.set_index("strategy")["note"]
    assert sorted(notes.index) == ["aimed", "rule"]
    assert "trained for demographic_parity at a budget of 0.05" in notes["aimed"]
    titles = sorted(lf.leaderboard(criterion="equal_opportunity", **again).table["strategy"])
    assert titles == ["aimed (for demographic_parity)", "aimed (for equalised_odds)", "rule"]


@pytest.mark.slow
def test_a_row_trained_for_another_criterion_elsewhere_leaves_the_plain_title(tmp_path):
    given = SMALL | {"strategies": [titled(Aimed, "aimed"), LEANING], "out": tmp_path}
    other = {"benchmarks": [STREAM | {"title": "other"}], "criterion": "equalised_odds"}
    lf.run_grid(**{key: value for key, value in (given | other).items() if key != "figures"})
    table = lf.leaderboard(**given).table
    rows = table[table["strategy"] != "rule"].set_index("strategy")
    assert rows["trained_for"].to_dict() == {
        "aimed": "demographic_parity",
        "aimed (for equalised_odds)": "equalised_odds",
    }
    assert lf.compare(tmp_path, "aimed", "rule")["benchmark"].iloc[0] != "other"


def test_a_grid_and_a_comparison_use_the_criterion(tmp_path):
    given = {"benchmarks": [STREAM], "seeds": 2, "probes": False, "settings": 1, "out": tmp_path}
    strategies = [titled(Rule, "rule", proxy=1), "constant"]
    runs = lf.run_grid(**given, strategies=strategies, criterion="equalised_odds", budget=0.1)
    alone = lf.run(STREAM, Rule(proxy=1), criterion="equalised_odds", budget=0.1, probes=False)
    for name in ("fair_accuracy", "eo_gap_corrected", "auc"):
        assert runs[name][0] == pytest.approx(alone.metrics[name])
    row = lf.compare(tmp_path, "rule", "constant", metric="eo_gap_corrected").iloc[0]
    assert row["difference"] == pytest.approx(runs["eo_gap_corrected"][::2].mean(), abs=0.01)
    with pytest.raises(lf.ConfigError, match="Unknown metric 'eo_gap_corrected'"):
        lf.compare(
            tmp_path, "rule", "constant", metric="eo_gap_corrected", criterion="demographic_parity"
        )


@pytest.mark.slow
def test_the_published_records_rank_by_equal_opportunity_as_a_recount_does(tmp_path):
    options = {"published": True, "run": False, "figures": False, "labelled": 1}
    board = lf.leaderboard(
        benchmarks="dutch", criterion="equal_opportunity", out=tmp_path, **options
    )
    row = board.table.set_index("strategy").loc["source_only"]
    squares = []
    for cell in cells_in(tmp_path, strategy="source_only"):
        chosen = json.loads(row["chosen"])[str(cell.seed)]
        (run,) = (one["run"] for one in cell.candidates if one["setting"] == chosen)
        total = weight = 0
        counts = np.array(lf.load_result(tmp_path / "runs" / run).record["counts"]["test"])
        for (no_a, yes_a), (no_b, yes_b) in counts[:, :, 1]:
            if min(m := no_a + yes_a, n := no_b + yes_b) >= 2:
                p, q = yes_a / m, yes_b / n
                total += (m + n) * ((p - q) ** 2 - p * (1 - p) / (m - 1) - q * (1 - q) / (n - 1))
                weight += m + n
        squares.append(total / weight)
    assert row["tpr_gap_corrected"] == pytest.approx(np.mean(squares) ** 0.5)


def test_a_new_criterion_is_one_line(monkeypatch, cli, tmp_path):
    added = lf.Criterion("predictive_equality", "fpr_gap", "false-positive gap", ((NEGATIVE,),))
    monkeypatch.setitem(CRITERIA, added.name, added)
    _, out, _ = cli(
        *RUN, "--strategy", "constant", "--criterion", added.name, "--out", tmp_path / "1"
    )
    assert "fpr_gap_corrected" in out
    board = lf.leaderboard(**SMALL, strategies=[LEANING], criterion=added.name, out=tmp_path / "2")
    assert "false-positive gaps from" in text_of(board.page)
    row = board.table.iloc[0]
    assert 0 <= row["fpr_gap_corrected_low"] <= row["fpr_gap_corrected"]


def test_a_setting_that_validation_rows_could_not_choose_is_not_called_chosen(tmp_path):
    rows = applicants(900)
    rows.loc[(rows["city"] == "Zürich") & (rows["sex"] == "Female"), "hired"] = "No"
    given = SMALL | {"benchmarks": [{"data": rows, **ROLES}], "strategies": [LEANING, "constant"]}
    board = lf.leaderboard(**given, criterion="equal_opportunity", out=tmp_path)
    row = board.table.set_index("strategy").loc["rule"]
    assert "first setting stands in on 2 seed(s)" in row["frontier_note"]
    assert (row["deploy"], row["validation_gap_tasks"], row["gap_tasks"]) == ("", 0, 2)
    assert "edge" not in row["warning"]
    note = lf.compare(tmp_path, "rule", "constant")["note"][0]
    assert "not trained for equal_opportunity" in note
    assert "no pair of groups is resolved" in note
