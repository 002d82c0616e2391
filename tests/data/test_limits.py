"""Input past a limit is refused before it is parsed. `make speed` has the times."""

import csv
import gzip
import multiprocessing
import os
import signal
import tempfile

import openpyxl
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair import limits
from lifelong_fair.readers.files import opening, workbooks
from lifelong_fair.readers.files.decoding import LineCount
from lifelong_fair.readers.files.opening import scratch_folder
from lifelong_fair.readers.files.yaml_file import read_yaml
from support import ROLES, applicants

CLEAN = applicants()
TEXT = CLEAN.to_csv(index=False)


@pytest.fixture
def unparsed(monkeypatch):
    monkeypatch.setattr(opening, "_read_file", lambda *_: pytest.fail("It was parsed."))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_rows_are_counted_over_all_files(tmp_path, monkeypatch, request, end, encoding, pack):
    (tmp_path / "a.csv").write_bytes(pack(TEXT.replace("\n", end).encode(encoding)))
    CLEAN.to_parquet(tmp_path / "b.parquet")
    monkeypatch.setattr(limits, "ROWS", 720)
    assert len(lf.tabulate(tmp_path, **ROLES, vouch="rows")) == 720
    monkeypatch.setattr(limits, "ROWS", 719)
    request.getfixturevalue("unparsed")
    with pytest.raises(lf.DataError, match="over 719 rows, the limit"):
        lf.tabulate(tmp_path, **ROLES)


@given(
    st.lists(st.integers(0, 25), min_size=1),
    st.sampled_from([b"\n", b"\r", b"\r\n"]),
    st.integers(1, 20),
)
def test_a_line_is_too_long_exactly_when_it_is_however_the_blocks_fall(lengths, end, size):
    text = end.join(b"x" * length for length in lengths)
    blocks = [text[at : at + size] for at in range(0, len(text), size)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "LINE_BYTES", 20)
        try:
            is_passed_on = b"".join(LineCount().checked(blocks, "a")) == text
        except lf.DataError:
            is_passed_on = False
    assert is_passed_on == (max(lengths) <= 20)


@given(
    st.lists(st.sampled_from(["\n", "\r", "\r\n"]), min_size=1),
    st.integers(1, 9),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_lines_are_counted_exactly_with_any_mix_of_ends(ends, size, encoding):
    text, count = "".join(f"a,b{end}" for end in ends).encode(encoding), LineCount()
    list(count.checked((text[at : at + size] for at in range(0, len(text), size)), "a"))
    assert count.rows == len(ends) - 1


def test_a_long_line_is_refused(tmp_path, unparsed):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TEXT.encode() + b"1," * 500_001))
    with pytest.raises(lf.DataError, match="a line of over 1,000,000 bytes"):
        lf.tabulate(tmp_path, **ROLES)


def test_a_long_cell_is_read_and_the_csv_module_is_left_as_it_was(tmp_path):
    CLEAN.assign(note=["x" * 900_000, *["y"] * 359]).to_csv(tmp_path / "a.csv", index=False)
    before = csv.field_size_limit()
    assert len(lf.tabulate(tmp_path, **ROLES).features["note"][0]) == 900_000
    assert csv.field_size_limit() == before


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_too_many_columns_are_refused(tmp_path, form):
    data = CLEAN[:60].join(pd.DataFrame(0, range(60), map("x{}".format, range(5000))))
    if form != "frame":
        getattr(data, f"to_{form}")(tmp_path / f"a.{form}", index=False)
    with pytest.raises(lf.DataError, match=r"olumns.*: 5,00\d, and the limit is 5,000"):
        lf.tabulate(data if form == "frame" else tmp_path, **ROLES)


def test_a_stray_cell_counts_and_a_formatted_one_does_not(tmp_path, monkeypatch):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        CLEAN.to_excel(writer, sheet_name="Rows & more", index=False)
        writer.sheets["Rows & more"]["XFD1048576"].font = openpyxl.styles.Font(bold=True)
        notes = writer.book.create_sheet("Notes")
        notes["A1"] = notes["CL1048576"] = "x"
    assert len(lf.tabulate(tmp_path, **ROLES, sheet="rows & more")) == 360
    monkeypatch.setattr(workbooks, "_rows", lambda *_: pytest.fail("It was loaded."))
    with pytest.raises(
        lf.DataError, match=r"'Notes' of a.xlsx reaches to row 1,048,576 and column 90"
    ):
        lf.tabulate(tmp_path, **ROLES)


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_the_extent_is_exact(tmp_path, monkeypatch, suffix):
    # As text, or pandas writes xlsx whatever the name.
    CLEAN.to_excel(str(tmp_path / f"a.{suffix}"), index=False)
    monkeypatch.setattr(limits, "SHEET_CELLS", 361 * 7)
    assert len(lf.tabulate(tmp_path, **ROLES)) == 360
    monkeypatch.setattr(limits, "SHEET_CELLS", 361 * 7 - 1)
    with pytest.raises(lf.DataError, match="row 361 and column 7"):
        lf.tabulate(tmp_path, **ROLES)
    monkeypatch.setattr(limits, f"{suffix.upper()}_BYTES", 1000)
    with pytest.raises(lf.DataError, match=r"unpacked: .* Save its table as CSV"):
        lf.tabulate(tmp_path, **ROLES)


def aliases(count, width):
    return "a0: &a0 1\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n},' * width}]\n" for n in range(count)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: " + "[" * 2000, "20 levels of nesting"),
        ("seed: &a [*a]", "20 levels of nesting"),
        (aliases(30, 1), "20 levels of nesting"),
        (aliases(9, 10), "50,000 values"),
        ("# " + "x" * 200_000, "200,000 bytes"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize(
    "words", ["run --config", "run --strategy constant --benchmark", "grid --suite"]
)
def test_a_config_past_a_limit_is_refused(refusal, tmp_path, text, message, words):
    (tmp_path / "a.yaml").write_text(text)
    assert message in refusal(*words.split(), tmp_path / "a.yaml")


@pytest.mark.parametrize(
    "text",
    [
        aliases(4, 10),
        aliases(18, 1),
        "a: &a {b: 1}\nc: {<<: *a, d: 2}",
        "a: " + "[" * 19 + "]" * 19,
    ],
)
def test_a_config_within_them_means_what_yaml_says(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    assert read_yaml(tmp_path / "a.yaml") == yaml.safe_load(text)


def killed_while_reading(path):
    opening.sheet_of_records = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    lf.tabulate(path, **ROLES)


def test_killed_runs_copies_do_not_pile_up_and_a_live_runs_are_kept(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    for _ in range(3):
        run = multiprocessing.get_context("fork").Process(target=killed_while_reading, args=[path])
        run.start()
        run.join(60)
        assert [copy.read_text() for copy in temporary.glob("*/*/0")] == [TEXT]
    with scratch_folder() as live:
        lf.tabulate(path, **ROLES)
        assert list(temporary.glob("*/*/")) == [live]
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("TASKS", 2, "Tasks in column 'city': 3"),
        ("TASKS", 0, "Tasks in column 'city': 3"),
        ("GROUPS", 1, "Groups in 'sex': 2"),
        ("ENCODED_COLUMNS", 7, r"widest are 'degree' \(9\)"),
        ("ENCODED_CELLS", 1000, "Rows x encoded columns"),
    ],
)
def test_past_a_limit_data_is_refused(frame, tmp_path, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    frame.assign(degree=frame["degree"] + frame["city"]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(lf.DataError, match=message):
        lf.tabulate(tmp_path / "a.csv", **ROLES)
