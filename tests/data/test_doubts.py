"""What would flatter a score is refused until it is settled, and honest data is let through."""

import numpy as np
import pandas as pd
import pytest

import lifelong_fair as lf
from support import GRADE_ROLES, ROLE_FLAGS, ROLES, Linear, applicants, graded, stripes

CLEAN, GRADED = applicants(900), graded()
DRAW, NOISE = np.random.default_rng(1).random(900), np.random.default_rng(2).normal(size=900)
HIRED, MALE = (CLEAN["hired"] == "Yes") * 1, (CLEAN["sex"] == "Male") * 1
PAY = CLEAN.assign(hired=CLEAN["skill"] + NOISE)
NUMERIC = ROLES | {"target": "numeric"}
COPIES = {
    "recoded": lambda flag: flag.map({0: "open", 1: "shut"}),
    "inverted": lambda flag: 7 - flag,
    "in codes out of order": lambda flag: flag + 2 * (DRAW * 3).astype(int),
    "with noise added": lambda flag: flag + 0.15 * NOISE,
    "wrong in one row of 25": lambda flag: flag ^ (DRAW < 0.04),
    "mostly blank": lambda flag: flag.where(DRAW < 0.3),
    "often unknown": lambda flag: flag.astype(str).where(DRAW < 0.5, "not yet"),
    "beside two other values": lambda flag: flag.where(DRAW < 0.7, 2 + (NOISE > 0)),
    "until the last task": lambda flag: flag.where(CLEAN["city"] != "Köln", 2 + (NOISE > 0)),
    "in the first task": lambda flag: flag.where(CLEAN["city"] == "Zürich", 1 * (NOISE > 0)),
    "by being blank": lambda flag: CLEAN["salary"].where(flag == 1),
    "by being filled for some": lambda flag: CLEAN["salary"].where((flag == 1) & (DRAW < 0.6)),
}


def doubts(rows, roles=ROLES, **more):
    return [(one.kind, *one.columns) for one in lf.tabulate(rows, **roles | more).doubts]


def visits(people=150, each=6):
    """A person keeps their sex and mostly their outcome. Nothing else of theirs repeats."""
    who = np.arange(people * each) % people
    hired = np.where((HIRED[who] == 1) ^ (DRAW[: len(who)] < 0.1), "Yes", "No")
    return CLEAN[: len(who)].assign(sex=CLEAN["sex"].to_numpy()[who], hired=hired), who


@pytest.mark.parametrize("form", COPIES)
@pytest.mark.parametrize(("what", "flag"), [("label", HIRED), ("group", MALE)])
def test_a_copy_is_refused_until_it_is_dropped_or_vouched_for(what, flag, form):
    rows = CLEAN.assign(copy=COPIES[form](flag))
    with pytest.raises(lf.DataError, match=f"The {what} can be .*--drop 'copy'.*--vouch 'copy'"):
        doubts(rows)
    assert doubts(rows, drop="copy") == []
    assert doubts(rows, vouch="COPY") == [(f"copy of the {what}", "copy")]


@pytest.mark.parametrize(
    ("rows", "roles", "copy"),
    [
        (GRADED, GRADE_ROLES, GRADED["grade"].map(ord) + DRAW / 2),
        (GRADED, GRADE_ROLES, GRADED["grade"].str.lower().where(DRAW > 0.03, "a")),
        (GRADED, GRADE_ROLES, GRADED["grade"] == "C"),
        (PAY, NUMERIC, np.exp(-PAY["hired"]) * (1 + DRAW / 10)),
        (PAY, NUMERIC, PAY["hired"].where(DRAW < 0.3)),
        (PAY, NUMERIC, PAY["hired"].where(DRAW > 0.05, 0)),
        (PAY, NUMERIC, pd.cut(PAY["hired"], [-9, -1, 1, 9], labels=["low", "fair", "high"])),
        (CLEAN, ROLES | {"sensitive": ["sex", "degree"]}, CLEAN["degree"] == "MSc"),
        (CLEAN, ROLES | {"sensitive": "height", "cut": "height=168,178"}, CLEAN["height"] / 2.54),
    ],
)
def test_so_is_one_of_many_classes_of_a_number_or_of_one_sensitive_column(rows, roles, copy):
    assert doubts(rows, roles) in ([], [("near copy of the group", "height")])
    with pytest.raises(lf.DataError, match="--drop 'copy'"):
        doubts(rows.assign(copy=copy), roles)


