"""A label with many classes, from a file to a leaderboard and to new rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from pages import text_of
from recounts import area_by_linear_program
from sklearn.metrics import balanced_accuracy_score
from torch.nn.functional import binary_cross_entropy_with_logits

import lifelong_fair as lf
from lifelong_fair.store.compact import compacted, expanded
from lifelong_fair.strategies.source_only import SourceOnly
from support import GRADE_ROLES, Linear, graded, known, notices, quick, slow

ROLES = {"data": graded(), **GRADE_ROLES}
FLAGS = [word for key, value in GRADE_ROLES.items() for word in (f"--{key}", value)]


def short(name):
    longer = {"first_batches": 120, "batches": 60, "epochs": 30, "learning_rate": 0.01}
    return quick(name) | known(name, **longer)


@pytest.mark.parametrize(("name", "weight"), [("gap_replay", 30), slow("fair_mtl_deep", 1)])
def test_a_planted_gap_in_one_class_is_closed(name, weight):
    roles = ROLES | {"data": graded(6000), "probes": False}
    loose, firm = (
        lf.run(strategy=short(name) | {"fairness_weight": one}, **roles).metrics
        for one in (0, weight)
    )
    assert loose["dp_gap_corrected"] > 0.2
    assert firm["dp_gap_corrected"] < 0.07
    assert firm["balanced_accuracy"] > 0.65


def test_from_a_file_to_new_rows_and_a_new_task(tmp_path, cli, refusal):
    frame, run = graded(), tmp_path / "run"
    frame.to_csv(file := tmp_path / "grades.csv", index=False)
    status, out, _ = cli("run", "--data", file, *FLAGS, "--strategy", "gap_replay", "--out", run)
    assert (status, "chance               0.250" in out) == (0, True)
    result = lf.load_result(run)
    rows = result.predictions
    assert (rows["label_value"] == frame["grade"][rows["row"]].to_numpy()).all()
    by_task = rows.groupby("task").apply(lambda r: balanced_accuracy_score(r.label, r.prediction))
    assert result.per_task["balanced_accuracy"].to_dict() == pytest.approx(by_task.to_dict())
    rates = rows.groupby(["task", "group"])["predicted_value"].value_counts(normalize=True)
    groups = pd.read_csv(run / "groups.csv").set_index(["task", "group", "class"])
    assert groups["positive_rate"][rates.index].tolist() == pytest.approx(rates.tolist())
    assert groups["flagged"].isna().all()
    (restored,) = expanded([compacted(result.record, pictured=False)])
    assert lf.Result(restored).groups.equals(result.groups)
    assert restored["group_pairs"] == result.record["group_pairs"]

    assert "% are " in cli("predict", run, "--data", file, "--out", tmp_path / "new.parquet")[1]
    columns = [*rows.filter(like="score_"), "predicted_value"]
    new = pd.read_parquet(tmp_path / "new.parquet").iloc[rows["row"]].reset_index()
    assert new[columns].equals(rows[columns])

    later = frame[frame["grade"] != "A"].assign(school="east")
    learned = lf.load(run).learn(
        later, out=tmp_path / "east", labelled="all", probes=False, vouch="rows"
    )
    assert learned.metrics["chance"] == pytest.approx(1 / 3)
    assert set(learned.predictions["label"]) == {1, 2, 3}
    later.replace("D", "E").to_csv(file, index=False)
    assert "'E' on line" in refusal("learn", run, "--data", file, "--out", tmp_path / "never")


def test_a_leaderboard_scores_each_benchmark_against_its_own_chance(in_process, tmp_path):
    own = {"title": "grades", **ROLES}
    benchmarks, strategies = [own, {"name": "synthetic", "rows": 200}], ["constant", "source_only"]
    board = lf.leaderboard(
        benchmarks=benchmarks,
        strategies=strategies,
        seeds=2,
        settings=1,
        out=tmp_path,
        figures=False,
    )
    table = board.table.query("benchmark == 'grades'").set_index("strategy")
    assert (
        table.loc["constant", ["frontier_area", "fair_accuracy", "chance"]].tolist() == [0.25] * 3
    )
    row = table.loc["source_only"]
    point = row["dp_gap_corrected"], row["balanced_accuracy"]
    assert row["frontier_area"] == pytest.approx(area_by_linear_program([point], chance=0.25))
    assert 0.25 < row["fair_accuracy_low"] < row["fair_accuracy"] < row["fair_accuracy_high"]
    assert board.overall.set_index("strategy").loc["constant", "frontier_area"] == 0.375
    for name in ("index.html", "leaderboard.md", "leaderboard.tex"):
        assert "4 classes: the best constant scores 0.250" in text_of(tmp_path / name).replace(
            "\\", ""
        )
    again = lf.leaderboard(out=tmp_path, run=False, criterion="equal_opportunity", figures=False)
    assert "the mean over them of the gap in their recall" in text_of(again.page)


@pytest.mark.slow
def test_an_avalanche_benchmark_of_images_whose_tasks_hold_other_classes():
    benchmarks, datasets = lf.import_avalanche().benchmarks, []
    for first in (0, 2):
        y, group = first + torch.arange(200) % 2, torch.arange(200) // 100
        images = torch.rand(200, 1, 6, 6, generator=torch.Generator().manual_seed(0)) / 4
        images[torch.arange(200), 0, y] = 1
        pairs = torch.utils.data.TensorDataset((images - 0.13) / 0.31, y)
        attribute = benchmarks.utils.DataAttribute(group.tolist(), "sex")
        datasets.append(benchmarks.utils.AvalancheDataset([pairs], data_attributes=[attribute]))
    scenario = benchmarks.benchmark_from_datasets(train=datasets)
    options = {"sensitive": "sex", "target": "classes", "labelled": "all"}
    stream = lf.load_stream(scenario, **options)
    assert (stream.schema.image_shape, stream.schema.classes) == ((3, 6, 6), tuple("0123"))
    test = stream.scenario.test_stream[1].rows.x.view(-1, 3, 6, 6)
    assert (
        test[:, 1] - images[stream.test_origin["row"][-len(test) :].to_numpy() - 200, 0]
    ).abs().max() < 0.003
    kept, forgot = (lf.run(scenario, short(name), **options) for name in ("replay", "finetune"))
    assert kept.metrics["chance"] == 0.25
    assert kept.metrics["balanced_accuracy"] > 0.95 > 0.8 > forgot.metrics["balanced_accuracy"]
    assert "no row of some classes" not in " ".join(kept.record["notices"])


def test_what_cannot_be_done_is_refused():
    class OneScore(Linear):
        needs = lf.Needs(targets=("classes",))

    for strategy, more, message in [
        (Linear, {}, "does not serve --target classes"),
        (OneScore, {}, "for each of 4 classes"),
        ("constant", {"approval_rate": 0.3}, "approval rate"),
        ("constant", {"positive": "A"}, "--positive is for a binary"),
        ("constant", {"target": "binary"}, "--target classes"),
        ("constant", {"data": graded().assign(grade=np.arange(900) % 101)}, "the most is 100"),
        (
            "constant",
            {"data": graded().assign(grade=np.arange(900) % 100, school=np.arange(900) // 9)},
            "labels x predictions",
        ),
    ]:
        with pytest.raises(lf.LifelongFairError, match=message):
            lf.run(strategy=strategy, **ROLES | more)


def test_a_rare_class_gets_a_notice():
    frame = graded()
    frame.loc[0, "grade"], frame.loc[1, "grade"] = "Bb", " b"
    table = lf.tabulate(frame, **GRADE_ROLES)
    assert table.recipe.classes == ("A", "B", "Bb", "C", "D")
    assert "These are rare: 'Bb' (1)" in notices(table)


def test_check_finds_a_subclass_whose_loss_does_not_serve_the_classes_that_it_inherits():
    class OwnLoss(SourceOnly):
        epochs = 1

        def loss(self, batch):
            return binary_cross_entropy_with_logits(self.logits(batch.x), batch.y)

    assert [one.check for one in lf.check(OwnLoss, raises=False) if one.failed] == [
        "many classes, not all in every task"
    ]


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_a_hundred_classes_run_and_of_two_the_positive_one_is_named():
    many = graded().assign(grade=np.arange(900) % 100)
    result = lf.run(strategy=quick("gap_replay"), probes=False, **ROLES | {"data": many})
    assert list(result.predictions.filter(like="score")) == [f"score_{k}" for k in range(100)]
    two = graded().assign(grade=np.tile(["ja", "nein"], 450))
    assert "are about 'nein'" in notices(lf.tabulate(two, **GRADE_ROLES))
