"""What every built-in strategy must do. No other test sweeps them, but for the one DDP launch.

The first tests share the runs that the pins are made from. Those that need runs of their own
take a strategy of each family, and under `make test-all` every one.
"""

import io
import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pins
import pytest
import torch
from simulated_gpu import on_simulated_gpu, traffic
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from step_waits import PERIOD, step_waits

import lifelong_fair as lf
from lifelong_fair.benchmarks.synthetic import Synthetic
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.state import capture_state, rows_in
from lifelong_fair.tracking import loggable
from support import (
    GRADE_ROLES,
    SMALL,
    applicants,
    built_in,
    crashing,
    graded,
    known,
    months,
    quick,
    slow,
    slow_but,
    stripes,
)

NEEDS = {name: built_in(name).needs for name in lf.list_strategies()}
PINS = json.loads(pins.FILE.read_bytes())
# With and without vector instructions, a score differs by up to 6e-6, and a height by 2e-5.
ACROSS_PROCESSORS = {"abs": 1e-4, "rel": 1e-5}
# Their search for multipliers stops early, and rounding moves where: by up to 0.023 in a score.
SEARCHING = dict.fromkeys(("blind_shift", "parity_bridge"), ACROSS_PROCESSORS | {"abs": 0.05})


# Each is little more than other options for parity_tracker or refit_trees.
VARIANTS = ("frozen_linear", "refit_linear", "window_linear", "window_trees", "tracker_bound")


def slow_variants(names):
    return slow_but(names, *(name for name in names if name not in VARIANTS))


def fewest_labels(name):
    return "all" if NEEDS[name].later_labels == "required" else 1


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A strategy's pinned run under a protocol, saved and logged, and trained only once."""

    @cache
    def result(name, protocol="all labels"):
        out = tmp_path_factory.mktemp("pinned")
        return lf.run(**pins.tiny_runs(name)[protocol], logger="csv", out=out)

    return result


@pytest.fixture(scope="module")
def table():
    """The rows of those runs, as a user's file would hold them."""
    rows = Synthetic(rows=SMALL["rows"], tasks=SMALL["tasks"]).load()
    return rows.features.assign(label=rows.label.astype(int), group=rows.group, task=rows.task)


@pytest.fixture(scope="module")
def encoded():
    """The same rows, as a strategy sees them."""
    stream = lf.load_stream(SMALL, labelled="all")
    return lf.Rows.concat([stream.all_rows(part) for part in ("train", "validation", "test")])


@pytest.mark.parametrize("name", slow_variants(pins.NAMES))
def test_it_behaves_as_its_pinned_version_did(name, trained):
    assert pins.key(name) in PINS, "`make pins` pins a new version."
    advice = f"{name} behaves differently: raise its `version`, and run `make pins`."
    assert pins.tiny_runs(name).keys() == PINS[pins.key(name)].keys(), advice
    for protocol, pinned in PINS[pins.key(name)].items():
        run, allowed = pins.pin(trained(name, protocol)), SEARCHING.get(name, ACROSS_PROCESSORS)
        assert run["order"] == pinned["order"], advice
        assert run["scores"] == pytest.approx(pinned["scores"], **allowed), advice


# One of each way of keeping state.
KEEPERS = (
    *("balanced_moments", "blind_shift", "der", "exponentiated_gradient", "fair_projection"),
    *("fairl", "faruli", "gap_replay", "laftr", "memory_replay", "parity_tracker", "refit_trees"),
)


@pytest.mark.parametrize("name", slow_but(NEEDS, *KEEPERS))
def test_it_ends_the_same_after_a_crash_and_without_a_logger(name, trained, tmp_path):
    options = pins.tiny_runs(name)["all labels"] | {"out": tmp_path}
    with crashing(built_in(name), 0 if NEEDS[name].offline else 2):
        lf.run(**options)
    resumed, whole = lf.run(**options), trained(name)
    assert resumed.predictions.equals(whole.predictions)
    # A compressed estimator's length varies a little, and a resume parts tensors that were one.
    assert sizes_of(resumed) == pytest.approx(sizes_of(whole), rel=5e-4)


def sizes_of(result):
    return [step[key] for step in result.record["steps"] for key in ("kept_rows", "state_bytes")]


