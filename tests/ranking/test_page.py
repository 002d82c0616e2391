"""The page in a browser. Its folder has all three scenarios, and names that look like code."""

import numpy as np
import pandas as pd
import pytest
from grids import cells_in, ranked
from pages import chromium, opened
from playwright.sync_api import expect
from recounts import recounted_point
from rules import STREAM, Broken, Offline, Rule, titled

import lifelong_fair as lf
from support import ROLES, applicants

SCRIPT, QUOTED = "</script><img src=x onerror=alert(1)>", 'it\'s "a" & b=#1 {{ 7 * 7 }}'
TASKS = {"Zürich": "<b>", "Köln": "</title>", "São Paulo": "a_b & c"}
OWN = "<i>own</i>"
SMALL = STREAM | {"rows": 900, "tasks": 4, "title": "made"}
FIELD = [
    titled(Rule, SCRIPT, search={"proxy": [0.0, 0.2]}),
    titled(Rule, QUOTED, search={"proxy": [0.0, 0.2]}, noise=3),
    titled(Rule, "__proto__", search={"proxy": [0.9, 1.0]}),
    titled(Offline, "bound", search={"proxy": [0.0, 0.1]}),
    titled(Broken, "broken", search={}),
    "constant",
]
FIGURES = ["Frontier", "Through time", "Forgetting", "Memory", "Time", "Noise"]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    out = tmp_path_factory.mktemp("page")
    shared = {"seeds": 2, "settings": 2, "probes": False, "keep_models": False, "out": out}
    own = lf.OwnData(data=applicants().replace({"city": TASKS}), title=OWN, **ROLES)
    lf.run_grid(benchmarks=[SMALL, own], strategies=FIELD, **shared)
    shared["strategies"] = FIELD[:1]
    lf.run_grid(benchmarks=[own], label_delay=1, scored="live", **shared)
    lf.run_grid(benchmarks=[SMALL], label_delay=2, scored="live", **shared)
    lf.run_grid(benchmarks=[SMALL], labelled="all", scored="seen", **shared | {"seeds": 1})
    return ranked(out)


def test_the_page(board):
    """One test, since parallel workers would each make the runs again."""
    with chromium() as browser:
        for check in (answer, sorting, figures, remarks, keyboard, both_widths, in_a_frame):
            with opened(browser, board.page) as page:
                check(page, board)


def column(page, source):
    return page.locator(f'#ranking tbody [data-column="{source}"]').all_inner_texts()


def names(page):
    return page.locator("#ranking tbody th button").all_inner_texts()


def tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def plots(page):
    """Each one's labels and datasets, once all are drawn."""
    for canvas in page.locator("canvas").all():
        canvas.scroll_into_view_if_needed()
        while not canvas.evaluate("canvas => Boolean(Chart.getChart(canvas))"):
            page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate("""[...document.querySelectorAll("canvas")].map(canvas => {
        const { labels, datasets } = Chart.getChart(canvas).config.data;
        return JSON.parse(JSON.stringify({ labels, datasets }));
    })""")


def transfer(table, **where):
    rows = table[(table["scored"] == "end") & (table[list(where)] == pd.Series(where)).all(axis=1)]
    return rows.set_index("strategy")


def answer(page, board):
    scenarios = page.locator("#scenarios [role=tab]").all_inner_texts()
    assert scenarios == ["Transfer", "Live", "Class-incremental"]
    means = transfer(board.overall).loc[names(page)]
    assert set(means.index) == {SCRIPT, QUOTED, "__proto__", "bound", "broken", "constant"}
    assert means["frontier_rank"].tolist()[:3] == [1, 2, 3]
    best = means.iloc[0]
    assert column(page, "frontier_area")[0] == f"{best['frontier_area']:.3f}"
    interval = f"{best['frontier_area_low']:.3f}\N{EN DASH}{best['frontier_area_high']:.3f}"
    assert column(page, "interval")[0] == interval
    expect(page.locator("canvas")).to_be_in_viewport(ratio=1)

    page.click("#define")
    expect(page.get_by_role("dialog")).to_contain_text(
        "averaged over parity gaps from 0.025 to 0.1"
    )
    page.keyboard.press("Escape")
    tab(page, "Live")
    assert "labels 1 step late" in page.inner_text("#measure")
    page.select_option("#board", index=1)
    assert "labels 2 steps late" in page.inner_text("#measure")
    tab(page, "Class-incremental")
    assert "One seed gives no interval" in page.inner_text("#remark")


