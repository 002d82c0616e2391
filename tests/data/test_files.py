"""A file as people save it gives the table that a clean one does."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.readers.files.decoding import text_encoding
from lifelong_fair.readers.notations import read_dates, read_numbers
from lifelong_fair.readers.spellings import BLANKS
from support import ROLES, applicants

CLEAN = applicants()
CLEAN.loc[::11, "skill"] = np.nan
CLEAN.loc[::13, "degree"] = np.nan
TEXT = CLEAN.to_csv(index=False)
ACCENTED = ["Zürich", "São Paulo", "José", "CAFÉ", "Ærø", "é", "€3", "3 €", "£5", "25°C", "½"]


def csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def some(column, change):
    return CLEAN.assign(
        **{column: CLEAN[column].mask(CLEAN.index % 3 == 0, CLEAN[column].map(change))}
    )


def german(value):
    return f"{value:,}".replace(",", ".")


SAVED = {
    "tabs": csv(sep="\t"),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "German thousands": csv(CLEAN.assign(salary=CLEAN["salary"].map(german)), sep=";", decimal=","),
    "euros": csv(CLEAN.assign(salary=CLEAN["salary"].map("€{}".format))),
    "dollars": csv(CLEAN.assign(salary=CLEAN["salary"].map("${:,}".format))),
    "sep line": "sep=;\n" + csv(sep=";"),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "UTF-16 without a BOM": TEXT.encode("utf-16-le"),
    "Windows-1252": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old Mac lines": TEXT.replace("\n", "\r"),
    "decomposed accents": csv(some("city", lambda city: unicodedata.normalize("NFD", city))),
    "title rows": "Hiring, by city\nExported:,today,,,,,\n\n" + TEXT,
    "titles with commas": "Hiring, by city\nJanuary, 2024\n" + csv(sep=";", decimal=","),
    "blank rows": TEXT.replace("Yes\n", "Yes\n\n,,,,,,\n"),
    "totals and a note": TEXT + "Total,1,2,3,,,\nSource: HR\n",
    "repeated header": csv(CLEAN[:100]) + csv(CLEAN[100:]),
    "stray spaces": TEXT.replace(",", " , "),
    "trailing delimiter": TEXT.replace("\n", ",\n"),
    "label case": csv(some("hired", lambda value: f"{value.lower()} ")),
    "label synonyms": csv(some("hired", {"Yes": "TRUE", "No": "0"})),
    "NUL padding": TEXT.replace("Köln", "Köln\0", 2),
    "group case": csv(some("sex", str.upper)),
    "header case": csv(CLEAN.rename(columns=str.upper)),
    "NA for blank": csv(na_rep="NA"),
    "R's row names": CLEAN.to_csv(sep="\t", index_label=False),
    "R's spaces": CLEAN.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=2),
    "a column twice": csv(CLEAN[[*CLEAN, "skill", "sex"]]),
    "units": TEXT.replace("\n", "\n,z-score,cm,EUR,,F/M,\n", 1),
    "dashes for units": TEXT.replace("\n", "\n,-,-,-,,,\n", 1),
    "a survey's two rows of descriptions": TEXT.replace(
        "\n", "\nWhere?,Skill?,Tall?,Pay?,Degree?,Sex?,Hired?\nQa,Qb,Qc,Qd,Qe,Qf,Qg\n", 1
    ),
    "subtotals": csv(CLEAN[:99]) + "Köln Total,1,2,3,,,\n" + csv(CLEAN[99:], header=False),
    "a total in the group's column": TEXT + "Total,1,2,3,Total,Total,Yes\n",
    "a note above a total": TEXT + "Source: HR\nTotal,1,2\n",
    "a total and a mean": TEXT + ",Total,2,3,,,\nAverage,1,2,3,,,\n",
    "index column": CLEAN.to_csv(),
    "column order": csv(CLEAN.iloc[:, ::-1]),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "DOS end mark": (TEXT + "\x1a").encode("cp1252"),
}


def table_of(tmp_path, content, **roles):
    path = tmp_path / "rows.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return lf.tabulate(path, **ROLES | roles)


def assert_clean(table, skipped=()):
    assert table.fingerprint() == lf.tabulate(CLEAN, **ROLES).fingerprint()
    assert (table.tasks, table.groups) == (("Zürich", "Köln", "São Paulo"), ("Female", "Male"))
    assert table.origin["row"].tolist() == sorted(set(range(360 + len(skipped))) - set(skipped))


@pytest.mark.parametrize("form", SAVED)
def test_text_files(tmp_path, form):
    # A row that is left out keeps its place in the count, as it does in pandas.
    skipped = {"units": [0], "dashes for units": [0], "subtotals": [99]}
    skipped["a survey's two rows of descriptions"] = [0, 1]
    assert_clean(table_of(tmp_path, SAVED[form]), skipped.get(form, ()))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.zip", "a.parquet.gz", "a.xlsx.gz"])
def test_other_formats(tmp_path, name):
    path = tmp_path / name
    if "parquet" in name:
        CLEAN.astype({"sex": "category"}).to_parquet(path)
    elif "xlsx" in name:
        with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
            pd.DataFrame({"Read me": ["notes"]}).to_excel(book, sheet_name="Notes")
            CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    else:
        CLEAN.to_csv(path, index=False)
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(path.read_bytes()))
    assert_clean(lf.tabulate(path, **ROLES))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(ACCENTED), min_size=1, max_size=4),
    st.sampled_from([(0, 1), (0, 400), (3, 1), (20_000, 1)]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_accents_are_never_garbled_even_if_only_on_the_last_line(words, counts, newline, ended):
    plain, accented = counts
    lines = ["pay,city", *["1.25,Bonn"] * plain, *[f"3,{word}" for word in words] * accented]
    text = newline.join(lines) + newline * ended
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"):
        raw = text.encode(encoding)
        assert raw.decode(text_encoding(io.BytesIO(raw))) == text, encoding


@pytest.mark.parametrize("before", [4095, 8191, 300_000])
def test_a_lone_accent_is_found_wherever_it_lies(before):
    text = ("1,Bonn\n" * before)[:before] + "é\n" + "1,Bonn\n" * 1000
    for encoding in ("utf-8", "cp1252"):
        raw = text.encode(encoding)
        assert raw.decode(text_encoding(io.BytesIO(raw))) == text, encoding


def test_a_file_that_the_browser_unpacked_keeps_its_ending(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(TEXT.encode())
    assert_clean(lf.tabulate(tmp_path / "a.csv.gz", **ROLES))


def test_a_zip_must_hold_one_table_besides_hidden_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("rows/", "rows/a.csv", "__MACOSX/rows/._a.csv"):
            archive.writestr(name, TEXT)
    assert_clean(lf.tabulate(tmp_path / "a.zip", **ROLES))
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", TEXT)
    with pytest.raises(lf.DataError, match=r"^a.zip holds 2 files"):
        lf.tabulate(tmp_path / "a.zip", **ROLES)


def test_two_sheets_with_the_columns_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        CLEAN[:50].to_excel(book, sheet_name="Draft", index=False)
        CLEAN.to_excel(book, sheet_name="Final", index=False)
    with pytest.raises(lf.DataError, match=r"Draft, Final.*--sheet"):
        lf.OwnData(data=tmp_path / "a.xlsx", **ROLES).load()
    assert_clean(lf.OwnData(data=tmp_path / "a.xlsx", sheet="final", **ROLES).load())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (TEXT.partition("\n")[0], "header but no rows"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not a table"),
        (gzip.compress(TEXT.encode())[:500], "cannot be unpacked"),
        (gzip.compress(TEXT.encode())[:10] + b"damaged" * 9, "cannot be unpacked"),
        (b"PK\x03\x04 cut short", "cannot be unpacked"),
        (TEXT.encode("cp850"), "not all in Windows-1252. .* --encoding"),
        (TEXT.encode() * 20 + TEXT.encode("cp1252"), "not all in utf-8"),
        (b"PAR1 cut short", "cannot be read"),
        (TEXT + "Köln,1,2,3,B,Sc,Male,No\n", "Line 362 .* 8 cells"),
        (TEXT + 'Köln,1,2,3,"BSc,Male,No\n' + TEXT, "line 362 .* never closed"),
        (TEXT.replace("height", "Skill"), "2 columns called 'skill', which differ on line 2"),
        (TEXT + "Köln,1,tall,3,BSc,Male,No\n", "'height' holds 'tall' on line 362"),
        (TEXT + "Köln,1,-inf,3,BSc,Male,No\n", "'height' holds an infinite value on line 362"),
        ('{"city": ["Köln"]}', "JSON, XML or HTML, a format"),
        (TEXT.partition("\n")[2], "add a first line of column names"),
        ("@relation a\n@attribute b real\n@data\n{0 1}\n", "ARFF's sparse format"),
        (csv(sep=" "), "Between spaces, a blank must be written"),
        ("skill,city,sex,hired\n9,50,a,f,1\n2,25,a,m,0\n7,75,b,m,1\n", "Line 2 .* 5 cells"),
    ],
    ids=range(19),
)
def test_a_broken_file_gets_its_cause(tmp_path, content, message):
    with pytest.raises(lf.DataError, match=message):
        table_of(tmp_path, content)


def test_an_ambiguous_mark_needs_a_choice(tmp_path):
    text = csv(
        CLEAN.drop(columns=["skill", "height"]).assign(salary=CLEAN["salary"].map(german)), sep=";"
    )
    with pytest.raises(lf.DataError, match=r"'salary' .* --decimal"):
        table_of(tmp_path, text)
    assert (
        table_of(tmp_path, text, decimal=",").features["salary"].tolist()
        == CLEAN["salary"].tolist()
    )


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_any_amount_is_read_back_in_any_locale(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert read_numbers(pd.Series([text]), BLANKS).values()[0] == cents / 100


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12.5%", 0.125),
        ("(30)", -30),
        ("\u22122", -2),
        ("5 €", 5),
        ("1,5E+3", 1500),
        ("2_1", np.nan),
    ],
)
def test_number_spellings(text, value):
    assert read_numbers(pd.Series([text]), BLANKS).values()[0] == pytest.approx(value, nan_ok=True)


DATE_FORMS = ["%Y-%m-%d", "%Y/%m/%d 23:59", "%Y-%m-%dT01:00:00+09:00", "%d.%m.%Y", "%d %b %Y"]
DATE_FORMS += ["%A, %B %d, %Y", "%d-%b-%y", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y 1:05 PM"]


@given(st.integers(0, 25_000), st.sampled_from(DATE_FORMS))
def test_any_date_is_read_back_in_any_spelling(days, form):
    text = pd.Timestamp(days, unit="D").strftime(form)
    readings = read_dates(pd.Series([text]), set(BLANKS), bare_numbers=True)
    assert readings.values("mdy" if form.startswith("%m") else "dmy")[0] == days


@pytest.mark.parametrize(
    ("text", "day"),
    [("2024-01-02", "2024-01-02"), ("Mar-24", "2024-03-01"), ("01/25/2024", "NaT"), ("1st", "NaT")],
)
def test_day_first_dates_are_not_guessed_at(text, day):
    readings = read_dates(pd.Series([text]), set(BLANKS), bare_numbers=True)
    assert str(readings.by_convention["dmy"].astype("datetime64[D]")[0]) == day


@pytest.mark.parametrize(
    ("period", "tasks"),
    [
        ("month", ["2023-12", "2024-01", "2024-02"]),
        ("quarter", ["2023-Q4", "2024-Q1"]),
        ("year", ["2023", "2024"]),
    ],
)
def test_tasks_from_dates(tmp_path, period, tasks):
    dates = pd.Series(pd.Timestamp("2023-12-01") + pd.to_timedelta(CLEAN.index % 90, "D"))
    typed = lf.tabulate(CLEAN.assign(city=dates), **ROLES, period=period)
    assert (sorted(typed.tasks), typed.lookahead) == (tasks, 1)
    for form in ("%d/%m/%Y", "%m/%d/%Y", "%m.%d.%Y", "%d/%m/%y", "%Y.%m"):
        text = csv(CLEAN.assign(city=dates.dt.strftime(form)))
        assert table_of(tmp_path, text, period=period).fingerprint() == typed.fingerprint()


def test_an_ambiguous_date_order_needs_a_choice():
    data = CLEAN.assign(city=np.where(CLEAN.index % 3, "01/02/2024", "01/03/2024"))
    with pytest.raises(lf.DataError, match=r"'01/03/2024'.*--date-order"):
        lf.tabulate(data, **ROLES, period="month")
    assert lf.tabulate(data, **ROLES, period="month", date_order="dmy").tasks == (
        "2024-02",
        "2024-03",
    )


@pytest.mark.parametrize(
    ("dates", "options", "message"),
    [
        (["01/02/2024", "01/25/2024"], {"date_order": "dmy"}, "no date in the order dmy"),
        (["25/01/2024", "01/25/2024"], {}, "no date in the order"),
        (["15-01-01", "24-12-01"], {}, "--date-order ymd"),
        (["24-01-02", "24-03-25"], {}, "--date-order ymd"),
    ],
)
def test_dates_that_fit_no_one_order_are_refused(dates, options, message):
    with pytest.raises(lf.DataError, match=message):
        lf.tabulate(CLEAN.assign(city=dates * 180), **ROLES, period="month", **options)


def test_a_list_of_codes_does_not_turn_decimals_into_thousands(tmp_path):
    rows = CLEAN.drop(columns=["skill", "height"]).assign(ratio=["1.234", "2.345"] * 180)
    text = csv(rows.assign(choices=["1,2", "2,3"] * 180))
    with pytest.raises(lf.DataError, match=r"'ratio'.*--decimal"):
        table_of(tmp_path, text)
    assert table_of(tmp_path, text, decimal=".").features["ratio"].max() == 2.345


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_points_beside_hundreds_may_separate_thousands(tmp_path, delimiter):
    rows = CLEAN.drop(columns=["skill", "height"]).assign(salary=["850", "1.250"] * 180)
    with pytest.raises(lf.DataError, match=r"'salary'.*--decimal"):
        table_of(tmp_path, csv(rows, sep=delimiter))
    for more, options, second in (({}, {"decimal": ","}, 1250), ({"ratio": 0.5}, {}, 1.25)):
        table = table_of(tmp_path, csv(rows.assign(**more), sep=delimiter), **options)
        assert table.features["salary"][:2].tolist() == [850, second]


def test_a_line_that_lacks_a_cell_is_refused_unless_that_is_how_the_file_is_written(tmp_path):
    rows = CLEAN[["city", "sex", "hired", "height", "salary", "skill"]]
    with pytest.raises(lf.DataError, match=r"Line 362 of rows\.csv has fewer cells"):
        table_of(tmp_path, csv(rows) + "Köln,Male,No,52000,0.5\n")
    ragged = table_of(tmp_path, csv(rows).replace(",\n", "\n"))
    assert ragged.fingerprint() == lf.tabulate(rows, **ROLES).fingerprint()


@pytest.mark.parametrize(("end", "encoding"), [("\x1a", "ascii"), ("", "utf-16")])
def test_an_encoding_that_is_not_in_doubt_draws_no_notice(tmp_path, end, encoding):
    text = csv(CLEAN.drop(columns="degree").assign(city="Bonn")) + end
    assert table_of(tmp_path, text.encode(encoding)).notices == ()
