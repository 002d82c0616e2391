"""Dates, durations, orders, partitions and merged cells keep their meaning."""

from dataclasses import replace
from datetime import date, datetime
from itertools import groupby

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from support import ROLES, Linear, applicants, notices

CLEAN = applicants()
FINGERPRINT = lf.tabulate(CLEAN, **ROLES).fingerprint()
NOW = date.today().year
TENURE = pd.to_timedelta(np.arange(360) * 7919 % 5000 * 900, unit="s")


def trained(data, folder):
    lf.run(data=data, **ROLES, strategy=Linear, probes=False, out=folder)
    return lf.load(folder)


def dates(years, short=True):
    return [f"3/14/{year % 100:02}" if short else f"3/14/{year}" for year in np.resize(years, 360)]


def years_read(name, cells):
    days = lf.tabulate(CLEAN.assign(**{name: cells}), **ROLES).features[name]
    return pd.to_datetime(days, unit="D").dt.year.tolist()


@given(st.integers(0, 95), st.integers(1, 90), st.sampled_from(["born", "DOB", "birth_date"]))
def test_nobody_is_born_in_the_future(youngest, span, name):
    years = NOW - np.arange(youngest, youngest + span)
    assert years_read(name, dates(years)) == np.resize(years, 360).tolist()


@pytest.mark.parametrize(
    ("name", "since_now"),
    [
        ("when", range(-76, -31)),
        ("when", range(-101, -20)),
        ("when", range(-96, -60)),
        ("when", range(-2, 12)),
        ("when", range(1, 4)),
        ("when", (-56, -2)),
        ("maturity", range(14, 20)),
        ("dob", [-100, -99, -97, *range(-86, -27)]),
        ("dob", [year for year in range(-95, -1) if year != -18]),
    ],
)
def test_a_column_settles_its_own_century(name, since_now):
    years = NOW + np.array(since_now)
    assert years_read(name, dates(years)) == np.resize(years, 360).tolist()


def test_the_user_may_settle_it():
    days = lf.tabulate(CLEAN.assign(when=dates([5, 15])), **ROLES, last_year=2010).features["when"]
    assert set(pd.to_datetime(days, unit="D").dt.year) == {2005, 1915}


def test_years_in_full_settle_the_others_and_a_notice_says_how():
    years = np.resize(range(1905, 1926), 360)
    cells = np.where(np.arange(360) % 2, dates(years), dates(years, short=False))
    assert years_read("when", cells) == years.tolist()
    table = lf.tabulate(CLEAN.assign(when=cells), **ROLES)
    assert "two-digit years in 'when' as 1905 to 1925" in notices(table)


@pytest.mark.parametrize("short", [True, False])
def test_new_rows_get_the_runs_century(tmp_path, short):
    model = trained(CLEAN.assign(when=dates(range(1925, 2006), short)), tmp_path)
    one, other = (model.predict(CLEAN.assign(when=dates([1928], s))) for s in (True, False))
    assert one.equals(other)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "xlsx", "iso", "polars"])
def test_a_duration_is_a_number_of_days(tmp_path, form):
    data = rows = CLEAN.assign(tenure=TENURE.where(CLEAN.index % 9 > 0))
    if form == "iso":
        data = rows.assign(tenure=rows["tenure"].map(pd.Timedelta.isoformat, na_action="ignore"))
    elif form == "polars":
        data = pl.from_pandas(rows)
    elif form == "xlsx":
        book = openpyxl.Workbook()
        for row in [list(rows), *rows.astype(object).where(rows.notna(), None).to_numpy().tolist()]:
            book.active.append(row)
        book.save(data := tmp_path / "a.xlsx")
    elif form != "frame":
        getattr(rows, f"to_{form}")(data := tmp_path / f"a.{form}", index=False)
    table = lf.tabulate(data, **ROLES)
    expected = (rows["tenure"] / pd.Timedelta(days=1)).tolist()
    assert table.features["tenure"].tolist() == pytest.approx(expected, nan_ok=True)


def test_a_bare_number_is_no_duration_and_a_duration_no_bare_number(tmp_path):
    model = trained(CLEAN.assign(tenure=TENURE), tmp_path)
    as_text = model.predict(CLEAN.assign(tenure=TENURE.astype(str)))
    assert as_text.equals(model.predict(CLEAN.assign(tenure=TENURE)))
    with pytest.raises(lf.DataError, match=r"'tenure' .* not a duration"):
        model.predict(CLEAN.assign(tenure=TENURE.total_seconds()))
    with pytest.raises(lf.DataError, match=r"'skill' .* not a number"):
        model.predict(CLEAN.assign(tenure=TENURE, skill=TENURE))