def sorting(page, board):
    page.select_option("#stream", "made")
    page.check("#wide")
    rows = transfer(board.table, benchmark="made").query("kind == 'blind' and comparable")
    for heading, source, falls in (
        ("balanced accuracy", "balanced_accuracy", True),
        ("gap", "dp_gap_corrected", False),
        ("gap", "dp_gap_corrected", True),
    ):
        page.click(f'#ranking thead button:text-is("{heading}")')
        order = rows[source].sort_values(ascending=not falls, kind="stable").index
        assert names(page) == [*order, "broken", "bound", "constant"]
        assert page.get_attribute("[aria-sort]", "aria-sort").startswith("desc" if falls else "asc")
    shown = page.inner_text("#ranking")
    page.reload()
    expect(page.locator("#ranking")).to_have_text(shown, use_inner_text=True)


def figures(page, board):
    band = np.linspace(0.025, 0.1, 16)
    for stream, rows in enumerate([transfer(board.overall), transfer(board.table, benchmark=OWN)]):
        page.select_option("#stream", index=stream)
        lines = [one for one in plots(page)[0]["datasets"] if one["showLine"]]
        areas = {
            one["label"]: np.interp(band, *pd.DataFrame(one["data"])[["x", "y"]].T.values).mean()
            for one in lines
        }
        assert areas == pytest.approx(rows["frontier_area"].dropna().to_dict(), abs=1e-4)

    page.check("#pick-all")
    page.uncheck("#pick-all")
    for name in (SCRIPT, QUOTED):
        page.get_by_label(f"Draw {name}").check()
    page.reload()
    expect(page.locator(".legend li")).to_have_count(2)
    assert set(page.locator(".legend li").all_inner_texts()) == {SCRIPT, QUOTED}
    for name, source in {
        "Forgetting": "forgetting_balanced_accuracy",
        "Memory": "state_bytes",
        "Time": "train_seconds",
    }.items():
        tab(page, name)
        plot = plots(page)[0]
        drawn = dict(zip(plot["labels"], plot["datasets"][1]["data"], strict=True))
        assert drawn == pytest.approx(rows.loc[[SCRIPT, QUOTED], source].to_dict(), abs=1e-5)
        ticks = page.evaluate("Chart.getChart(document.querySelector('canvas')).scales.y.ticks")
        assert ["".join(tick["label"]) for tick in ticks] == plot["labels"]
        assert page.evaluate("Object.keys(Chart.instances).length") == len(plots(page))

    tab(page, "Noise")
    one, other = page.locator(".pairs tbody th").all_inner_texts()
    pairs = board.comparisons.set_index(["benchmark", "strategy", "other"]).sort_index()
    for cell, pair in zip(
        page.locator(".pairs td[class]").all(), [(one, other), (other, one)], strict=True
    ):
        due = pairs.loc[[(OWN, *pair)]].iloc[0]
        assert cell.inner_text().startswith(f"{due['frontier_difference']:+.3f}")
        assert f"{due['frontier_difference_low']:+.3f} to" in cell.get_attribute("title")
        assert cell.get_attribute("class") == due["frontier_verdict"]

    tab(page, "Forgetting")
    expect(page.locator("figcaption")).not_to_contain_text("follows drift")
    tab(page, "Live")
    expect(page.locator("figcaption")).to_contain_text("follows drift")
    tab(page, "Through time")
    accuracy, gap = plots(page)
    assert set() < set(accuracy["labels"]) < set(TASKS.values())
    chosen = board.table.query("label_delay == 1")["chosen"].iloc[0]
    records = [
        lf.load_result(folder).record
        for cell in cells_in(board.page.parent, benchmark=OWN)
        for one, folder in zip(cell.candidates, cell.folders, strict=True)
        if "scored" in cell.protocol
        and f'"{cell.seed}": {{"proxy": {one["setting"]["proxy"]}}}' in chosen
    ]
    for at, task in enumerate(accuracy["labels"]):
        counts = [[one["counts"]["test"][one["tasks"].index(task)]] for one in records]
        drawn = [plot["datasets"][0]["data"][at] for plot in (gap, accuracy)]
        assert drawn == pytest.approx(recounted_point(counts), abs=6e-4)
        mean, low, high = (one["data"][at] for one in accuracy["datasets"])
        assert low < mean < high
    page.click("text=The numbers")
    expect(page.locator(".numbers")).to_contain_text(f"{drawn[1]:.3f}")


