"""``lifelong-fair paper``: its files, read and compiled. test_paper_table.py has the layout."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from grids import cells_in, compiled, ranked, renamed
from matplotlib import rc_context
from matplotlib.colors import to_hex
from rules import Fading, FailsOnSeedOne, Offline, Rule, titled

import lifelong_fair as lf
from lifelong_fair.boards.report import paper_figures
from lifelong_fair.boards.report.colours import colour_of

STREAM = {"name": "synthetic", "rows": 800, "tasks": 4, "features": 3, "title": "stream"}
FIELD = [titled(Fading, "fading"), titled(Rule, "steady"), titled(Offline, "bound"), "constant"]
SCENARIOS = {
    "end": {},
    "live": {"scored": "live", "label_delay": 1},
    "seen": {"scored": "seen", "labelled": "all", "criterion": "equal_opportunity", "budget": 0.1},
}


@pytest.fixture
def drawn(monkeypatch):
    """The figures, in order. Rendering them is most of the time, so they get empty files."""
    figures = []
    monkeypatch.setattr(paper_figures, "rendered", lambda one, _: figures.append(one) or b"")
    return figures


def cells_of(path):
    """By row, the cells of all its blocks."""
    rows = {}
    for line in re.findall(r"^(?:\\rule\S*ex})?(\w.* & .*) \\\\$", path.read_text(), re.M):
        name, *cells = line.split(" & ")
        rows.setdefault(name.partition(r"\smash")[0], []).extend(cells)
    return rows


def number(cell):
    return float(re.search(r"-?[\d.]+", cell.replace("$-$", "-"))[0])


@pytest.mark.parametrize("scored", SCENARIOS)
def test_it_shows_the_chosen_rows_and_columns_of_each_scenario(tmp_path, scored, drawn, cli):
    options = {"seeds": 3, "settings": 1, "probes": False, "keep_models": False}
    options |= {"benchmarks": STREAM, "strategies": FIELD, **SCENARIOS[scored]}
    board = lf.leaderboard(out=tmp_path, **options).table.set_index("strategy")
    assert not (tmp_path / "figures").exists()
    columns = ["forgetting", "gap", "frontier_area", "memory"]
    status, out, _ = cli(
        "paper", tmp_path, "--strategies", "fading", "bound", "--columns", *columns
    )
    names = ["table.tex", "figures.tex", "summary.pdf", "stream-frontier.pdf", "stream-stream.pdf"]
    assert (status, out.split()) == (0, [str(tmp_path / "paper" / name) for name in names])

    rows, own = cells_of(tmp_path / "paper/table.tex"), board.loc["fading"]
    assert list(rows) == ["strategy", "fading", "bound"]
    assert rows["strategy"] == ["forg.", "gap", "area", "mem."]
    gap = "tpr_gap_corrected" if scored == "seen" else "dp_gap_corrected"
    expected = own[["forgetting_balanced_accuracy", gap, "frontier_area"]].tolist()
    assert [*map(number, rows["fading"][:3])] == pytest.approx(expected, abs=5e-4)
    half = own["forgetting_balanced_accuracy_high"] - own["forgetting_balanced_accuracy"]
    assert number(rows["fading"][0].partition("pm")[2]) == pytest.approx(half, abs=5e-4)
    assert rows["fading"][3] == "1.0 kB"
    assert ("follows drift" in (tmp_path / "paper/table.tex").read_text()) == (scored == "live")
    assert (rows["bound"][0] == "\N{EN DASH}") == (scored != "seen")
    assert ("A dash is" in (tmp_path / "paper/table.tex").read_text()) == (scored != "seen")

    colours = [colour_of("fading"), colour_of("bound")]
    for figure in drawn:
        lines = (line for axes in figure.axes for line in axes.lines if line.get_marker() != "None")
        assert {to_hex(line.get_color()) for line in lines} == set(colours)
    accuracy = drawn[-1].axes[0]
    assert [to_hex(band.get_facecolor()[0]) for band in accuracy.collections] == colours
    runs = [lf.load_result(cell.folders[0]) for cell in cells_in(tmp_path, strategy="fading")]
    by_step = [[s["metrics"]["balanced_accuracy"] for s in run.record["steps"]] for run in runs]
    means = np.mean(by_step, axis=0)[int(scored == "live") :]
    assert accuracy.lines[0].get_ydata() == pytest.approx(means)


@pytest.mark.parametrize(
    ("rows", "ahead"),
    [(["sharp", "blurred", "unfair"], True), (["sharp", "twin", "unfair"], False)],
)
def test_bold_is_what_compare_finds_better_than_every_other_row(planted_copy, drawn, rows, ahead):
    metrics = ["frontier_area", "fair_accuracy", "balanced_accuracy", "dp_gap"]
    lf.paper(planted_copy, strategies=[*rows, "constant"], columns=metrics, benchmarks="biased")
    table = cells_of(planted_copy / "paper/table.tex")
    assert (r"\textbf" in table["sharp"][0]) == ahead
    assert r"\textbf" not in "".join(table["constant"])
    for at, metric in enumerate(metrics):
        sign = -1 if metric == "dp_gap" else 1
        best, *rest = sorted(rows, key=lambda row: -sign * number(table[row][at]))
        found = {lf.compare(planted_copy, best, one, metric=metric)["verdict"][0] for one in rest}
        assert [row for row in rows if r"\textbf" in table[row][at]] == [best] * (
            found == {"better"}
        )


def test_the_mean_is_over_the_chosen_benchmarks_in_their_order(planted_copy, drawn):
    renamed(planted_copy, ["third"], ["unfair"], keep=True)
    areas = ranked(planted_copy).table.query("strategy == 'unfair'").set_index("benchmark")
    lf.paper(planted_copy, benchmarks=["mild", "biased"], strategies="unfair", columns="area")
    expected = areas.loc[["mild", "biased"], "frontier_area"]
    shown = map(number, cells_of(planted_copy / "paper/table.tex")["unfair"])
    assert list(shown) == pytest.approx([expected.mean(), *expected], abs=5e-4)


def test_kept_rows_are_shown_as_the_most_on_any_benchmark(tmp_path, drawn):
    streams = [STREAM | {"rows": rows, "title": f"of{rows}"} for rows in (400, 2000)]
    options = {"seeds": 1, "settings": 1, "probes": False, "labelled": "all"}
    board = lf.leaderboard(out=tmp_path, benchmarks=streams, strategies="refit_linear", **options)
    few, many = sorted(board.table["kept_rows"])
    assert 0 < few < many
    mean, *each = cells_of(lf.paper(tmp_path, columns="kept_rows")[0])[r"refit\_linear"]
    assert (mean, {*each}) == (f"{many:,}", {f"{few:,}", f"{many:,}"})


def test_a_part_is_shown_only_with_all_its_benchmarks(planted_copy, drawn):
    renamed(planted_copy, ["a", "b", "c", "d"], ["all"], keep=True)
    for cell in cells_in(planted_copy, strategy="all"):
        if cell.benchmark != "a":
            text = cell.path.read_text().replace('"strategy": "all"', '"strategy": "some"')
            cell.path.with_stem(f"{cell.path.stem}some").write_text(text)
    ranked(planted_copy, parts={"abc": {"benchmarks": [*"abc"]}, "cd": {"benchmarks": [*"cd"]}})
    for chosen in ({"strategies": "some"}, {"benchmarks": [*"bcd"]}):
        text = lf.paper(planted_copy, **chosen)[0].read_text()
        assert re.findall(r"mean: (\w+)", text) == ["cd"]
        assert "memory is the most on any benchmark" in text


def test_a_row_that_lost_a_seed_has_no_figure_and_no_line(tmp_path, drawn):
    field = [FIELD[1], titled(FailsOnSeedOne, "flaky")]
    lf.run_grid(
        benchmarks=STREAM, strategies=field, seeds=2, settings=1, probes=False, out=tmp_path
    )
    lf.paper(tmp_path, columns="balanced_accuracy")
    assert cells_of(tmp_path / "paper/table.tex")["flaky"][0].endswith("{partial}")
    assert [[text.get_text() for text in one.legends[0].texts] for one in drawn[1:]] == [
        ["steady"]
    ] * 2


def test_by_default_it_shows_the_users_rows_and_five_others(planted_copy, drawn):
    built_in = ["alfr", "der", "ewc", "fairl", "faruli", "laftr", "lwf"]
    renamed(planted_copy, ["toy"], [*built_in, "mine"])
    lf.paper(planted_copy)
    rows = cells_of(planted_copy / "paper/table.tex").keys() - {"strategy"}
    assert rows - set(built_in) == {"mine"}
    assert len(rows) == 6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--strategies shrap", "Unknown row 'shrap'. Did you mean 'sharp'?"),
        ("--benchmarks milt", "Unknown benchmark 'milt'. Did you mean 'mild'?"),
        ("--columns area forgeting", "Unknown column 'forgeting'. Did you mean 'forgetting'?"),
        ("--strategies sharp lone --benchmarks mild", "There are no runs of lone on mild."),
        ("--strategies lone --benchmarks mild third", "There are no runs of lone on mild."),
        ("--column-width 1", "greater than or equal to 2.5"),
        ("--intervals --columns area fair_accuracy accuracy auc gap dp_ratio worst_gap forgetting "
         "positive_rate uncorrected_gap memory time", "give your paper's --text-width"),
    ],
)  # fmt: skip
def test_what_cannot_be_shown_gets_one_message_and_no_file(planted_copy, cli, flags, message):
    renamed(planted_copy, ["third"], ["lone"], keep=True)
    status, _, error = cli("paper", planted_copy, *flags.split())
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
    assert not (planted_copy / "paper").exists()


def test_it_replaces_its_own_files_and_never_an_edited_one(planted_copy, tmp_path, drawn):
    out = tmp_path / "out"
    lf.paper(planted_copy, out=out)
    (out / "mine-frontier.pdf").write_text("mine")
    written = lf.paper(planted_copy, out=out, benchmarks="mild")
    assert set(out.iterdir()) == {*written, out / "mine-frontier.pdf"}
    edited = (out / "table.tex").read_text().replace("Frontier area", "Our results")
    (out / "table.tex").write_text(edited)
    with pytest.raises(lf.RecordError, match=r"table\.tex would be overwritten"):
        lf.paper(planted_copy, out=out)
    assert (out / "table.tex").read_text() == edited


def test_each_track_gets_a_folder_and_labels_of_its_own(tmp_path, drawn):
    options = {"seeds": 1, "settings": 1, "probes": False, "labelled": [1, "all"]}
    lf.run_grid(benchmarks=STREAM, strategies=FIELD[:2], out=tmp_path, **options)
    tables = [path for path in lf.paper(tmp_path) if path.name == "table.tex"]
    tracks = ["one-labelled-task-one-setting-each", "all-tasks-labelled-one-setting-each"]
    assert [path.parent.name for path in tables] == tracks
    for path, track in zip(tables, tracks, strict=True):
        assert rf"\label{{tab:paper-{track}}}" in path.read_text()
        assert r"\textbf" not in path.read_text()


def test_awkward_names_stay_text_and_all_fits_a_column_with_its_fonts(planted_copy, tmp_path):
    names = [r"_$x^$ 100% \b --λ", *(f"faruli (divergence=q, fairness_weight={n})" for n in (3, 4))]
    renamed(planted_copy, ["../a #1 $_{"], names)
    with rc_context({"text.usetex": True}):
        _, _, *figures = lf.paper(planted_copy, out=tmp_path / "paper/our results")
    inputs = r"\input{our results/table}\input{our results/figures}"
    compiled(tmp_path / "paper", inputs, r"[twocolumn]{article}\usepackage{graphicx}")
    if not shutil.which("pdffonts"):
        pytest.skip("All else passed, but reading a PDF needs poppler.")
    for path in figures:
        assert path.parent.name == "our results"
        fonts = subprocess.check_output(["pdffonts", path], text=True).splitlines()[2:]
        assert fonts
        assert all(re.search("TrueType +Identity-H +yes", font) for font in fonts)
        text = "".join(subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True).split())
        assert all(name.replace(" ", "") in text for name in names)