def test_text_that_only_looks_like_a_duration_is_not_read_as_one():
    for values in (["1:10", "1:20", "1:80"], ["30 days", "60 days"] * 14 + ["1 year"] * 2):
        table = lf.tabulate(CLEAN.assign(odd=np.resize(values, 360)), **ROLES)
        assert table.recipe.kinds["odd"] == "category"
    with pytest.raises(lf.DataError, match=r"'48:31' .* in hours or in minutes"):
        lf.tabulate(CLEAN.assign(odd=["48:31", "1:02:10"] * 180), **ROLES)
    table = lf.tabulate(CLEAN.assign(odd=["P3D", "12 hrs", "90 mins", "6:00"] * 90), **ROLES)
    assert table.features["odd"][:4].tolist() == [3, 0.5, 0.0625, 0.25]


def test_long_ids_keep_their_digits_beside_a_blank():
    ids = [None, *range(2**60, 2**60 + 359)]
    rows = pl.from_pandas(CLEAN).with_columns(who=pl.Series(ids))
    assert lf.tabulate(rows, **ROLES, id="who").origin["who"][1:].tolist() == ids[1:]


def test_ordered_tasks_arrive_in_their_order(tmp_path):
    names = CLEAN["city"].map({"Zürich": "Jan", "Köln": "Feb", "São Paulo": "Apr"})
    rows = CLEAN.assign(city=pd.Categorical(names, ["Jan", "Feb", "Mar", "Apr"], ordered=True))
    rows.to_parquet(tmp_path / "a.parquet")
    for data in (rows, tmp_path / "a.parquet"):
        assert lf.tabulate(data, **ROLES).tasks == ("Jan", "Feb", "Apr")
    assert lf.tabulate(rows, **ROLES, task_order=["Jan", "Apr"]).tasks == ("Jan", "Apr", "Feb")
    assert "not in time order" in notices(lf.tabulate(CLEAN.assign(city=names), **ROLES))


@pytest.mark.parametrize("pattern", ["", "*", "*/*.parquet", "**/*.parquet"])
@pytest.mark.parametrize("task", ["city", None])
def test_partitions_keep_their_key(tmp_path, pattern, task):
    folder = tmp_path / "rate=0.1"
    for half in (CLEAN[:150], CLEAN[150:]):
        half.assign(ref=half.index).to_parquet(folder, partition_cols=["city"], index=False)
    (folder / "_SUCCESS").touch()
    table = lf.tabulate(folder / pattern, **ROLES | {"task": task}, id="ref")
    assert list(table.task) == CLEAN["city"][table.origin["ref"]].tolist()
    assert (len(table), table.notices) == (360, ())
    assert list(table.features) == ["degree", "height", "salary", "skill"]


def test_any_column_may_be_a_key_and_one_partition_can_be_predicted(tmp_path):
    rows = CLEAN.assign(degree=CLEAN["degree"].mask(CLEAN.index % 5 == 0), ref=CLEAN.index)
    rows.to_parquet(tmp_path / "rows", partition_cols=["degree", "sex"], index=False)
    model = trained(tmp_path / "rows", tmp_path / "run")
    part = model.predict(tmp_path / "rows/degree=BSc", id="ref")
    assert part["score"].tolist() == model.predict(rows.loc[part["ref"]])["score"].tolist()
    assert lf.tabulate(tmp_path / "rows", **ROLES).features["degree"].isna().sum() == 72


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_merged_cells_hold_their_value(tmp_path, suffix):
    rows = CLEAN.sort_values(["city", "degree"])
    rows.set_index(["city", "degree", "skill"]).to_excel(str(tmp_path / f"a.{suffix}"))
    table = lf.tabulate(tmp_path / f"a.{suffix}", **ROLES)
    assert table.fingerprint() == lf.tabulate(rows, **ROLES).fingerprint()


def test_merged_titles_headings_and_notes_are_no_rows(tmp_path):
    rows, book = CLEAN.sort_values("city"), openpyxl.Workbook()
    sheet, upper = book.active, ["city", "Measures", None, None, "degree", "sex", "hired"]
    footer = ["Total", None, None, 5, None, 7, 3], ["Source: HR", None, None, None, "p. 1"]
    for row in (["Hiring"], upper, list(rows), *rows.to_numpy().tolist(), *footer):
        sheet.append([None, *row])
    spans, line = ["B1:H1", "C2:E2", "B364:D364", "B365:E365", *(f"{c}2:{c}3" for c in "BFGH")], 4
    for _, same in groupby(rows["city"]):
        spans.append(f"B{line}:B{(line := line + len(list(same))) - 1}")
    for span in spans:
        sheet.merge_cells(span)
    book.save(tmp_path / "a.xlsx")
    table = lf.tabulate(tmp_path / "a.xlsx", **ROLES)
    assert table.fingerprint() == lf.tabulate(rows, **ROLES).fingerprint()


