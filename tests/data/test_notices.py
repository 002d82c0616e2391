"""What a user would want to hear of is said, and clean data draws no remark."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from support import ROLE_FLAGS, ROLES, Linear, applicants, notices

CLEAN = applicants()
REPEATING = np.arange(360) // 3 * 977
ID_NAMES = (
    "patient_no,PatientNumber,userid,id_student,ID1,MRN,case_num,CUSTOMER-CODE,ssn,subject,"
    "Record #,Account No.,guid,email,SK_ID_CURR"
)
WORDS = [*ROLE_FLAGS, "--strategy", "fair_projection"]
OUTCOMES = np.resize(["left", "passed", "failed", "merit"], 360)


def told(rows, **roles):
    return notices(lf.tabulate(rows, **ROLES | roles))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rows = CLEAN.assign(salary=CLEAN["salary"].mask(CLEAN.index % 7 == 0))
    folder = tmp_path_factory.mktemp("run")
    return lf.load(lf.run(data=rows, **ROLES, strategy=Linear, probes=False, out=folder).folder)


@given(st.integers(0, 1000), st.sampled_from([300, 2000]))
def test_clean_data_draws_no_notice(seed, rows):
    random = np.random.default_rng(seed + 1)
    more = {"age": random.integers(18, 90, rows), "town": random.integers(rows // 8, size=rows)}
    data = applicants(rows, seed).assign(**more)
    assert [
        n for n in lf.tabulate(data, **ROLES, categorical="town").notices if "50" not in n
    ] == []


@pytest.mark.parametrize("name", ID_NAMES.split(","))
@pytest.mark.parametrize("form", [float, "p{}".format])
def test_an_id_by_any_usual_name_is_no_feature(name, form):
    ids = pd.Series(REPEATING).map(form).mask(CLEAN.index == 5)
    table = lf.tabulate(CLEAN.assign(**{name: ids}), **ROLES, vouch=name)
    assert name not in table.features
    assert f"Left out {name!r}" in notices(table)


@pytest.mark.parametrize(
    "name", ["paid", "valid", "number_of_visits", "num_rooms", "acid", "zip_code", "casino"]
)
def test_a_measure_is_not_an_id(name):
    assert name in lf.tabulate(CLEAN.assign(**{name: REPEATING}), **ROLES).features


@pytest.mark.parametrize("name", ["claim_num", "Employee", "id_score"])
def test_nor_is_a_count_whose_name_could_be_either(name):
    assert told(CLEAN.assign(**{name: CLEAN.index // 3})) == ""


def test_a_feature_that_is_blank_in_a_whole_task_is_named():
    def blank_in(city):
        return told(CLEAN.assign(skill=CLEAN["skill"].mask(CLEAN["city"] == city)))

    assert "'skill' is blank in every labelled row of the first task" in blank_in("Zürich")
    assert "'skill' is blank in every row of some tasks, which go without it: Köln" in blank_in(
        "Köln"
    )


@pytest.mark.parametrize(
    ("blank", "message"),
    [
        ({"skill": np.nan}, "'skill' is blank in 360 of 360 row(s), and never was"),
        ({"degree": CLEAN["degree"][3:]}, "'degree' is blank in 3 of 360 row(s), and never was"),
        ({"salary": None}, "'salary' is blank in all 360 rows"),
    ],
)
def test_so_is_one_that_is_blank_in_new_rows(model, caplog, tmp_path, blank, message):
    model.predict(CLEAN)
    assert caplog.text == ""
    model.predict(CLEAN.assign(**blank), allow_drift=True)
    assert message in caplog.text
    later = model.learn(
        CLEAN.assign(**blank), allow_drift=True, vouch="rows", task_name="Oslo", out=tmp_path
    )
    assert message in "".join(later.record["notices"])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ",Total,,57473.9,\n"),
        ("", "Grand total,1,2,3,\nMean,1,2,3,\n"),
        (",,-,-,-\n", ""),
        ("", "Subtotal,1,2,3,all\nMean,1,2,3,all\n"),
        (",z,cm,EUR,\n", "Subtotal,1,2,3,\n"),
    ],
)
def test_totals_and_units_are_not_scored(model, tmp_path, caplog, before, after):
    header, body = CLEAN.iloc[:30, :5].to_csv(index=False).split("\n", 1)
    (tmp_path / "a.csv").write_text(f"{header}\n{before}{body}{after}")
    predicted = model.predict(tmp_path / "a.csv")
    assert predicted["score"].tolist() == model.predict(CLEAN[:30])["score"].tolist()
    assert "a.csv: left out" in caplog.text


@pytest.mark.parametrize("first", ["Köln,,,,BSc", "Total Gym,1,2,,", "Average,1,2,,", ",NA,NA,NA,"])
def test_a_person_with_gaps_or_an_odd_name_is_scored(model, tmp_path, first):
    header, body = CLEAN.iloc[:30, :5].to_csv(index=False).split("\n", 1)
    (tmp_path / "a.csv").write_text(f"{header}\n{first}\n{body}")
    assert len(model.predict(tmp_path / "a.csv")) == 31


@pytest.mark.parametrize("word", ["Total", "knee total", "Average"])
@pytest.mark.parametrize("every", [2, 40])
def test_a_category_that_is_called_total_loses_no_row(tmp_path, word, every):
    plan = np.where(CLEAN.index % every == every - 1, word, "part")
    rows = CLEAN.assign(city=CLEAN.index % 3, sex=(CLEAN["sex"] == "Male") * 1, degree=plan)
    rows = rows.assign(skill=rows["skill"].mask(plan == word))
    rows = rows.sort_values("degree", key=lambda degree: degree == word)
    rows.to_csv(path := tmp_path / "a.csv", index=False)
    assert len(lf.tabulate(path, **ROLES)) == 360
    lf.run(data=path, **ROLES, strategy="constant", out=tmp_path / "run")
    rows.iloc[[0, 1, -1]].assign(sex=[0, 1, None]).to_csv(path, index=False)
    assert len(lf.load(tmp_path / "run").predict(path)) == 3


def test_a_first_row_of_declared_blanks_is_no_units(model, tmp_path):
    (tmp_path / "a.csv").write_text("skill,height,salary,degree\nunknown,,,\n1,2,3,BSc\n")
    assert len(model.predict(tmp_path / "a.csv", missing="unknown")) == 2


def test_an_encoding_is_named_and_a_run_remembers_the_one_it_was_given(cli, tmp_path, caplog):
    rows = CLEAN.assign(
        city="a", degree=CLEAN["degree"].map({"BSc": "男", "MSc": "女", "École": "中"})
    )
    rows.to_csv(path := tmp_path / "a.csv", index=False, encoding="gbk")
    assert "was read as Windows-1252. If" in told(path)
    assert told(path, encoding="gbk") == ""
    words = [*WORDS, "--data", path, "--out", tmp_path / "run"]
    assert cli("run", *words, "--encoding", "GBK")[0] == 0
    rows.to_csv(tmp_path / "utf8.csv", index=False)
    assert "though it looks like UTF-8" in told(tmp_path / "utf8.csv", encoding="latin-1")
    rows.to_csv(tmp_path / "utf16.csv", index=False, encoding="utf-16")
    assert told(tmp_path / "utf16.csv", encoding="gbk") == ""
    model = lf.load(tmp_path / "run")
    for data in (path, tmp_path / "utf8.csv"):
        assert model.predict(data)["score"].tolist() == model.predict(rows)["score"].tolist()
    assert "has not seen" not in caplog.text


@pytest.mark.parametrize("name", ["gkb", "hex"])
def test_an_unknown_encoding_is_refused(tmp_path, name):
    CLEAN.to_csv(tmp_path / "a.csv")
    with pytest.raises(lf.ConfigError, match=f"Unknown --encoding '{name}'"):
        told(tmp_path / "a.csv", encoding=name)


@pytest.mark.parametrize("option", ["sheet", "encoding"])
def test_an_option_for_another_kind_of_file_is_not_ignored_in_silence(option):
    assert f"--{option} had no effect" in told(CLEAN, **{option: "ascii"})


def test_columns_of_one_name_that_differ_can_be_dropped(tmp_path):
    rows = CLEAN.assign(other=1.5).rename(columns={"other": "skill"})
    expected = lf.tabulate(CLEAN, **ROLES, drop="skill").fingerprint()
    assert lf.tabulate(rows, **ROLES, drop="skill").fingerprint() == expected


@pytest.mark.parametrize(
    ("positive", "meant"),
    [
        (["left"], ["not left", "left"]),
        (["Merit", "passed"], ["not merit or passed", "merit or passed"]),
    ],
)
def test_positive_sets_some_values_against_the_rest(cli, tmp_path, positive, meant):
    CLEAN.assign(hired=OUTCOMES).to_csv(path := tmp_path / "a.csv", index=False)
    words = [*WORDS, "--data", path, "--out", tmp_path / "run"]
    assert "'failed' (90)" in cli("run", *words, "--positive", *positive)[2]
    model = lf.load(tmp_path / "run")
    new = applicants(seed=1).assign(hired=np.where(CLEAN.index % 5, OUTCOMES, "absent"))
    with pytest.raises(lf.DataError, match=r"has not seen 'absent'.*--missing.*--vouch 'hired'"):
        model.learn(new, task_name="Oslo", out=tmp_path / "later")
    later = model.learn(new, task_name="Oslo", vouch="hired", out=tmp_path / "later")
    assert "has not seen the label 'absent'" in "".join(later.record["notices"])
    for result, labels in (
        (lf.load_result(model.folder), OUTCOMES),
        (later, new["hired"].to_numpy()),
    ):
        rows = result.predictions
        assert (
            rows["label"].tolist()
            == np.isin(labels[rows["row"]], [p.lower() for p in positive]).tolist()
        )
    assert model.label_values == meant


def test_predictions_carry_the_labels_own_values(tmp_path):
    label = (1 + (CLEAN["hired"] == "Yes")).mask(CLEAN.index % 4 == 0)
    rows = CLEAN.assign(hired=label)
    lf.run(data=rows, **ROLES, positive=2, strategy=Linear, probes=False, out=tmp_path)
    stored = lf.load_result(tmp_path).predictions
    assert stored["label_value"].astype(float).equals(label[stored["row"]].reset_index(drop=True))
    for table in (stored, lf.load(tmp_path).predict(rows)):
        assert table["predicted_value"].tolist() == (table["prediction"] + 1).astype(str).tolist()


def scenario_of(labels):
    benchmarks = lf.import_avalanche().benchmarks

    def dataset(rows):
        y = torch.tensor(labels[rows.index])
        tensors = torch.utils.data.TensorDataset(torch.tensor(rows[["skill"]].to_numpy()), y)
        group = benchmarks.utils.DataAttribute(list(rows["sex"]), "sex")
        return benchmarks.utils.AvalancheDataset([tensors], data_attributes=[group])

    return benchmarks.benchmark_from_datasets(train=[dataset(CLEAN[:200]), dataset(CLEAN[200:])])


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([-1, 1], {}, [0, 1]),
        ([-1, 0, 1], {}, [np.nan, 0, 1]),
        ([1, 2], {"positive": 2}, [0, 1]),
        ([3, 5, 7, -1], {"positive": [3, 7]}, [1, 0, 1, np.nan]),
        ([-1.0, 0.5, 2.0], {"target": "numeric"}, [-1, 0.5, 2]),
    ],
)
def test_an_avalanche_benchmark_may_have_other_labels(values, options, expected):
    table = lf.FromAvalanche(scenario_of(np.resize(values, 360)), "sex", **options).load()
    np.testing.assert_array_equal(table.label, np.resize(expected, 360))
    assert ("Took -1 for no label" in notices(table)) == np.isnan(expected).any()
