from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import rdata
from scipy.ndimage import rotate

import lifelong_fair as lf
from lifelong_fair.benchmarks import biased_digits, cces, r_file
from lifelong_fair.benchmarks.adult import Adult
from lifelong_fair.benchmarks.rotated_digits import RotatedDigits, turned
from lifelong_fair.benchmarks.school import School
from lifelong_fair.data.split import split_tasks
from lifelong_fair.registry import find_class
from support import ROLES, ROOT, applicants, require_data

# Tasks, the first task, the mean label, and columns that must not be features.
EXPECTED = {
    "acs_income": (16, "51", 0.37, "PINCP PINCP_DECILE POVPIP PUMA DENSITY PWGTP WGTP SEX"),
    "adult": (12, "Adm-clerical", 0.249, "fnlwgt sex occupation"),
    "bank": (12, "blue-collar", 0.117, "duration marital job"),
    "bank_months": (20, "2008-05", 0.106, "duration marital month"),
    "biased_digits": (5, "0 and 1", 4.452, "background digits"),
    "cces": (14, "2006", 0.437, "approval approval_ch econ race year"),
    "census_industry": (22, "Retail trade", 0.116, "weight industry industry_code sex"),
    "census_kdd": (6, "Private", 0.116, "weight class_of_worker sex"),
    "diabetes": (9, "[70-80)", 0.408, "encounter_id patient_nbr gender age"),
    "dutch": (10, "8", 0.475, "sex age"),
    "fairface": (7, "White", 0.308, "age gender race service_test file"),
    "gss_party": (33, "1974", 0.417, "partyid id race year wtssall"),
    "law_school": (6, "4", 0.902, "race tier"),
    "liar": (14, "economy", 0.567, "rating party subject subjects statement"),
    "movielens": (127, "50", 3.783, "gender film user zip time"),
    "nls_wages": (15, "1968", 0.5, "ln_wage idcode race year birth_yr"),
    "old_bailey": (10, "1780s", 0.367, "deft_puncat deft_punsub deft_given deft_gender year"),
    "oulad": (22, "BBB 2013B", 0.578, "final_result date_unregistration imd_band id_student"),
    "oulad_outcomes": (22, "BBB 2013B", 1.655, "passed date_unregistration imd_band id_student"),
    "rotated_digits": (9, "0", 0.490, "colour angle"),
    "school": (139, "30", 20.597, "gender school"),
    "synthetic": (5, "t0", 0.566, "group task"),
}
LARGE = {"acs_income", "census_industry", "census_kdd", "diabetes", "oulad_outcomes"}
LARGE |= {"biased_digits", "cces", "gss_party"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in LARGE)) for name in EXPECTED]
)
def test_a_benchmark_is_what_it_says(name, monkeypatch):
    require_data(name)
    # Embedding these whole takes minutes. A test below embeds some of each.
    if name in ("fairface", "liar"):
        monkeypatch.setattr(
            import_module("lifelong_fair.readers.tabulate"), "media_of", lambda *_: {}
        )
    benchmark = find_class("benchmark", name)()
    table, (tasks, first, mean_label, excluded) = benchmark.load(), EXPECTED[name]
    assert (len(table.tasks), table.tasks[0]) == (tasks, first)
    assert table.label.mean() == pytest.approx(mean_label, abs=0.001)
    assert not set(excluded.split()) & set(table.features)
    notices = [notice for notice in table.notices if "Left out tasks" not in notice]
    # Some schools are small or have one gender, nobody in the bank's first month had been called
    # before, a user rates several films, and the first task has two digits.
    expected = {"school": 2, "bank_months": 1, "movielens": 1, "biased_digits": 1}
    assert len(notices) == expected.get(name, 0)
    assert tuple(table.task.value_counts()) == benchmark.about.task_sizes
    shares = (table.group.value_counts() / len(table)).to_dict()
    assert shares == pytest.approx(benchmark.about.group_shares, abs=0.001)


@pytest.mark.parametrize("name", lf.list_benchmarks())
def test_the_docs_give_each_benchmarks_facts(name):
    about = find_class("benchmark", name).about
    page = " ".join((ROOT / "docs/benchmarks.md").read_text().split())
    sizes = f"{min(about.task_sizes):,} to {max(about.task_sizes):,}"
    for fact in (f"`{name}`", about.source, about.licence, about.citation, about.weaknesses, sizes):
        assert fact in page


def test_the_school_file_reads_the_same_with_either_line_ending():
    rows = [b"1  1172418121 111", b"213970 3 513101 2"]
    clean, published = b"\n".join(rows) + b"\n", b"\r\n".join(rows) + b"\r\n\x1a"
    frame = School().read(published)
    assert frame.equals(School().read(clean))
    assert frame[["school", "score"]].to_numpy().tolist() == [[1, 17], [139, 70]]


