import pytest

import lifelong_fair as lf
from lifelong_fair.benchmarks.adult import Adult
from lifelong_fair.benchmarks.school import School
from lifelong_fair.registry import find_class
from support import ROOT, require_data

# Tasks, the first task, the mean label, and columns that must not be features.
EXPECTED = {
    "acs_income": (16, "51", 0.37, "PINCP PINCP_DECILE POVPIP PUMA DENSITY PWGTP WGTP SEX"),
    "adult": (12, "Adm-clerical", 0.249, "fnlwgt sex occupation"),
    "bank": (12, "blue-collar", 0.117, "duration marital job"),
    "bank_months": (20, "2008-05", 0.106, "duration marital month"),
    "census_industry": (22, "Retail trade", 0.116, "weight industry industry_code sex"),
    "census_kdd": (6, "Private", 0.116, "weight class_of_worker sex"),
    "diabetes": (9, "[70-80)", 0.408, "encounter_id patient_nbr gender age"),
    "dutch": (10, "8", 0.475, "sex age"),
    "law_school": (6, "4", 0.902, "race tier"),
    "movielens": (127, "50", 3.783, "gender film user zip time"),
    "school": (139, "30", 20.597, "gender school"),
    "synthetic": (5, "t0", 0.566, "group task"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_benchmark_is_what_it_says(name):
    require_data(name)
    benchmark = find_class("benchmark", name)()
    table, (tasks, first, mean_label, excluded) = benchmark.load(), EXPECTED[name]
    assert (len(table.tasks), table.tasks[0]) == (tasks, first)
    assert table.label.mean() == pytest.approx(mean_label, abs=0.001)
    assert not set(excluded.split()) & set(table.features)
    notices = [notice for notice in table.notices if "Left out tasks" not in notice]
    # Some schools are small or have one gender, nobody in the bank's first month had been called
    # before, and a user rates several films.
    assert len(notices) == {"school": 2, "bank_months": 1, "movielens": 1}.get(name, 0)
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