@pytest.mark.parametrize("name", NEEDS)
def test_it_scores_each_row_alone(name, trained):
    assert trained(name).record["row_scoring"] == "alone"


WITH_ROWS = ["self_training", "gap_replay", "adversarial_debiasing", "alfr", "laftr", "fairl"]
WITH_ROWS += ["fair_consistency", "faruli", "unfairl", "exponentiated_gradient"]
CORRECTIONS = ["blind_shift", "parity_bridge", "parity_shift", "group_threshold"]


@pytest.mark.parametrize("name", slow_but([*WITH_ROWS, *CORRECTIONS], "faruli", "parity_shift"))
def test_it_fills_a_memory_limit_and_resumes_under_it(name, trained, tmp_path):
    steps = trained(name).record["steps"]
    limit = (steps[0]["state_bytes"] + steps[-1]["state_bytes"]) // 2
    options = pins.tiny_runs(name)["all labels"] | {"memory": limit}
    whole = lf.run(**options)
    assert 0.8 * limit < whole.record["state_bytes"] <= limit < steps[-1]["state_bytes"]
    with crashing(built_in(name), 3):
        lf.run(**options, out=tmp_path)
    assert lf.run(**options, out=tmp_path).predictions.equals(whole.predictions)


@pytest.mark.parametrize("name", slow_but([*WITH_ROWS, *CORRECTIONS], "gap_replay", "parity_shift"))
def test_it_goes_on_with_the_least_memory_and_is_stopped_below_that(name):
    options = pins.tiny_runs(name)["all labels"]
    with pytest.raises(lf.StrategyError, match=r"holds [\d,]+ bytes .* allows 100\. ") as refusal:
        lf.run(**options, memory=100)
    least = int(refusal.value.args[0].split()[2].replace(",", ""))
    # For each later task's cells, and for the notes of a strategy that chooses its order.
    limit = least + (60_000 if name in ("faruli", "parity_bridge") else 9_000)
    assert lf.run(**options, memory=limit).record["state_bytes"] <= limit


@pytest.mark.parametrize(
    "name", slow_but([n for n in (*WITH_ROWS, "blind_shift") if NEEDS[n].pixels], "laftr")
)
def test_under_a_limit_it_keeps_images_as_bytes(name):
    with pytest.raises(lf.StrategyError) as refusal:
        lf.run(stripes(), quick(name), memory=100)
    limit = int(refusal.value.args[0].split()[2].replace(",", "")) + 50_000
    record = lf.run(stripes(), quick(name), labelled="all", memory=limit, probes=False).record
    assert record["state_bytes"] <= limit
    assert record["kept_rows"] > 50_000 / (4 * 3 * 16 * 16)


TERMS = {
    "faruli": ["label_loss", "penalty", "loss", "DomainNetworks/loss", "hedge_weight/2"],
    "adversarial_debiasing": ["label_loss", "adversary_loss"],
    "laftr": ["label_loss", "adversary_loss"],
    "fairl": ["label_term", "group_term", "drift_term", "Probe/loss"],
    "gap_replay": ["label_loss", "squared_gap", "loss"],
    "parity_shift": ["loss", "GroupModel/loss"],
    "fair_mtl_deep": ["label_loss", "group_loss", "mean_differences"],
    "finetune": ["loss"],
    "ewc": ["loss"],
}


@pytest.mark.parametrize("name", TERMS)
def test_it_logs_its_terms(name, trained):
    (file,) = trained(name).folder.glob("logs/*/*/metrics.csv")
    logged = pd.read_csv(file)
    for term in TERMS[name]:
        steps = logged.dropna(subset=f"train/{term}")["train_step"].tolist()
        assert steps == sorted(set(steps)) != []
    if name == "faruli":
        last = [logged[f"train/hedge_weight/{layer}"].dropna().iloc[-1] for layer in range(3)]
        assert last == pytest.approx(trained(name).record["steps"][-1]["report"]["hedge_weights"])