def test_arff_gives_its_names_and_its_declared_categories(tmp_path):
    rows = CLEAN.assign(grade=np.arange(360) % 3)
    kinds = {"skill": "REAL", "height": "numeric", "salary": "integer", "degree": "string"}
    head = "".join(f"@ATTRIBUTE '{name}'\t{kinds.get(name, '{0, 1}')}\n" for name in rows)
    body = rows.to_csv(index=False, header=False, quotechar="'", quoting=2).replace(
        "\n", " % a\n", 1
    )
    (tmp_path / "a.arff").write_text(f"% It's made up\n\n@relation a\n{head}@data\n% Rows\n{body}")
    expected = lf.tabulate(rows, **ROLES, categorical="grade")
    assert lf.tabulate(tmp_path, **ROLES).fingerprint() == expected.fingerprint()


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        pa.table,
        lambda rows: rows.to_records(index=False),
        lambda rows: rows.set_index(["sex", "city"]),
    ],
)
def test_other_tables_are_dataframes(tmp_path, form):
    assert lf.tabulate(form(CLEAN), **ROLES).fingerprint() == FINGERPRINT
    model = trained(form(CLEAN), tmp_path)
    assert model.predict(form(CLEAN))["score"].tolist() == model.predict(CLEAN)["score"].tolist()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"data": CLEAN.to_numpy()}, "ndarray, and not a table. It has no column names"),
        ({"data": CLEAN["skill"]}, "Series, and not a table"),
        ({"data": pl.from_pandas(CLEAN).lazy()}, "LazyFrame, and not a table"),
        ({"data": CLEAN.to_dict("list")}, "a DataFrame for each task"),
        ({"data": CLEAN.to_csv()}, "matches no file"),
        ({"sensitive": CLEAN["sex"]}, "--sensitive: give a column's name"),
        ({"sensitive": pl.Series(CLEAN["sex"].tolist())}, "--sensitive: give a column's name"),
        ({"label": CLEAN["hired"].to_numpy()}, "--label: give a column's name"),
        ({"sensitive": pd.Series(range(360))}, "--sensitive: give a column's name"),
        ({"task": CLEAN["city"]}, "--task: give a column's name"),
    ],
)
def test_what_is_no_table_or_no_name_gets_its_cause(given, message):
    for call in (lf.tabulate, lambda **options: lf.OwnData(**options).load()):
        with pytest.raises(lf.LifelongFairError, match=message) as refused:
            call(**{"data": CLEAN, **ROLES} | given)
        assert len(str(refused.value)) < 400


def test_a_table_is_not_a_benchmark():
    with pytest.raises(lf.ConfigError, match="Give it as data="):
        lf.run(CLEAN, "constant", **ROLES)


def test_a_benchmark_may_have_a_shape_of_its_own():
    class Shaped(lf.Benchmark):
        shape = (28, 28)

        def load(self):
            return lf.tabulate(CLEAN, **ROLES)

    for given_as in (Shaped, Shaped()):
        assert lf.run(given_as, "constant").record["data_fingerprint"] == FINGERPRINT


@pytest.mark.parametrize(
    ("name", "since_now"),
    [
        ("when", range(-100, 0)),
        ("dob", range(-100, -2)),
        ("when", [*range(-6, -1), *range(8, 12)]),
        ("maturity", range(2060 - NOW, 2075 - NOW)),
    ],
)
def test_a_century_never_turns_between_near_years_unless_the_user_says_so(name, since_now):
    years = NOW + np.array(since_now)
    rows = CLEAN.assign(**{name: dates(years)})
    with pytest.raises(
        lf.DataError, match=f"century of the two-digit years in '{name}'.*--last-year"
    ):
        lf.tabulate(rows, **ROLES)
    days = lf.tabulate(rows, **ROLES, last_year=int(years.max())).features[name]
    assert set(pd.to_datetime(days, unit="D").dt.year) == set(years)