def test_months_arrive_in_time_order_and_cannot_be_reordered():
    require_data("bank_months")
    record = lf.run("bank_months", "constant").record
    assert record["order"] == sorted(record["order"])
    assert record["config"]["lookahead"] == 1


def test_a_definition_is_changed_by_a_flag_or_a_subclass():
    class ByRace(Adult):
        sensitive = "race"
        task = "workclass"

    table = ByRace().load()
    assert (len(table.groups), table.tasks[0]) == (5, "Private")
    assert {"sex", "occupation"} <= set(table.features)
    assert Adult(sensitive="race", task="workclass").load().fingerprint() == table.fingerprint()
    assert lf.load_stream("adult", first_task="sales").tasks[:2] == ("Sales", "Adm-clerical")


@pytest.mark.parametrize("points", ["age=25,60", {"age": [25, 60]}])
def test_class_attributes_take_any_spelling_that_flags_and_configs_do(points):
    class ByAge(Adult):
        sensitive, cut, drop = "age", points, ["race"]

    table = ByAge().load()
    assert table.groups == ("age<25", "25<=age<60", "age>=60")
    assert "race" not in table.features


@pytest.mark.slow
@pytest.mark.parametrize(("name", "width"), [("fairface", 512), ("liar", 384)])
def test_images_and_statements_are_embedded_by_the_stated_model(name, width, pretrained):
    require_data(name)

    class Some(find_class("benchmark", name)):
        min_task_rows = 1

        def frame(self):
            rows = super().frame()
            return rows[rows[self.task] == self.first_task][:32]

    table = Some().load()
    (medium,) = table.media.values()
    assert (medium.values.shape, table.features.shape) == ((32, width), (32, 0))
    assert medium.reading["size"] == {"fairface": 112}.get(name)


def test_students_stay_on_one_side_and_their_terms_arrive_in_time():
    require_data("oulad")
    stream = lf.load_stream("oulad_outcomes", seed=3)
    assert stream.schema.classes == ("Distinction", "Fail", "Pass", "Withdrawn")
    terms = [task.split()[1] for task in stream.tasks]
    assert terms == sorted(terms)
    students = find_class("benchmark", "oulad")().frame()["id_student"]
    is_test = students.index.isin(stream.test_origin["row"])
    assert not set(students[is_test]) & set(students[~is_test])


@pytest.mark.parametrize(("name", "favourable"), [("nls_wages", 1), ("old_bailey", 0)])
def test_a_live_stream_keeps_time_and_states_its_favourable_outcome(name, favourable):
    require_data(name)
    stream = lf.load_stream(name, seed=1)
    assert list(stream.tasks) == sorted(stream.tasks)
    assert stream.schema.objective.favourable == favourable
    assert find_class("benchmark", name)().load().lookahead == 1


def test_a_woman_stays_on_one_side_in_every_year():
    require_data("nls_wages")
    benchmark = find_class("benchmark", "nls_wages")()
    table, women = benchmark.load(), benchmark.frame()["idcode"].to_numpy()
    sides = [set(women[np.concatenate(part)]) for part in zip(*split_tasks(table, 0), strict=True)]
    assert sum(map(len, sides)) == len(set(women))


def test_an_r_file_is_parsed_once(tmp_path, monkeypatch):
    frame = pd.DataFrame({"age": [31, np.nan], "party": pd.Categorical(["Whig", "Tory"])})
    rdata.write_rda(tmp_path / "poll.rda", {"poll": frame.set_axis([1, 2])})
    first = r_file.read_r_table((tmp_path / "poll.rda").read_bytes())
    assert first.equals(frame.astype({"age": float, "party": "str"}))
    monkeypatch.delattr(rdata, "read_rda")
    assert r_file.read_r_table((tmp_path / "poll.rda").read_bytes()).equals(first)


def test_cces_takes_as_many_of_each_year_from_all_who_decided(monkeypatch):
    at = np.arange(24_000)
    answers = pd.DataFrame({"year": 2006 + at % 2, "approval": 1 + at % 5, "race": "Black"})
    answers[cces.FEATURES] = "any"
    monkeypatch.setattr(cces, "read_r_table", lambda _: answers)
    frame = cces.Cces().read(b"")
    assert frame["year"].value_counts().to_dict() == {"2006": 5000, "2007": 5000}
    taken = answers["approval"][frame.index]
    assert frame["approves"].tolist() == taken.map({1: 0, 2: 0, 4: 1, 5: 1}).tolist()
    assert frame.index.to_numpy().mean() == pytest.approx(12_000, abs=300)