@pytest.mark.parametrize("name", slow_variants(NEEDS))
def test_it_predicts_the_same_when_loaded_and_its_export_holds_no_row(
    name, trained, table, encoded, tmp_path
):
    def rows_found(path):
        content, forms = path.read_bytes(), (np.float32, np.float64, ">f8")
        values = encoded.x[:, -1].tolist()
        return sum(any(np.array(v, form).tobytes() in content for form in forms) for v in values)

    result = trained(name)
    model, stored = lf.load(result.folder), result.predictions
    predicted, path = model.predict(table), model.export(tmp_path)
    assert predicted["score"][stored["row"]].tolist() == pytest.approx(list(stored.score), abs=1e-5)
    assert list(tmp_path.iterdir()) == [path]
    exported = lf.load(tmp_path).predict(table)
    if name.endswith("_trees"):  # An export moves the cuts that lie at a row's own value.
        assert (exported["prediction"] == predicted["prediction"]).mean() > 0.97
    else:
        assert exported.equals(predicted)
    # Four bytes can match by chance.
    assert rows_found(path) <= 1
    if result.record["kept_rows"] and NEEDS[name].resumable:
        assert rows_found(result.folder / "checkpoint.pt") > 100


@pytest.mark.parametrize("name", ["faruli", "gap_replay", "fairl", "parity_shift", "fair_mtl_deep"])
def test_the_weights_that_it_uploads_hold_no_rows(name, trained, encoded):
    strategy, saved = (
        trained(name, "all labels" if NEEDS[name].offline else "one label").strategy,
        io.BytesIO(),
    )
    torch.save(loggable.weights(capture_state(strategy), strategy.needs.weights), saved)
    assert not any(row.tobytes() in saved.getvalue() for row in encoded.x.numpy())
    for path in strategy.needs.weights:
        assert path.encode() in saved.getvalue()


GOING_ON = [n for n in NEEDS if NEEDS[n].later_labels == "optional" and not NEEDS[n].offline]


@pytest.mark.parametrize("name", slow_variants(GOING_ON))
def test_after_late_labels_it_keeps_each_row_once_and_under_its_true_label(
    name, trained, table, encoded, tmp_path
):
    model, late = lf.load(trained(name, "one label").folder), table[table["task"] == "t1"]
    after = lf.load(model.learn(late, out=tmp_path).folder)
    assert not after.predict(late)["score"].equals(model.predict(late)["score"])
    kept = list(rows_in([vars(module) for module in after.strategy.modules()]))
    assert kept or not after.strategy.kept_rows()
    for own in (rows[rows.task == after.tasks.index("t1")] for rows in kept):
        place = torch.cdist(own.x[:, : encoded.x.shape[1]], encoded.x).argmin(1)
        assert len(place.unique()) == len(own)
        assert own.y[own.has_label].equal(encoded.y[place][own.has_label])


LEARNING_ON = [n for n in NEEDS if NEEDS[n].later_labels != "unused" and not NEEDS[n].offline]
LIVE = {"label": "y", "sensitive": "sex", "task": "month", "favourable": "1", "probes": False}
LIVE |= {"label_delay": 1, "scored": "live"}


@pytest.mark.parametrize(("delay", "labels_of"), [(1, "approved"), slow(1, "all"), slow(3, 0.1)])
@pytest.mark.parametrize("name", slow_but(LEARNING_ON, "faruli", "parity_shift"))
def test_it_runs_live_on_any_labels_and_ends_the_same_after_a_crash(
    name, delay, labels_of, tmp_path
):
    rows = months(4 + delay)
    # One month's labels are all alike, and another's never come.
    rows["y"] = rows["y"].mask(rows["month"] == 1, 1).mask(rows["month"] == 2)
    options = LIVE | {"label_delay": delay, "labels_of": labels_of, "data": rows}
    whole = lf.run(strategy=quick(name), **options)
    assert np.isfinite(whole.predictions["score"]).all()
    with crashing(built_in(name), 1 if NEEDS[name].later_labels == "required" else 2 + delay):
        lf.run(strategy=quick(name), **options, out=tmp_path)
    resumed = lf.run(strategy=quick(name), **options, out=tmp_path)
    assert resumed.predictions.equals(whole.predictions)


AT_ONCE = ["parity_shift", "group_threshold"]
IN_TIME = ["fair_projection", "gap_replay", "blind_shift", "self_training", "fairl", "laftr"]
IN_TIME += ["adversarial_debiasing", "exponentiated_gradient"]


