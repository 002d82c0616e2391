"""``leaderboard.tex``, read and compiled."""

import re

import pytest
from grids import cells_in, compiled, flip_test_predictions, ranked, renamed
from scipy import stats

AWKWARD = [
    "[a]*_b & 100% #1 {x}~^\\",
    "MyFAIRMethodWithMemory" * 2,
    "faruli (divergence=q, fairness_weight=3)",
    "Zürich",
]


def table_of(out, **options):
    ranked(out, **options)
    return (out / "leaderboard.tex").read_text()


def pages_of(out):
    return compiled(out, r"\input{leaderboard}")


@pytest.mark.slow
def test_it_holds_the_figures_and_no_bold_for_a_tie(planted):
    text = (planted.page.parent / "leaderboard.tex").read_text()
    lines = {
        line.split(" & ")[0].removeprefix(r"\rule{0pt}{2.3ex}"): line for line in text.splitlines()
    }
    assert r"\textbf" not in lines["sharp"] + lines["twin"]
    row = planted.table.set_index(["benchmark", "strategy"]).loc["mild", "blurred"]
    half = row["frontier_area"] - row["frontier_area_low"]
    rest = row[["fair_accuracy", "balanced_accuracy", "dp_gap_corrected"]]
    shown = [float(number) for number in re.findall(r"\.\d{3}", lines["blurred"])[-5:]]
    assert shown == pytest.approx([row["frontier_area"], half, *rest], abs=5e-4)
    assert "from 4 seeds" in text


def test_show_chooses_its_rows_beside_the_users_own(planted_copy):
    names = ["faruli", "laftr", "mine", "ablated"]
    renamed(planted_copy, ["toy"], names)
    assert all(name in table_of(planted_copy) for name in names)
    for show, expected in ((["laftr"], names[1:]), (["laftr", "mine"], names[1:3])):
        chosen = table_of(planted_copy, show=show)
        assert [name for name in names if name in chosen] == expected


def test_no_row_is_ahead_of_one_that_could_not_be_tested(planted_copy):
    def bold_areas():
        table = table_of(planted_copy, show=["sharp", "blurred"])
        return len(re.findall(r"\\textbf{[.\d]+}{\\tiny", table))

    assert bold_areas() == 3
    for cell in cells_in(planted_copy):
        if cell.strategy == "blurred" and cell.seed:
            cell.path.unlink()
    assert bold_areas() == 0


def test_an_interval_that_passes_0_and_1_is_shown_whole(planted_copy):
    for cell in cells_in(planted_copy):
        if (cell.benchmark, cell.strategy) != ("mild", "sharp") or cell.seed > 1:
            cell.path.unlink()
    # One seed is now always wrong, so that the two disagree widely.
    flip_test_predictions(planted_copy, "*seed1*")
    row = ranked(planted_copy).table.iloc[0]
    assert (row["frontier_area_low"], row["frontier_area_high"]) == (0, 1)
    half = stats.t.ppf(0.99, 1) * row["frontier_area_se"]
    assert rf"$\pm${half:.3f}" in (planted_copy / "leaderboard.tex").read_text()


def test_benchmarks_that_differ_only_in_the_middle_keep_their_names(planted_copy):
    names = [
        f"census(sensitive=race, state={state}, year=2018, task=age)" for state in ("CA", "TX")
    ]
    renamed(planted_copy, names, ["mine"])
    text = table_of(planted_copy).replace(r" \\ ", "").replace(" ", "")
    assert all(name.replace(" ", "") in text for name in names)


@pytest.mark.slow
def test_the_published_table_fits(tmp_path):
    options = {"published": True, "labelled": 1, "benchmarks": ["adult", "dutch"]}
    assert r"\dagger" in table_of(tmp_path, **options)
    assert pages_of(tmp_path) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("benchmarks", "strategies", "pages"),
    [
        (
            [f"census_industry_{n}" for n in range(10)],
            [f"adversarial_debias_{n}" for n in range(10)],
            1,
        ),
        (AWKWARD, AWKWARD, 1),
        (["one"], [f"method_{n}" for n in range(60)], 2),
    ],
    ids=["ten benchmarks", "awkward names", "too many rows"],
)
def test_it_compiles_without_packages_and_fits_the_page(
    planted_copy, benchmarks, strategies, pages
):
    renamed(planted_copy, benchmarks, strategies)
    table_of(planted_copy)
    assert pages_of(planted_copy) == pages
