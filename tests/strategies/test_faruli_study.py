import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student_t

import lifelong_fair as lf
from lifelong_fair.metrics.intervals import Estimate
from lifelong_fair.reproduction import create_study
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.grid_cells import read_cells
from lifelong_fair.strategies.faruli_orders import FarthestFirst, RandomOrder
from lifelong_fair.studies.faruli import paper, tables
from support import QUICK_FARULI, SMALL, flags, quick, run_here, stripes

OPTIONS = {key: value for key, value in QUICK_FARULI.items() if key != "name"}
# Under Law School's name, so that its own claims are tested too.
STREAMS = (SMALL | {"tasks": 3, "title": "law_school"}, SMALL | {"tasks": 2, "title": "<b>$x^"})
STUDY = {"benchmarks": STREAMS, "repetitions": 2, "strategy": OPTIONS}


@pytest.fixture(scope="module", autouse=True)
def _short_rivals():
    methods = paper.methods

    def shortened(options):
        return [
            m if "title" in m else quick(m["name"]) | {"title": m["name"]} for m in methods(options)
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paper, "methods", shortened)
        patch.setattr("lifelong_fair.boards.grid.local.run_all", run_here)
        patch.setattr("lifelong_fair.runner.evaluation.probe_aucs", lambda *_: {})
        yield


@pytest.mark.slow
def test_the_study_pairs_its_runs_writes_its_report_and_resumes(tmp_path, monkeypatch):
    found = lf.reproduce("faruli", out=tmp_path, **STUDY)
    runs = (
        pd.DataFrame(
            {"benchmark": cell.benchmark, "method": cell.strategy, "seed": cell.seed}
            | lf.load_result(cell.folders[0]).metrics
            for cell in read_cells(tmp_path)
        )
        .set_index(["benchmark", "method", "seed"])
        .sort_index()
    )
    differences = found["differences"].set_index(["rival", "metric", "benchmark"]).sort_index()
    by_seed = runs.xs("faruli", level=1)["dp_gap"] - runs.xs("fair_mtl", level=1)["dp_gap"]
    own, row = by_seed["law_school"], differences.loc["fair_mtl", "dp_gap", "law_school"]
    half = student_t.ppf(0.975, 1) * own.std() * (1 / 2 + 3 / 7) ** 0.5
    assert row[["difference", "difference_high"]].tolist() == pytest.approx(
        [own.mean(), own.mean() + half]
    )
    assert differences.loc[("fair_mtl", "dp_gap", "(all)"), "difference"] == pytest.approx(
        by_seed.mean()
    )

    last = found["trends"].groupby(["benchmark", "method"])["accuracy"].last()
    assert last.to_dict() == pytest.approx(runs["accuracy"].groupby(level=[0, 1]).mean().to_dict())
    assert (found["claims"]["claim"] != "").sum() == 2 + 2 * 2
    assert found["claims"]["claimed"].dropna().tolist() == [0.006, -0.024]
    assert (tmp_path / "trend-dp_gap.png").read_bytes().startswith(b"\x89PNG")
    assert "<b>" not in (tmp_path / "report.md").read_text()

    monkeypatch.setattr("lifelong_fair.boards.grid.local.do", None)
    monkeypatch.setattr("lifelong_fair.studies.outputs.figure_files", lambda *_: {})
    assert lf.reproduce("faruli", out=tmp_path, **STUDY)["claims"].equals(found["claims"])


@pytest.mark.slow
def test_a_shifting_stream_stays_out_of_the_mean_and_needs_no_fair_mtl(tmp_path, monkeypatch):
    digits = {"title": "digits", **stripes(rows=120)}
    monkeypatch.setattr(paper, "SHIFTING", (digits,))
    given = STUDY | {"benchmarks": STREAMS[1:], "repetitions": 1}
    study = create_study("faruli", given | {"out": tmp_path, "shifting": True})
    study.apart = ("digits",)
    found = study.run()
    gaps = found["differences"].query("metric == 'dp_gap'").set_index("benchmark")
    own = gaps.query("rival == 'unfairl'")["difference"]
    assert own.index.tolist() == ["<b>$x^", "digits", "(all)"]
    assert own["(all)"] == own["<b>$x^"]
    assert "digits" not in gaps.query("rival == 'fair_mtl'").index
    assert "| digits " in (tmp_path / "report.md").read_text().partition("re-ordering pays")[2]
    assert tables.claims(found["differences"].query("benchmark == 'digits'")).empty


def test_a_verdict_follows_the_metrics_direction():
    lower = Estimate(-0.02, 0.004, -0.03, -0.01)
    across = Estimate(-0.02, 0.02, -0.06, 0.02)
    verdicts = [
        tables._verdict(e, paper.METRICS[m])
        for e in (lower, across)
        for m in ("dp_gap", "accuracy")
    ]
    assert verdicts == ["better", "worse", "noise", "noise"]


def test_agreement_is_kendalls_tau_with_the_claimed_order():
    taus = [tables._agreement(list(order)) for order in ("465312", "421356", "456312")]
    assert taus == pytest.approx([1, -1, 1 - 2 / 10])
    assert np.isnan(tables._agreement(["4", "5"]))


def test_farthest_first_finds_the_planted_farthest_task_and_random_orders_vary():
    stream = SMALL | {"rows": 600, "tasks": 3, "shift": 3}
    farthest = FarthestFirst(**OPTIONS | {"domain_batches": 40})
    assert lf.run(stream, farthest, probes=False).order == ["t0", "t2", "t1"]
    choices = set()
    for seed in range(12):
        with seeded(seed, "order"):
            choices.add(
                RandomOrder().choose_next(lf.Lookahead(dict.fromkeys([3, 5, 8]), {}), None).task
            )
    assert choices == {3, 5, 8}


def test_bad_input_is_one_message(refusal, tmp_path):
    words = ["reproduce", "faruli", "--benchmarks", "synthetic", "--out", tmp_path]
    assert "--grid" in refusal(*words, "--grid", "paper")
    assert "wdith" in refusal(*words, *flags("strategy", {"wdith": 3}))
    assert "has published records" in refusal(*words, "--published")