@pytest.mark.parametrize("name", slow_but(AT_ONCE + IN_TIME, "fair_projection"))
def test_it_follows_a_reversal_in_small_tasks(name):
    accuracy = lf.run(data=months(10, 400), strategy=name, **LIVE).per_task["balanced_accuracy"]
    assert accuracy.iloc[3] < 0.3
    assert accuracy.iloc[4:].min() > 0.6 if name in AT_ONCE else accuracy.iloc[-2:].mean() > 0.5


@pytest.mark.parametrize(
    "name",
    slow_but(["adversarial_debiasing", "alfr", "laftr", "fairl", "faruli"], "laftr", "faruli"),
)
def test_without_its_memory_it_is_its_pinned_first_version(name):
    runs = pins.tiny_runs(name, gap_memory=0, fairness_weight={"alfr": 30}.get(name, 10))
    for protocol, pinned in PINS[f"{name} version 1"].items():
        scores = pins.pin(lf.run(**runs[protocol]))["scores"]
        assert scores == pytest.approx(pinned["scores"], **ACROSS_PROCESSORS)


@pytest.mark.parametrize("name", slow_but(NEEDS, "faruli"))
def test_it_passes_check(name):
    others = [outcome.status for outcome in lf.check(quick(name)) if outcome.status != "passed"]
    assert others == ([] if NEEDS[name].resumable else ["skipped"])


@pytest.mark.parametrize("name", slow_but(NEEDS, "faruli", "blind_shift", "replay", "fair_mtl"))
def test_in_a_classifier_it_pickles_and_goes_on(name):
    first, new = (
        {"X": rows[["skill", "height", "salary", "degree"]], "sensitive_features": rows["sex"]}
        | {"y": rows["hired"]}
        for rows in (applicants(), applicants(300, seed=1))
    )

    def scores(model, task="a"):
        groups = new["sensitive_features"]
        return model.decision_function(new["X"], sensitive_features=groups, task=task).tolist()

    model = lf.FairClassifier(quick(name), probability=False).fit(**first, task="a")
    copy = pickle.loads(pickle.dumps(model))
    assert scores(copy) == scores(model) == scores(model.without_rows())
    if NEEDS[name].offline:
        with pytest.raises(lf.ConfigError, match="takes all tasks at once"):
            model.partial_fit(**new)
        return
    model.partial_fit(**new)
    if NEEDS[name].resumable:
        assert scores(copy.partial_fit(**new), task=1) == scores(model, task=1)
    else:
        with pytest.raises(lf.ConfigError, match="when it is copied"):
            copy.partial_fit(**new)


OF_CLASSES = [n for n, needs in NEEDS.items() if "classes" in needs.targets and n != "constant"]


@pytest.mark.parametrize("name", slow_but(OF_CLASSES, "faruli", "laftr"))
def test_it_finds_planted_classes(name):
    longer = {"first_batches": 120, "batches": 60, "epochs": 30, "learning_rate": 0.01}
    strategy = quick(name) | known(name, **longer, fairness_weight=0.1)
    options = {"labelled": fewest_labels(name), "probes": name == "faruli"}
    result = lf.run(data=graded(), **GRADE_ROLES, strategy=strategy, **options)
    assert result.metrics["balanced_accuracy"] > 0.7
    scores = result.predictions.filter(like="score_")
    assert (scores.idxmax(axis=1) == "score_" + result.predictions["predicted_value"]).all()


def far_apart(rows, classes, seed):
    random = np.random.default_rng(seed)
    y = random.choice(classes, rows)
    frame = pd.DataFrame(random.normal(size=(rows, 4)) + 5 * np.eye(4)[y]).add_prefix("x")
    return frame.assign(y=y, sex=np.arange(rows) % 2)


def late_classes(name, new):
    if (name, new) == ("er_ace", [2, 3]):
        why = "ER-ACE sets new classes against old ones only in batches drawn from all kept rows."
        return pytest.param(name, new, marks=[pytest.mark.slow, pytest.mark.xfail(reason=why)])
    return (name, new) if (name, new) in QUICK_CASES else slow(name, new)


QUICK_CASES = [("blind_shift", [2]), ("gap_replay", [2, 3])]
FORGETFUL = ("finetune", "naive", "ewc", "lwf")


