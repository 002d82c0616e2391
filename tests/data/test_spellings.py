"""One value is one value however it is spelt, and a real value is not taken for a blank."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.readers.spellings import matches, preferred
from support import ROLES, Linear, applicants, notices

PAIRS = [
    (0, 1),
    (False, True),
    ("no", "yes"),
    ("N", "Y"),
    ("f", "t"),
    ("FALSE", "TRUE"),
    (0.0, 1.0),
]
CLEAN = applicants().assign(owner=lambda rows: rows["skill"] > 0)
FLAGS = {"owner": CLEAN["owner"], "hired": CLEAN["hired"] == "Yes", "sex": CLEAN["sex"] == "Male"}


def spelt(pair):
    return CLEAN.assign(
        **{n: flag.map(dict(zip((False, True), pair, strict=True))) for n, flag in FLAGS.items()}
    )


def trained(data, folder, **roles):
    lf.run(data=data, **ROLES | roles, strategy=Linear, probes=False, out=folder)
    return lf.load(folder)


def scores(model, data):
    return model.predict(data)["score"].tolist()


@given(st.permutations(PAIRS), st.sampled_from(["csv", "parquet"]))
def test_each_file_may_spell_yes_and_no_its_own_way(tmp_path_factory, pairs, suffix):
    folder = tmp_path_factory.mktemp("files")
    for city, pair in zip(CLEAN["city"].unique(), pairs, strict=False):
        rows = spelt(pair)[CLEAN["city"] == city].drop(columns="city")
        getattr(rows, f"to_{suffix}")(folder / f"{city}.{suffix}", index=False)
    table = lf.tabulate(folder, label="hired", sensitive="sex")
    order = CLEAN.sort_values("city", kind="stable").index
    owner = table.features["owner"]
    assert owner.cat.codes.tolist() == FLAGS["owner"][order].tolist()
    assert table.label.tolist() == FLAGS["hired"][order].tolist()
    assert table.group.codes.tolist() == FLAGS["sex"][order].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("learned", PAIRS[:4])
def test_new_rows_may_spell_them_another_way(tmp_path, learned):
    model = trained(spelt(learned), tmp_path / "run", sensitive_input=True)
    expected = scores(model, spelt(learned))
    for pair in PAIRS:
        assert scores(model, spelt(pair)) == expected
    again = {"task_name": "Oslo", "vouch": "rows"}
    later = [model.learn(spelt(p), **again, out=tmp_path / str(p[0])) for p in PAIRS[1:3]]
    assert later[0].metrics == later[1].metrics


def test_crossed_groups_and_tasks_go_by_the_same_rule(tmp_path):
    roles = {"sensitive": ["sex", "degree"], "task": "owner", "first_task": "yes"}
    mixed = pd.concat([spelt((False, True))[:200], spelt((0, 1))[200:].astype(object)])
    table = lf.tabulate(mixed, **ROLES | roles)
    assert table.fingerprint() == lf.tabulate(spelt((False, True)), **ROLES | roles).fingerprint()
    assert "In 'owner', read '1' as 'True'" in notices(table).replace("'0' as 'False', ", "")
    strategy = {"name": "group_threshold", "epochs": 2, "small_task_rows": 0}
    lf.run(data=mixed, **ROLES | roles, strategy=strategy, probes=False, out=tmp_path)
    model = lf.load(tmp_path)
    assert scores(model, spelt(("N", "Y"))) == scores(model, mixed)


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ("f m 0 1", 4),
        ("0 1 2 no", 4),
        ("n s 0 1", 4),
        ("f n", 2),
        ("f 0 1", 3),
        ("-1 0 1 yes", 4),
        ("a b f n t y", 6),
        ("2024.1 2024.10", 2),
        ("yes no y n unknown", 3),
        ("y n u yes no", 3),
        ("no se dk 0", 4),
        ("t 1 0 ab", 4),
        ("1.5 1.50 15 150 x", 4),
        ("7 007 70 0 00", 3),
        ("2024-01-01 2024-01-01t00:00:00 2024-01-01t01:00:00", 2),
    ],
)
def test_company_decides_what_is_the_same(keys, kept):
    assert len(set(preferred(keys.split()).values())) == kept


def test_padding_matters_only_if_one_file_tells_by_it():
    roles = {"label": "hired", "sensitive": "sex", "categorical": "code", "vouch": "rows"}
    rows = CLEAN[:120]
    files = {"a": rows.assign(code=["01", "2.50"] * 60), "b": rows.assign(code=[1, 2.5] * 60)}
    assert lf.tabulate(files, **roles).features["code"].cat.codes.tolist() == [0, 1] * 120
    table = lf.tabulate(files | {"c": rows.assign(code=["01", "1"] * 60)}, **roles)
    assert table.features["code"].nunique() == 3
    assert "'01', '1' are kept apart" in notices(table)


def test_a_doubtful_match_is_no_match():
    assert matches(["0", "1"], ["F"]) == [None]
    assert matches(["0", "1", "False", "True"], ["true", "1", "yes"]) == ["True", "1", None]
    assert matches(["01", "02"], ["2", "3"]) == ["02", None]


def test_yes_is_no_count(tmp_path):
    model = trained(CLEAN.assign(owner=np.arange(360) % 4), tmp_path)
    with pytest.raises(lf.DataError, match=r"'owner' holds 'yes' .* not a number"):
        model.predict(CLEAN.assign(owner="yes"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "values", [["NA", "US", "DE"], ["NAT", "LAB", "GRN"], ["-", "+", "0"], ["--", "-", "++"]]
)
def test_company_shows_a_blank_to_be_a_value(tmp_path, values):
    rows = CLEAN.assign(code=[*values, ""] * 90)
    table = lf.tabulate(rows, **ROLES)
    assert table.features["code"].astype(object).fillna("").tolist() == rows["code"].tolist()
    assert f"Took {values[0]} in 'code' for a name" in notices(table)
    model = trained(rows, tmp_path)
    assert scores(model, rows[:1]) == scores(model, rows)[:1]
    assert scores(model, rows[:1]) != scores(model, rows[:1].assign(code=""))
    blanked = lf.tabulate(rows, **ROLES, missing=values[0]).features["code"]
    assert blanked.isna().sum() == 180


def test_a_group_that_a_run_took_for_a_blank_stays_one(tmp_path):
    model = trained(CLEAN.assign(sex=["LAB", "GRN"] * 180), tmp_path / "run")
    new = CLEAN.assign(sex=["LAB", "GRN", "NAT"] * 120)
    later = model.learn(new, task_name="Oslo", out=tmp_path / "later")
    assert "Left out 120 row(s) where 'sex' is blank" in "".join(later.record["notices"])


def test_a_label_of_signs_has_two_classes_and_na_is_no_label():
    signs = CLEAN.assign(hired=np.where(FLAGS["hired"], "+", "-"))
    assert lf.tabulate(signs, **ROLES, positive="+").label.tolist() == FLAGS["hired"].tolist()
    coded = CLEAN.assign(hired=["PASS", "FAIL", "NA"] * 120)
    assert np.isnan(lf.tabulate(coded, **ROLES, positive="PASS").label).sum() == 120


@pytest.mark.slow
@pytest.mark.parametrize(
    "values", [["Nan", "Phrae", "Tak"], ["NA", "US", "DE"], ["None", "1", "2"], ["-", "5", "7"]]
)
def test_a_doubtful_blank_gets_a_notice_whose_advice_works(cli, tmp_path, values):
    CLEAN.assign(odd=values * 120).to_csv(tmp_path / "a.csv", index=False)
    table = lf.tabulate(tmp_path / "a.csv", **ROLES)
    assert table.features["odd"].isna().sum() == 120
    advice = table.notices[0].rstrip(".").split()[-1]
    words = [f"--{role}={name}" for role, name in ROLES.items()]
    words += ["--strategy", "source_only", "--out", tmp_path / "run", advice]
    assert cli("run", "--data", tmp_path / "a.csv", *words)[0] == 0
    kept = lf.tabulate(tmp_path / "a.csv", **ROLES, not_missing=values[0])
    assert kept.features["odd"].tolist() == values * 120
    assert lf.load_result(tmp_path / "run").record["data_fingerprint"] == kept.fingerprint()


def test_crossed_names_that_would_collide_stay_apart(tmp_path):
    rows = CLEAN.assign(a=["x & y", "x", "x"] * 120, b=["z", "y & z", "z"] * 120)
    model = trained(rows, tmp_path, sensitive=["a", "b"], sensitive_input=True)
    groups = lf.load_result(tmp_path).predictions.set_index("row")["group"]
    assert groups.groupby(groups.index % 3).unique().map(list).tolist() == [
        ["(x & y) & z"],
        ["x & (y & z)"],
        ["x & z"],
    ]
    assert [scores(model, rows.iloc[[at]])[0] for at in range(3)] == scores(model, rows)[:3]
