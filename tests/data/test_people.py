"""``--split-by`` keeps each person's rows on one side."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.data.split import split_tasks
from support import ROLES, Linear, applicants, notices

VISITS = applicants(3000).assign(who=np.arange(3000) * 7 % 1000)


def sides(rows, seed=0):
    table = lf.tabulate(rows, **ROLES, split_by="who")
    side = np.full(len(rows), -1)
    for split in split_tasks(table, seed):
        for number, positions in enumerate(split):
            side[positions] = number
    return side


@given(st.integers(0, 2**32 - 1))
def test_a_person_is_on_one_side_in_every_task_and_the_shares_hold(seed):
    side = sides(VISITS, seed)
    assert (pd.Series(side).groupby(VISITS["who"]).nunique() == 1).all()
    assert np.bincount(side) / 3000 == pytest.approx([0.56, 0.14, 0.30], abs=0.06)
    # Two independent splits agree on the sum of the squared shares.
    assert (side == sides(VISITS, seed ^ 1)).mean() == pytest.approx(0.423, abs=0.06)


def test_the_side_depends_on_the_person_alone_however_it_is_written():
    other = VISITS[::-1][:2000].assign(who=lambda rows: rows["who"].map("{:05}".format), city="a")
    assert sides(other).tolist() == sides(VISITS)[::-1][:2000].tolist()
    # A stored run is only the same run while this holds.
    assert "".join(map(str, sides(VISITS)[:20])) == "20021002000002110202"


def test_rows_without_a_person_are_split_one_by_one():
    rows = VISITS.assign(who=VISITS["who"].mask(VISITS.index < 1500))
    assert np.bincount(sides(rows)[:1500]) / 1500 == pytest.approx([0.56, 0.14, 0.3], abs=0.05)
    assert "blank in 1,500 row(s)" in notices(lf.tabulate(rows, **ROLES, split_by="who"))


def test_noise_that_is_learned_by_heart_no_longer_scores():
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(300, 30))).add_prefix("f")
    people = people.assign(
        who=people.index, sex=["f", "m"] * 150, hired=random.integers(2, size=300)
    )
    options = {
        "data": pd.concat([people.assign(city="a")] * 5),
        **ROLES,
        "id": "who",
        "probes": False,
    }
    with pytest.raises(lf.DataError, match="add --split-by 'who'"):
        lf.run(strategy="source_only", **options)
    leaky = lf.run(strategy="source_only", **options, vouch=["who", "rows"])
    fair = lf.run(strategy="source_only", **options, split_by="who")
    assert leaky.metrics["auc"] > 0.8
    assert [one["kind"] for one in leaky.record["doubts"]] == ["repeated people", "repeated rows"]
    assert fair.metrics["auc"] == pytest.approx(0.5, abs=0.15)
    assert fair.record["notices"] == []
    assert fair.record["data_fingerprint"] != leaky.record["data_fingerprint"]


def test_a_task_learned_later_tests_the_same_people(tmp_path):
    options = {"split_by": "who", "id": "who", "strategy": Linear, "probes": False}
    first = lf.run(data=VISITS, **ROLES, **options, out=tmp_path / "run")
    model = lf.load(first.folder)
    later = model.learn(VISITS[:1000], task_name="Oslo", out=tmp_path / "later")
    assert set(later.predictions["who"]) == set(first.predictions["who"])
    assert len(model.predict(VISITS.drop(columns="who"))) == 3000
    with pytest.raises(lf.DataError, match="--split-by column 'who'"):
        model.learn(VISITS.drop(columns="who"), task_name="Oslo", out=tmp_path / "none")


@pytest.mark.parametrize("name", ["city", "hired", "sex"])
def test_it_cannot_be_a_column_with_another_role(name):
    with pytest.raises(lf.ConfigError, match="and --split-by"):
        lf.tabulate(VISITS, **ROLES, split_by=name)