def test_new_years_are_read_near_the_runs_or_refused(tmp_path):
    model = trained(CLEAN.assign(when=dates(range(1940, 2000))), tmp_path)

    def scores(years, short=True, **reading):
        rows = CLEAN.assign(when=dates(years, short))
        return model.predict(rows, **reading)["score"].tolist()

    assert scores([1936, 1999, 2000, 2010]) == scores([1936, 1999, 2000, 2010], short=False)
    for years in ([1933, 1934], [2020]):
        with pytest.raises(lf.DataError, match=r"century of the year \d\d in 'when'.*--last-year"):
            scores(years)
    assert scores([1933, 1934], last_year=2000) == scores([1933, 1934], short=False)
    with pytest.raises(lf.DataError, match="year 2045, and the run read 45 there as 1945"):
        scores([2045], short=False)
    assert scores([2045], short=False, last_year=2000) != scores([1945])

    # As a run was saved before it kept its years.
    model.reader.recipe = replace(model.reader.recipe, known_years={})
    last = model.reader.recipe.last_years["when"]
    assert scores([1950, 2020]) == scores([1950, 2020], short=False)
    with pytest.raises(lf.DataError, match="--last-year"):
        scores([last, last + 1])


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("ms"), pa.timestamp("ms", "Asia/Tokyo")]
)
def test_a_date_past_the_year_9999_is_a_date(tmp_path, kind):
    days = np.resize([19_000, 19_040, 3_000_000, -800_000, np.nan], 360)
    moments = pa.array(days.astype("datetime64[D]"), from_pandas=True).cast(kind)
    pq.write_table(table := pa.table(CLEAN).append_column("until", moments), tmp_path / "a.parquet")
    for data in (table, tmp_path / "a.parquet", table.to_pandas(date_as_object=False)):
        np.testing.assert_array_equal(lf.tabulate(data, **ROLES).features["until"], days)
    with pytest.raises(lf.DataError, match="10183-09-21, and --period"):
        lf.tabulate(table, **ROLES | {"task": "until"}, period="year")


def test_polars_widest_integers_keep_their_digits(tmp_path):
    ids = list(range(2**100, 2**100 + 360))
    rows = pl.from_pandas(CLEAN).with_columns(
        pl.col("salary").cast(pl.Int128), who=pl.Series(ids, dtype=pl.UInt128)
    )
    table = lf.tabulate(rows, **ROLES, id="who")
    assert (table.fingerprint(), list(map(int, table.origin["who"]))) == (FINGERPRINT, ids)
    rows.write_parquet(tmp_path / "a.parquet")
    with pytest.raises(lf.DataError, match="Cast polars' Int128 to Int64 or String"):
        lf.tabulate(tmp_path / "a.parquet", **ROLES)


def test_a_column_with_a_dot_is_no_field_of_a_struct(tmp_path):
    rows = CLEAN.assign(a=[{"b": 7}] * 360, **{"a.b": CLEAN["skill"]}).drop(columns="skill")
    rows.to_parquet(tmp_path / "a.parquet")
    found = lf.tabulate(tmp_path / "a.parquet", **ROLES, drop="a").features["a.b"]
    assert found.tolist() == CLEAN["skill"].tolist()


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
def test_a_spreadsheets_time_of_over_a_day_is_a_duration(tmp_path, epoch):
    book, days = openpyxl.Workbook(), np.resize([0.25, 1.5, 2, 59.25, 61.75, 100], 360)
    book.epoch = epoch
    book.active.append([*CLEAN, "worked"])
    for line, row in enumerate(CLEAN.assign(worked=days).to_numpy().tolist(), 2):
        book.active.append(row)
        book.active.cell(line, len(row)).number_format = "h:mm"
    book.save(tmp_path / "a.xlsx")
    assert lf.tabulate(tmp_path / "a.xlsx", **ROLES).features["worked"].tolist() == days.tolist()


def test_iso_durations_may_be_long_negative_or_fractional():
    hours = {"PT100H00M00S": 100, "-PT02H30M00S": -2.5, "PT1.5H": 1.5, "P1DT0.5M30S": 24 + 1 / 60}
    table = lf.tabulate(CLEAN.assign(worked=list(hours) * 90), **ROLES)
    assert (24 * table.features["worked"][:4]).tolist() == pytest.approx(list(hours.values()))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_does_not_stand_in_for_the_one_that_is_seen(tmp_path, state):
    model = trained(CLEAN, tmp_path / "run")
    for seen, name in ((CLEAN[:7].drop(columns="hired"), "a"), (pd.DataFrame({"Notes": [1]}), "b")):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            seen.to_excel(book, sheet_name="New", index=False)
            CLEAN[:50].to_excel(book, sheet_name="Old", index=False)
            book.sheets["Old"].sheet_state = state
    assert len(model.predict(tmp_path / "a.xlsx")) == 7
    assert len(model.predict(tmp_path / "a.xlsx", sheet="Old")) == 50
    if state == "hidden":
        assert len(model.predict(tmp_path / "b.xlsx")) == 50
    else:
        with pytest.raises(lf.DataError, match="lacks a feature"):
            model.predict(tmp_path / "b.xlsx")


def test_a_sheet_with_labels_is_not_predicted_in_place_of_one_without(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        CLEAN[:50].to_excel(book, sheet_name="Old", index=False)
        CLEAN[:7].drop(columns="hired").to_excel(book, sheet_name="New", index=False)
    model = trained(tmp_path / "a.xlsx", tmp_path / "run")
    with pytest.raises(lf.DataError, match=r"Old, New.*--sheet"):
        model.predict(tmp_path / "a.xlsx")