def test_flags_that_are_a_copy_only_together_are_named_together():
    flags = pd.get_dummies(2 * HIRED + (DRAW < 0.5), prefix="end")
    with pytest.raises(lf.DataError, match="--drop 'end_0' 'end_1' 'end_2' 'end_3'"):
        doubts(CLEAN.join(flags))


def test_an_honestly_strong_feature_is_let_through_and_a_very_strong_one_is_doubted():
    assert doubts(CLEAN.assign(score=2 * HIRED + NOISE, passed=HIRED ^ (DRAW < 0.2))) == []
    assert doubts(CLEAN.assign(score=3 * HIRED + NOISE)) == [("near copy of the label", "score")]
    # Every fraud is a transfer, and most transfers are none.
    rare = CLEAN.assign(hired=DRAW < 0.03, transfer=DRAW < 0.1)
    assert doubts(rare) == []
    # As in Adult: most men are husbands, and few women are wives.
    spouse = MALE.map({0: "wife", 1: "husband"})
    role = spouse.where(DRAW < 0.15 + 0.45 * MALE, np.resize(list("abc"), 900))
    assert doubts(CLEAN.assign(role=role)) == []


def test_a_strong_flag_is_not_taken_for_a_copy_in_a_small_task_and_an_exact_one_is():
    rows, label = CLEAN[:80].assign(city="a"), HIRED[:80]
    assert doubts(rows.assign(flag=label ^ (rows.index < 4))) == [
        ("near copy of the label", "flag")
    ]
    with pytest.raises(lf.DataError, match="--drop 'flag'"):
        doubts(rows.assign(flag=label)[:40])


