import numpy as np
import pandas as pd
import pytest

import lifelong_fair as lf
from support import QUICK_FARULI, ROLE_FLAGS, ROLES, Linear, applicants, notices


@pytest.fixture
def folder(frame, tmp_path):
    """One file per city, in three formats. Only Köln, which is not the largest, has labels."""
    files = tmp_path / "cities [2024]"
    files.mkdir()
    cities = {city: rows.drop(columns="city") for city, rows in frame.groupby("city")}
    cities["Köln"].to_csv(files / "Köln.csv.gz", index=False, sep=";", decimal=",")
    cities["Zürich"].drop(columns="hired").iloc[:, ::-1].to_parquet(files / "Zürich.parquet")
    cities["São Paulo"].assign(hired="").to_excel(files / "São Paulo.xlsx", index=False)
    (files / "README.md").write_text("notes")
    (files / "~$São Paulo.xlsx").write_text("lock")
    return files


def test_a_folder_whose_later_tasks_have_no_labels(cli, folder, frame, tmp_path):
    words = ["--label", "hired", "--sensitive", "sex", "--strategy", "source_only"]
    status, out, err = cli("run", "--data", folder, *words, "--out", tmp_path / "run")
    result = lf.load_result(tmp_path / "run")
    assert (status, result.order) == (0, ["Köln", "São Paulo", "Zürich"])
    assert "Accuracy was measured on 1 of 3 tasks, and the gap on 3." in out
    assert "README.md" in err
    assert result.record["benchmark"] == "cities [2024]"
    assert result.per_task["accuracy"].isna().tolist() == [False, True, True]
    assert result.record["undefined_tasks"]["accuracy"] == 2
    assert set(result.predictions["source"]) == {"Köln.csv.gz", "Zürich.parquet", "São Paulo.xlsx"}
    # Labels that are blank and labels that are hidden are the same to a strategy.
    hidden = lf.run(data=frame, **ROLES, first_task="köln", strategy="source_only")
    assert sorted(hidden.predictions["score"]) == sorted(result.predictions["score"])


def test_a_yaml_benchmark_a_glob_and_dataframes_agree(frame, tmp_path):
    cities = {city: rows.drop(columns="city") for city, rows in frame.groupby("city")}
    for city, rows in cities.items():
        rows.to_csv(tmp_path / f"{city}.csv", index=False)
    (tmp_path / "b.yaml").write_text(
        "name: hiring\ndata: '*.csv'\nlabel: hired\nsensitive: sex\npositive: yes"
    )
    named = lf.run(tmp_path / "b.yaml", Linear)
    direct = lf.run(data=cities, label="hired", sensitive="sex", strategy=Linear)
    assert named.record["benchmark"] == "hiring"
    assert named.metrics == direct.metrics
    assert lf.run(config=named.record["config"]).metrics == named.metrics


def test_sensitive_columns_are_cut_and_crossed(frame):
    table = lf.tabulate(frame, **ROLES | {"sensitive": ["sex", "height"]}, cut=["height=170,178"])
    assert table.groups[:3] == (
        "Female & height<170",
        "Female & 170<=height<178",
        "Female & height>=178",
    )
    tall_men = (frame["sex"] == "Male") & (frame["height"] >= 178)
    assert (table.group == "Male & height>=178").tolist() == tall_men.tolist()
    assert list(table.features) == ["degree", "salary", "skill"]


def test_ids_are_left_out_with_a_notice_and_one_is_carried_along(frame):
    numbers = np.arange(len(frame))
    frame = frame.assign(
        email=[f"{n}@example.org" for n in numbers], line=numbers, customerId=numbers // 3 * 77
    )
    frame = frame.assign(body_mass_index=numbers % 60, account=10**8 + 7919 * numbers)
    frame["ref"] = [f"{n:05}" for n in numbers]
    result = lf.run(data=frame, **ROLES, id="ref", strategy="constant")
    assert [notice.split("'")[1] for notice in result.record["notices"]] == [
        "account",
        "customerId",
        "email",
        "line",
    ]
    assert result.predictions["ref"].tolist() == [f"{n:05}" for n in result.predictions["row"]]
    assert "line" in lf.tabulate(frame, **ROLES, numeric="line").features


def test_tiny_and_one_group_tasks_are_kept_and_reported(frame):
    frame.loc[[0], "city"] = "One row"
    frame.loc[frame.index[frame["sex"] == "Male"][-30:], "city"] = "Men only"
    result = lf.run(data=frame, **ROLES, strategy=QUICK_FARULI)
    assert len(result.order) == 5
    assert result.per_task.loc[["One row", "Men only"], "dp_gap"].isna().all()
    assert result.record["undefined_tasks"]["dp_gap"] == 2
    assert "one group are learned, but have no gap: Men only, One row" in "".join(
        result.record["notices"]
    )
    assert "Men only (30), One row (1)" in notices(lf.tabulate(frame, **ROLES, min_task_rows=40))