@pytest.mark.parametrize("where", ["a classifier", slow("a run")])
@pytest.mark.parametrize(
    ("name", "new"),
    [late_classes(n, new) for n in OF_CLASSES if n in LEARNING_ON for new in ([2], [2, 3])],
)
def test_it_learns_classes_that_come_late_in_a_small_task(name, new, where, tmp_path):
    classes, features = [0, 1, *new], ["x0", "x1", "x2", "x3"]
    tasks, tested = (
        {"old": far_apart(3000, [0, 1], seed), "new": far_apart(rows, new, seed + 1)}
        for seed, rows in ((0, 120), (2, 400))
    )
    if where == "a run":
        roles = {"label": "y", "sensitive": "sex", "target": "classes", "vouch": features}
        lf.run(data=tasks, **roles, strategy=name, labelled="all", probes=False, out=tmp_path)
        saved = lf.load(tmp_path)
        found = {at: saved.predict({at: rows})["prediction"] for at, rows in tested.items()}
    else:
        model = lf.FairClassifier(name, probability=False)
        for at, rows in tasks.items():
            model.partial_fit(rows[features], rows.y, classes, sensitive_features=rows.sex, task=at)
        if NEEDS[name].later_labels == "optional":
            mixed = far_apart(600, classes, 9)
            model.partial_fit(mixed[features], sensitive_features=mixed.sex, task="no labels")
        found = {at: model.predict(rows[features], task=at) for at, rows in tested.items()}
    for at in ["new"] if name in FORGETFUL else tested:
        recalls = (tested[at].y == found[at]).groupby(tested[at].y).mean()
        assert recalls.min() > 0.8, at


def by_centres(centres, rows, seed):
    """`centres` are by group and class. A column gives the group away, as a rule."""
    random = np.random.default_rng(seed)
    y, group = random.integers(3, size=rows), np.arange(rows) % 2
    frame = pd.DataFrame(random.normal(size=(rows, 3)) + centres[group, y]).add_prefix("x")
    return frame.assign(proxy=random.normal(size=rows) + 3 * group), pd.Series(y), group


def recalls_by_group(strategy, centres, budget, seed=0):
    goal = {"criterion": "equal_opportunity", "budget": budget}
    x, y, group = by_centres(centres, 8000, seed)
    model = lf.FairClassifier(strategy, **goal, probability=False)
    model.fit(x, y, sensitive_features=group)
    x, y, group = by_centres(centres, 30_000, seed=99)
    return (model.predict(x) == y).groupby([group, y]).mean().unstack().to_numpy()


FOR_THE_GOAL = ["parity_shift", "blind_shift", "parity_bridge", "gap_replay"]


@pytest.mark.slow
@pytest.mark.parametrize("budget", [0.1, slow(0.05)])
@pytest.mark.parametrize("name", slow_but(FOR_THE_GOAL, "parity_shift"))
def test_the_mean_gap_in_recall_lands_near_its_aim(name, budget):
    """Left alone, that gap is 0.15."""
    centres = np.array([np.diag([3, 2, 2]), np.diag([1, 2, 1.2])])
    gaps = [np.ptp(recalls_by_group(name, centres, budget, seed), axis=0) for seed in (0, 1)]
    assert np.mean(gaps) == pytest.approx(0.6 * budget, abs=0.02)


WITHOUT_CONVOLUTIONS = ["constant", "joint", "memory_replay", "balanced_replay", "fsw"]
WITHOUT_CONVOLUTIONS += ["balanced_moments"]  # Its filters are made at each use, and are no layer.


@pytest.mark.parametrize("name", slow_but(NEEDS, "faruli", "blind_shift", "fair_projection"))
def test_it_never_holds_a_task_of_images_as_floats_or_is_refused(name, monkeypatch):
    sizes, as_floats = [], Pixels.as_floats
    monkeypatch.setattr(Pixels, "chunk_rows", 32)
    monkeypatch.setattr(
        Pixels, "as_floats", lambda p: sizes.append(p.image.numel()) or as_floats(p)
    )
    monkeypatch.setattr("lifelong_fair.strategies.common.memory.MAX_BATCH_ROWS", 32)
    strategy = quick(name) | known(name, batch_size=32)
    if not NEEDS[name].pixels:
        with pytest.raises(lf.NeedsError, match="--no-pixels"):
            lf.run(stripes(), strategy)
        return
    result = lf.run(
        stripes(), strategy, labelled=fewest_labels(name), sensitive_input=True, probes=False
    )
    assert max(sizes) <= 32 * 3 * 16 * 16
    layers = [type(layer) for layer in result.strategy.modules()]
    assert (torch.nn.Conv2d in layers) == (name not in WITHOUT_CONVOLUTIONS)