@pytest.mark.slow
def test_biased_digits_are_split_and_coloured_as_published():
    require_data("biased_digits")
    table = biased_digits.BiasedDigits().load()
    (medium,), files = table.media.values(), biased_digits.BiasedDigits.files
    images, is_own = medium.values[medium.codes], table.group == "own colour"
    for seed in (0, 1):
        train, validation, test = map(np.concatenate, zip(*split_tasks(table, seed), strict=True))
        assert sorted(test) == list(range(60_000, 70_000))
        assert (len(train), len(validation)) == (54_000, 6_000)
        shares = [is_own[part].mean() for part in (train, validation, test)]
        assert shares == pytest.approx([0.95, 0.5, 0.5], abs=0.015)
    grey = np.frombuffer(files[2].read(), np.uint8, offset=16).reshape(-1, 28, 28)
    assert ((images[60_000:] == 255).all(axis=1) == (grey > 0)).all()
    assert table.label[60_000:].tolist() == list(files[3].read()[8:])
    published = [(1, 0, 0), (0, 1, 0), (1, 1, 0), (0, 0, 1), (1, 0.65, 0), (0.5, 0, 0.5), (0, 1, 1)]
    published += [(1, 0.75, 0.8), (0.8, 1, 0), (0.588, 0.294, 0)]
    off = np.abs(images[:, None, :, 0, 0] / 255 - published).max(axis=2)
    assert off.min(axis=1).max() < 0.002
    assert ((off.argmin(axis=1) == table.label) == is_own).all()
    others = pd.crosstab(table.label[~is_own], off.argmin(axis=1)[~is_own]).to_numpy()
    assert others[~np.eye(10, dtype=bool)].min() > 70


def test_a_given_split_is_in_the_fingerprint_and_is_not_overruled():
    table = lf.tabulate(applicants(), **ROLES)
    one, other = (replace(table, part=np.resize(np.int8(p), 360)) for p in ([0, 1, 2], [0, 2, 1]))
    assert len({table.fingerprint(), one.fingerprint(), other.fingerprint()}) == 3
    assert sum(len(split.train) for split in split_tasks(one, 0, all_rows=True)) == 360
    with pytest.raises(lf.ConfigError, match="brings its own split"):
        split_tasks(replace(one, people=np.arange(360, dtype=np.uint64)), 0)


@pytest.mark.parametrize("degrees", [0, 30, 80, 90, -135])
def test_digits_are_turned_as_scipy_turns_them(degrees):
    images = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
    expected = rotate(images.astype(float), degrees, (1, 2), False, order=1, mode="grid-constant")
    assert np.abs(turned(images, degrees) - expected).max() < (2.5 if degrees % 90 else 1e-6)


def test_the_colour_follows_the_digit_as_stated_and_labels_are_worth_having():
    require_data("rotated_digits")
    frame = RotatedDigits(classes=10, rows=2000).frame()
    is_orange = frame["colour"] == "orange"
    assert (is_orange == (frame["label"] >= 5)).mean() == pytest.approx(0.65, abs=0.01)
    assert [image[..., 0].any() for image in frame["digit"]] == is_orange.tolist()
    stream = {"name": "rotated_digits", "classes": 10, "rows": 1500, "angles": [0, 80]}
    frozen = lf.run(stream, "source_only", probes=False)
    assert frozen.record["classes"] == list("0123456789")
    assert frozen.per_task["balanced_accuracy"].tolist() == pytest.approx([0.85, 0.15], abs=0.1)


def test_the_synthetic_classes_turn_as_stated():
    table = find_class("benchmark", "synthetic")(tasks=7, turn=120, rows=4000).load()
    positives = table.features[table.label == 1].groupby(table.task[table.label == 1])
    for task, rows in positives:
        angle = np.radians(20 * int(task[1:]))
        assert rows.mean()[:2].tolist() == pytest.approx(
            [2 * np.cos(angle), 2 * np.sin(angle)], abs=0.06
        )
        assert rows.std()[:2].tolist() == pytest.approx([0.7, 0.7], abs=0.04)
    with pytest.raises(lf.ConfigError, match="either a turn or a shift"):
        lf.run({"name": "synthetic", "turn": 9, "shift": 1}, "constant")


def test_an_attribute_that_cannot_be_the_option_of_its_name_is_refused():
    with pytest.raises(lf.ConfigError, match=r"64 for Flat\.pixels"):
        type("Flat", (Adult,), {"pixels": 64})
    with pytest.raises(lf.ConfigError, match="no binary label"):
        RotatedDigits(classes=10, target="binary")