@pytest.mark.parametrize(
    ("name", "form", "roles"),
    [
        ("customer_id", int, {}),
        ("PatientNo", "p{}".format, {"drop": "PatientNo"}),
        ("full name", "Ann {}".format, {}),
        ("Kunde", int, {}),
        ("Kunde", "k{}".format, {}),
        ("file", int, {"id": "file"}),
    ],
)
def test_people_who_repeat_are_refused_until_the_split_is_by_them(name, form, roles):
    rows, who = visits()
    rows = rows.assign(**{name: list(map(form, who))})
    # In the second, each person is once in each task.
    for data in (rows, rows.assign(city=np.arange(900) // 150)):
        with pytest.raises(lf.DataError, match=f"--split-by '{name}'.*--vouch '{name}'"):
            doubts(data, **roles)
        assert doubts(data, **roles, split_by=name) == []


def test_a_split_by_loan_does_not_settle_customers_and_a_few_repeats_are_only_doubted():
    rows, who = visits()
    with pytest.raises(lf.DataError, match="--split-by 'customer_id'"):
        doubts(rows.assign(customer_id=who, loan=rows.index), split_by="loan")
    few = pd.concat([CLEAN, CLEAN[:4]]).assign(customer_id=np.arange(904) % 900)
    assert doubts(few) == [("a few repeated people", "customer_id")]


def test_people_are_found_in_the_index_which_is_no_feature():
    rows, who = visits()
    rows = rows.set_axis(pd.Index(who, name="customer_id"))
    with pytest.raises(lf.DataError, match="--split-by 'customer_id'"):
        doubts(rows)
    assert doubts(rows, split_by="customer_id") == []
    assert doubts(rows, vouch="customer_id") == [("repeated people", "customer_id")]
    levels = {
        "kind": who % 3,
        "band": pd.cut(DRAW, 80),
        "day": pd.period_range("2020", periods=900),
    }
    indexed = CLEAN.set_axis(pd.MultiIndex.from_frame(pd.DataFrame(levels)))
    assert lf.tabulate(indexed, **ROLES).fingerprint() == lf.tabulate(CLEAN, **ROLES).fingerprint()


@pytest.mark.parametrize("as_text", [False, True])
def test_people_with_no_id_are_found_though_their_rows_differ(as_text):
    who = np.arange(900) % 150
    words = pd.DataFrame(np.random.default_rng(0).choice(list("abcd"), (900, 12))).add_prefix("q")
    rows = words.join(CLEAN[list(ROLES.values())]) if as_text else CLEAN
    varying = {} if as_text else {"balance": DRAW, "visit": np.arange(900) // 150}
    with pytest.raises(lf.DataError, match=r"Remove the 750 repeats.*--vouch rows"):
        doubts(rows.iloc[who].assign(amount=NOISE, **varying))


def test_repeats_without_labels_or_test_rows_flatter_nothing():
    rows, who = visits()
    rows = rows.assign(customer_id=who)
    assert doubts(rows.assign(hired=rows["hired"][:150])) == []
    assert "doubts" not in lf.run(data=rows, **ROLES, strategy="constant", all_rows=True).record
    with pytest.raises(lf.DataError, match="--split-by 'customer_id'"):
        lf.run(data=rows, **ROLES, strategy="constant")


def test_what_repeats_and_is_no_person_is_let_through():
    place = (DRAW * 120).astype(int)
    rows = CLEAN.assign(branch_id=place, postcode=[f"AB{at}" for at in place], name=place)
    assert doubts(rows.sort_values("sex")) == []
    assert doubts(CLEAN.assign(id=CLEAN.groupby("city").cumcount()), id="id") == []
    assert doubts(CLEAN.assign(id=CLEAN.index % 300, client=place % 80)) == []
    assert doubts(CLEAN.assign(customer_id=CLEAN.index * (DRAW > 0.03))) == []
    coarse = CLEAN.assign(skill=CLEAN["skill"].round(), height=CLEAN["height"] // 5, salary=1)
    assert doubts(coarse) == []
    thin = CLEAN.assign(**{n: CLEAN[n].where(DRAW > 0.2) for n in ("skill", "height", "salary")})
    assert doubts(thin) == []
    assert doubts(CLEAN.assign(scan=[b"\xff" * at for at in place]), drop="scan") == []


@pytest.mark.parametrize("as_text", [False, True])
def test_rows_that_repeat_with_no_id_are_refused(as_text):
    words = pd.DataFrame(np.random.default_rng(0).choice(list("abcd"), (900, 12))).add_prefix("q")
    rows = words.join(CLEAN[list(ROLES.values())]) if as_text else CLEAN
    rows = pd.concat([rows, rows[:40].assign(city="Köln")])
    with pytest.raises(lf.DataError, match=r"Remove the 40 repeats.*--vouch rows"):
        doubts(rows)
    assert doubts(rows, vouch="rows") == [("repeated rows",)]


def test_images_that_repeat_are_refused():
    roles = stripes(60)
    rows = pd.concat([roles.pop("data")] * 2).assign(light=DRAW[:120])
    with pytest.raises(lf.DataError, match="--split-by 'image'"):
        doubts(rows, roles)
    assert doubts(rows, roles, split_by="image") == []


def test_texts_that_repeat_are_refused_unless_they_are_a_few_words(pretrained):
    rows, who = visits(30, 4)
    with pytest.raises(lf.DataError, match="--split-by 'note'"):
        doubts(rows.assign(note=[f"I have {at} years behind me." for at in who]), text="note")
    assert doubts(CLEAN[:120].assign(note=[f"room {at}" for at in who]), text="note") == []


@pytest.mark.parametrize(
    ("name", "codes"), [("sex", {"Male": "a", "Female": "b"}), ("degree", {"BSc": 1, "MSc": 2})]
)
def test_a_column_that_is_coded_otherwise_in_a_later_task_is_refused(name, codes):
    recoded = CLEAN[name].map(codes).fillna(3).astype(str).str.removesuffix(".0")
    rows = CLEAN.assign(**{name: CLEAN[name].where(CLEAN["city"] != "Köln", recoded)})
    with pytest.raises(lf.DataError, match=f"write them alike.*--vouch '{name}'"):
        doubts(rows)


def test_but_each_task_may_have_branches_of_its_own():
    rows = CLEAN.assign(branch=CLEAN["city"] + CLEAN["degree"])
    assert doubts(rows) == [("other values in later tasks", "branch")]


@pytest.mark.parametrize(
    ("values", "odd", "roles"),
    [
        (["paid", "lost"] * 4 + ["Pending"], "Pending", {"positive": "paid"}),
        (["passed", "failed"] * 150 + ["pased"], "pased", {"target": "classes"}),
        ([0, 1, 2, -1], "-1", {"target": "classes"}),
    ],
)
def test_a_label_that_may_be_none_is_refused(values, odd, roles):
    rows = CLEAN.assign(hired=np.resize(values, 900))
    with pytest.raises(lf.DataError, match=f"--missing='{odd}'.*--vouch 'hired'"):
        doubts(rows, **roles)
    assert doubts(rows, **roles, missing=odd) == []


def test_a_scale_about_zero_a_rare_class_and_a_late_first_period_are_only_doubted():
    scale = CLEAN.assign(hired=np.resize([-1, 0, 1], 900))
    assert doubts(scale, target="classes") == [("value that may be no label", "hired")]
    rare = CLEAN.assign(hired=CLEAN["hired"].where(CLEAN.index > 3, "withdrew"))
    assert doubts(rare, target="classes") == [("rare class", "hired")]
    dated = CLEAN.assign(city=np.where(DRAW < 0.3, "2024-01-15", "2024-02-15"))
    assert doubts(dated, period="month") == [("later period first", "city")]


def test_a_vouched_copy_of_the_group_counts_as_seeing_it_and_needs_no_group_to_predict(tmp_path):
    rows = CLEAN.assign(title=MALE.map({0: "Ms", 1: "Mr"}))
    record = lf.run(data=rows, **ROLES, vouch="title", strategy="constant", out=tmp_path).record
    assert record["sees_group"]
    assert record["doubts"] == [
        {"kind": "copy of the group", "columns": ["title"], "vouched": True}
    ]
    assert len(lf.load(tmp_path).predict(rows.drop(columns="sex"))) == 900


def test_learn_refuses_them_too_and_remembers_what_was_vouched_for(cli, refusal, tmp_path):
    lf.run(data=CLEAN, **ROLES, strategy="constant", out=tmp_path / "0")
    CLEAN.assign(height=170 + MALE).drop(columns="city").to_csv(
        path := tmp_path / "a.csv", index=False
    )
    words = "learn", tmp_path / "0", "--data", path, "--out", tmp_path / "1"
    assert "That takes a new run." in refusal(*words)
    assert cli(*words, "--vouch", "height")[0] == 0
    model = lf.load(tmp_path / "1")
    assert model.learn(path, task_name="b", all_rows=True, out=tmp_path / "2").record["sees_group"]
    later = model.learn(applicants(seed=1), task_name="c", out=tmp_path / "3")
    assert later.record["sees_group"]


def test_learn_refuses_people_whom_the_run_has_met_in_another_task(tmp_path):
    def month(seed, start):
        rows, ids = applicants(3000, seed).assign(city=seed), start + np.arange(3000)
        return rows.assign(customer_id=ids, sex=np.where(ids % 3, "F", "M"), id=rows.index)

    first = month(0, 0).sample(frac=1, random_state=0).assign(id=range(3000))
    model = lf.load(lf.run(data=first, **ROLES, strategy="constant", out=tmp_path / "0").folder)
    with pytest.raises(lf.DataError, match=r"'customer_id'.*about [12]\d% of these people"):
        model.learn(month(1, 2400), out=tmp_path / "no")
    with pytest.raises(lf.DataError, match="--vouch rows"):
        model.learn(first.drop(columns=["customer_id", "id"]).assign(city=1), out=tmp_path / "no")
    # With no label or no test row there is nothing to flatter.
    model.learn(month(1, 2400).drop(columns="hired"), out=tmp_path / "1")
    model.learn(month(1, 2400), all_rows=True, out=tmp_path / "2")
    later = lf.load(model.learn(month(1, 3000), out=tmp_path / "3").folder)
    with pytest.raises(lf.DataError, match="'customer_id'"):
        later.learn(month(2, 5000), out=tmp_path / "no")
    later.export(tmp_path / "handed")
    assert lf.load(tmp_path / "handed").reader.recipe.people is None


def test_vouching_for_no_column_is_refused_and_otherwise_changes_no_run(refusal, tmp_path):
    CLEAN.to_csv(path := tmp_path / "a.csv", index=False)
    words = "run", "--data", path, *ROLE_FLAGS, "--strategy", "constant", "--vouch", "skil"
    assert "Did you mean 'skill'?" in refusal(*words)
    record = lf.run(data=CLEAN, **ROLES, strategy=Linear, probes=False).record
    vouched = lf.run(data=CLEAN, **ROLES, strategy=Linear, probes=False, vouch="skill").record
    assert vouched["run_id"] == record["run_id"]
    assert "doubts" not in record