def on_a_line(rows, seed):
    """The label is exactly linear, and has nothing to do with the group."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    site = np.where(np.arange(rows) < 0.7 * rows, "north", "south")
    return frame.assign(y=70 + 4 * frame.a + 6 * frame.b, s=np.arange(rows) % 2, site=site)


def learned_from(name, rows, folder, **options):
    # The penalties are off: with 20 rows a group, a gap is mostly noise.
    off = known(name, fairness_weight=0) or known(name, budget_share=20)
    options["strategy"] = {"name": name} | off
    roles = {"label": "y", "sensitive": "s", "task": "site", "probes": False}
    lf.run(data=rows, labelled=fewest_labels(name), out=folder, **roles, **options)
    return lf.load(folder).predict(on_a_line(1000, seed=1), task_name="north")


COARSE = ("constant", "exponentiated_gradient", "refit_trees", "window_trees")
RANKING = [name for name in NEEDS if name not in COARSE]


@pytest.mark.parametrize("name", slow_but(RANKING, "source_only", "blind_shift"))
def test_from_100_rows_it_ranks_about_as_well_as_logistic_regression(name, tmp_path):
    rows, new = (one.assign(y=one.y > 70) for one in (on_a_line(100, 0), on_a_line(1000, 1)))
    reference = LogisticRegression().fit(rows[:39][["a", "b"]], rows[:39].y)
    best = roc_auc_score(new.y, reference.decision_function(new[["a", "b"]]))
    found = learned_from(name, rows, tmp_path)
    assert roc_auc_score(new.y, found["score"]) > best - 0.03
    assert name == "low_rate" or (found["prediction"] == new.y).mean() > 0.87


@pytest.mark.parametrize("name", slow_but(["source_only", "finetune", "fair_mtl_deep"], "finetune"))
def test_from_100_rows_it_fits_an_exact_line(name, tmp_path):
    found = learned_from(name, on_a_line(100, seed=0), tmp_path, target="numeric")
    assert r2_score(on_a_line(1000, seed=1).y, found["score"]) > 0.95


UNFITTED = ("constant", "fair_projection", "exponentiated_gradient")
UNFITTED += ("balanced_moments", "parity_tracker", "refit_trees", *VARIANTS)
FITTED = {name: quick(name) for name in NEEDS if NEEDS[name].ddp and name not in UNFITTED} | {
    "learned adversaries": quick("faruli") | {"adversary": "learned", "trust": "domain"},
    "fsw": quick("fsw"),
    "decoder": quick("alfr") | {"reconstruction_weight": 1},
}


def run_on(accelerator, strategy, tasks, **settings):
    settings = {"labelled": "all", "probes": False, "lookahead": 2} | settings
    return lf.run(SMALL | {"tasks": tasks}, strategy, accelerator=accelerator, **settings)


@pytest.mark.parametrize("name", slow_but(FITTED, "faruli"))
@on_simulated_gpu
def test_on_a_simulated_gpu_it_learns_what_it_does_on_a_cpu_and_trains_in_half_precision(name):
    with traffic() as seen:
        gpu = run_on("gpu", FITTED[name], 3, probes=name == "faruli")
    cpu = run_on("cpu", FITTED[name], 3)
    assert gpu.order == cpu.order
    assert (gpu.predictions["score"] - cpu.predictions["score"]).abs().max() < 1e-3
    assert gpu.record["trained_on"] == {"accelerator": "gpu", "precision": "32-true"}
    assert sum(n for at, n in seen.waits.items() if "download at prediction.py" in at) >= 4
    assert all(parameter.is_cpu for parameter in gpu.strategy.parameters())
    assert run_on("gpu", FITTED[name], 2, precision="16").metrics["auc"] > 0


@pytest.mark.parametrize("name", slow_but(FITTED, "gap_replay", "faruli"))
def test_a_step_waits_for_a_simulated_gpu_only_at_the_periodic_check_and_then_once(name):
    steps = step_waits(FITTED[name])
    waiting = [waits for waits in steps if waits]
    assert 0 < len(waiting) <= len(steps) / PERIOD
    assert all(waits.total() == 1 for waits in waiting), waiting