def test_rows_without_a_group_are_reported_and_north_america_is_not_blank(frame):
    frame["city"] = frame["city"].map({"Zürich": "EU", "Köln": "NA", "São Paulo": "LATAM"})
    frame.loc[[4, 9], "sex"] = ["NA", ""]
    table = lf.tabulate(frame, **ROLES)
    assert (table.tasks, len(table)) == (("EU", "LATAM", "NA"), len(frame) - 2)
    assert "Took NA in 'city' for a name" in notices(table)
    assert lf.tabulate(frame, **ROLES, missing="NA").tasks == ("EU", "LATAM")
    assert "2 row(s) where 'sex' is blank, the first on row 4" in notices(table)


def test_a_partly_labelled_task_is_learned_from_the_labels_it_has(frame):
    frame.loc[::4, "hired"] = None
    result = lf.run(data=frame, **ROLES, strategy=Linear, labelled="all")
    assert result.metrics["auc"] > 0.85
    assert (
        result.predictions["label"].isna().tolist() == (result.predictions["row"] % 4 == 0).tolist()
    )


def test_a_sentinel_is_blank_however_it_is_written(frame):
    frame["skill"] = frame["skill"].astype(str).mask(frame.index < 2, "-999.00")
    assert lf.tabulate(frame, **ROLES, missing="-999").features["skill"].isna().sum() == 2


def test_names_stay_text_and_constant_predictions_draw_a_warning(cli, frame, tmp_path):
    frame["city"] = frame["city"].map(
        {"Zürich": "=1+1", "Köln": "[bold]x[/b]", "São Paulo": ":smile:"}
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    _, out, _ = cli(
        "run",
        "--data",
        tmp_path / "a.csv",
        *ROLE_FLAGS,
        "--strategy",
        "constant",
        "--out",
        tmp_path / "r",
    )
    assert "Order: =1+1 > :smile: > [bold]x[/b]" in out
    assert "near-constant (over 98% alike) on 3 task(s)" in out
    assert pd.read_csv(tmp_path / "r/groups.csv")["task"][0] == "'=1+1"


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        ({}, "--label hierd", "label column 'hierd'. Did you mean 'hired'"),
        ({}, "--drop skil", "Did you mean 'skill'"),
        ({}, "--first-task Koln", "Did you mean 'Köln'"),
        ({}, "--positive maybe", "Choose from: "),
        ({}, "--task sex", "both --sensitive and --task"),
        ({}, "--sensitive height", "--cut 'height=25,60'"),
        ({}, "--cut height", "COLUMN=POINT"),
        ({}, "--period month", "'city' holds .* not a date"),
        ({}, "--drop skill height salary degree", "No feature"),
        ({}, "--benchmark adult", "not both"),
        (
            {"hired": lambda d: d["hired"].mask(d.index == 7, "Maybe")},
            "",
            r"3 values.*'Maybe' \(1\).*line 9",
        ),
        (
            {"hired": lambda d: d["hired"].map({"Yes": "in", "No": "out"})},
            "",
            "'hired'.*--positive",
        ),
        (
            {"hired": lambda d: d["hired"].mask(d["city"] == "Zürich", "No")},
            "",
            "'Zürich'.*'hired'.*--first-task",
        ),
        ({}, "--label salary", "'salary' has 3.. values"),
        ({"skill": 1e300}, "", "'skill' holds an infinite"),
        ({"hired": ""}, "", "'hired' has no value"),
        ({"sex": "Male"}, "", "'sex' has one group only"),
    ],
)
def test_a_mistake_gets_one_message_with_the_way_out(
    refusal, frame, tmp_path, change, words, message
):
    frame.assign(**change).to_csv(tmp_path / "a.csv", index=False)
    found = refusal(
        "run", "--data", tmp_path / "a.csv", *ROLE_FLAGS, "--strategy", "constant", *words.split()
    )
    assert pd.Series([found]).str.contains(message).item(), found


@pytest.mark.slow
def test_200_tasks():
    frame = applicants(6000).assign(city=np.arange(6000) % 200)
    result = lf.run(data=frame, **ROLES, strategy="constant", probes=False)
    assert result.order == [str(task) for task in range(200)]
    assert result.matrix("dp_gap").shape == (200, 200)


def test_a_table_shares_its_frames_numbers_and_outlives_a_change_to_them(frame):
    table = lf.tabulate(frame, **ROLES)
    assert np.shares_memory(table.features["skill"].to_numpy(), frame["skill"].to_numpy())
    before = table.fingerprint()
    frame.loc[0, "skill"] = 99.0
    assert table.fingerprint() == before