def remarks(page, board):
    for stream, rows in enumerate([transfer(board.overall), transfer(board.table, benchmark=OWN)]):
        page.select_option("#stream", index=stream)
        told = [*rows["warning"], *rows["frontier_note"]]
        assert sum(map(bool, told)) > 4
        assert all(text.lower() in page.inner_text("#notes").lower() for text in told)
        assert page.locator("#ranking .warning").count() == (rows["warning"] != "").sum() > 0
    assert "<i>broken</i> & 100%" in page.inner_text("#ranking")
    page.get_by_role("button", name=SCRIPT).click()
    assert page.inner_text("#heading") == f"{SCRIPT}: {OWN}"
    assert "was a Python object" in page.inner_text("dialog")
    page.keyboard.press("Escape")
    page.select_option("#stream", "made")
    page.get_by_role("button", name=SCRIPT).click()
    assert page.inner_text("pre").startswith("lifelong-fair leaderboard --benchmarks")
    assert SCRIPT in page.inner_text("pre")
    assert page.locator("img, dialog i").count() == 0


def keyboard(page, board):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator(":focus")

    def reach(selector):
        for _ in range(60):
            if press("Tab").evaluate("(one, wanted) => one.matches(wanted)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    reach("#scenarios-0")
    assert press("ArrowLeft").inner_text() == "Class-incremental"
    assert "new classes" in page.inner_text("#sentence")
    assert press("ArrowRight").inner_text() == "Transfer"
    reach("#stream")
    press("ArrowDown")
    assert page.input_value("#stream") == OWN
    reach("[data-column=strategy] > [id^=sort]")
    press("Enter")
    rising = names(page)[:4]
    press("Enter")
    assert names(page)[:4] == rising[::-1]
    reach("tbody input")
    assert not press("Space").is_checked()
    press("Tab", "Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert press("Escape").inner_text() == names(page)[0]
    reach("#kinds-0")
    assert press("End").inner_text() == "Noise"
    expect(page.locator(".pairs")).to_be_visible()


def both_widths(page, _):
    """Every figure of every scenario is drawn, and nothing runs off the screen."""
    spills = """[document.documentElement, document.querySelector("#ranking").parentElement]
        .some(one => one.scrollWidth > one.clientWidth)"""
    for scenario in page.locator("#scenarios [role=tab]").all_inner_texts():
        tab(page, scenario)
        assert not page.evaluate(spills)
    page.set_viewport_size({"width": 400, "height": 300})
    for scenario in page.locator("#scenarios [role=tab]").all_inner_texts():
        tab(page, scenario)
        page.evaluate("new Promise(requestAnimationFrame)")
        assert page.evaluate("Object.keys(Chart.instances).length") == 0, "Nobody sees it yet."
        for figure in FIGURES[::-1]:
            tab(page, figure)
            assert plots(page) or figure == "Noise"
            assert not page.evaluate(spills)


def in_a_frame(page, board):
    """As a notebook shows it."""
    page.goto("about:blank")
    page.set_content('<iframe sandbox="allow-scripts" width="1200" height="800"></iframe>')
    page.locator("iframe").evaluate("(one, html) => one.srcdoc = html", board.page.read_text())
    frame = page.frame_locator("iframe")
    frame.get_by_role("tab", name="Live").click()
    expect(frame.locator("#measure")).to_contain_text("labels 1 step late")
