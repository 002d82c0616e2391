import gc
import random
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from torch import nn

import lifelong_fair as lf
from lifelong_fair.runner.evaluation import Evaluator
from support import QUICK_FARULI, ROLES, SMALL, Linear


def run(strategy, **settings):
    return lf.run(SMALL, strategy, probes=False, **settings)


def scores(result):
    return result.predictions["score"].tolist()


def as_set(x):
    return set(map(tuple, x.tolist()))


def reachable(*roots):
    """Every object that the roots refer to, short of code, through which all is reachable."""
    found, stack = {}, list(roots)
    while stack:
        item = stack.pop()
        if id(item) not in found and not isinstance(item, type | ModuleType | FunctionType):
            found[id(item)] = item
            stack += gc.get_referents(item)
    return list(found.values())


def spy(**needs):
    """A strategy that takes the last task in sight, and a log of all that it is handed."""
    log = {"steps": [], "pending": [], "declared": [], "reached": []}

    class Spy(lf.Strategy):
        def learn(self, step, fit):
            log["steps"].append(step)
            log["reached"].append(reachable(self, step, fit))

        def choose_next(self, lookahead, fit):
            log["pending"].append(dict(lookahead.pending))
            log["reached"].append(reachable(self, lookahead, fit))
            return lf.NextTask(list(lookahead.pending)[-1])

        def forward(self, x, **declared):
            log["declared"].append(set(declared))
            return x[:, 0]

        def represent(self, x, **declared):
            log["declared"].append(set(declared))

    Spy.needs = lf.Needs(**needs)
    return Spy, log


class Noisy(Linear):
    """Draws on all three global generators, in learning and in predicting."""

    epochs = 2

    def forward(self, x):
        noise = random.random() + np.random.rand() + torch.rand(())
        return super().forward(nn.functional.dropout(x, 0.2, self.training)) + noise * self.training


def test_a_strategy_gets_each_tasks_training_rows_once_and_no_others():
    strategy, log = spy()
    run(strategy)
    stream = lf.load_stream(SMALL)
    held_out = as_set(stream.all_rows("validation").x) | as_set(stream.all_rows("test").x)
    assert sorted(step.task for step in log["steps"]) == [0, 1, 2, 3]
    assert [step.index for step in log["steps"]] == [0, 1, 2, 3]
    shown = [(step.task, step.rows) for step in log["steps"]]
    for task, rows in shown + [item for pending in log["pending"] for item in pending.items()]:
        assert torch.equal(rows.x, stream.train_rows(task).x)
        assert torch.equal(rows.group, stream.train_rows(task).group)
        assert len(rows) == pytest.approx(0.56 * SMALL["rows"], abs=2)
        assert not as_set(rows.x) & held_out


def test_nothing_else_can_be_reached_from_what_it_is_handed():
    strategy, log = spy()
    run(strategy)
    handed = [step.rows for step in log["steps"]]
    handed += [rows for pending in log["pending"] for rows in pending.values()]
    due = {id(tensor) for rows in handed for tensor in vars(rows).values()}
    reached = [item for call in log["reached"] for item in call]
    tensors = [item for item in reached if isinstance(item, torch.Tensor)]
    assert {id(tensor) for tensor in tensors} == due
    # A view would carry the rows around it.
    assert all(tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in tensors)
    stream = type(lf.load_stream(SMALL))
    assert not any(isinstance(item, stream | np.ndarray | pd.DataFrame) for item in reached)


@pytest.mark.parametrize(
    ("labelled", "later_labels", "shown"),
    [(1, "optional", False), ("all", "optional", True), ("all", "unused", False)],
)
def test_later_labels_are_shown_only_if_given_and_wanted(labelled, later_labels, shown):
    strategy, log = spy(later_labels=later_labels)
    run(strategy, labelled=labelled)
    shares = [step.rows.has_label.float().mean().item() for step in log["steps"]]
    assert shares == [1, shown, shown, shown]
    in_hook = [rows for pending in log["pending"] for rows in pending.values()]
    assert {rows.has_label.any().item() for rows in in_hook} == {False}


@pytest.mark.parametrize("declared", [(), ("task",), ("group",), ("task", "group")])
def test_the_task_and_the_group_reach_predictions_only_if_declared(declared):
    strategy, log = spy(**{f"{name}_at_prediction": True for name in declared})
    result = lf.run(SMALL, strategy)
    assert {frozenset(call) for call in log["declared"]} == {frozenset(declared)}
    assert result.record["sees_group"] == ("group" in declared)


def test_the_group_is_a_feature_only_on_request():
    (plain, plain_log), (seeing, seeing_log) = spy(), spy()
    run(plain)
    assert run(seeing, sensitive_input=True).record["sees_group"]
    for log, is_there in ((plain_log, False), (seeing_log, True)):
        rows = log["steps"][0].rows
        copies = [abs(np.corrcoef(column, rows.group)[0, 1]) > 0.999 for column in rows.x.T]
        assert any(copies) == is_there


@pytest.mark.parametrize(
    ("lookahead", "in_sight", "order"),
    [
        (1, [], [0, 1, 2, 3]),
        (2, [[1, 2], [1, 3]], [0, 2, 3, 1]),
        ("all", [[1, 2, 3], [1, 2]], [0, 3, 2, 1]),
    ],
)
def test_the_lookahead_limits_what_is_seen_and_chosen(lookahead, in_sight, order):
    strategy, log = spy()
    result = run(strategy, lookahead=lookahead)
    assert [list(pending) for pending in log["pending"]] == in_sight
    assert result.order == [result.record["tasks"][task] for task in order]


def test_a_task_out_of_sight_cannot_be_chosen():
    class Greedy(Linear):
        def choose_next(self, lookahead, fit):
            return lf.NextTask(3)

    with pytest.raises(lf.StrategyError, match=r"one of \[1, 2\]"):
        run(Greedy, lookahead=2)


def test_a_shuffled_order_keeps_the_first_task_and_follows_the_seed():
    orders = [run("constant", order="shuffled", seed=seed).order for seed in (0, 0, 1, 2, 3)]
    assert orders[0] == orders[1]
    assert len({tuple(order) for order in orders}) > 1
    assert {(order[0], *sorted(order[1:])) for order in orders} == {("t0", "t1", "t2", "t3")}


def test_what_the_ordering_hook_does_trains_nothing():
    class Meddling(Noisy):
        def choose_next(self, lookahead, fit):
            for rows in lookahead.pending.values():
                rows.y.fill_(1)
                rows.x.mul_(2)
                fit(self, lf.Batches.shuffled(rows, 64))
            return super().choose_next(lookahead, fit)

    assert scores(run(Meddling, labelled="all")) == scores(run(Noisy, labelled="all"))


def test_flipping_every_hidden_label_changes_no_prediction(frame):
    flipped = frame.copy()
    hidden = frame["city"] != "Zürich"
    flipped.loc[hidden, "hired"] = frame["hired"].map({"Yes": "No", "No": "Yes"})

    def both(strategy, **settings):
        settings |= ROLES | {"strategy": strategy, "probes": False}
        return [lf.run(data=rows, **settings) for rows in (frame, flipped)]

    one, other = both(QUICK_FARULI)
    truth = ["label", "label_value"]
    assert one.predictions.drop(columns=truth).equals(other.predictions.drop(columns=truth))
    assert one.order == other.order
    assert one.record["validation_metrics"] == other.record["validation_metrics"]
    assert one.metrics["accuracy"] != other.metrics["accuracy"]
    one, other = both(Linear, labelled="all")
    assert scores(one) != scores(other)


def test_the_seed_alone_decides_and_the_callers_random_state_is_kept():
    def draws_after(work, state):
        random.seed(state)
        np.random.seed(state)
        torch.manual_seed(state)
        return work(), (random.random(), np.random.rand(), torch.rand(()).item())

    first, draws = draws_after(lambda: run(Noisy, seed=5), 1)
    second, _ = draws_after(lambda: run(Noisy, seed=5), 2)
    assert first.predictions.equals(second.predictions)
    assert draws == draws_after(lambda: None, 1)[1]
    assert set(run(Noisy, seed=6).predictions["row"]) != set(first.predictions["row"])


def test_evaluating_more_often_changes_nothing(monkeypatch):
    class Impressionable(Noisy):
        def forward(self, x):
            if not self.training:
                self.layer.bias.data += 1
                x.mul_(2)
            return super().forward(x)

    once = run(Impressionable, labelled="all")
    measure = Evaluator.measure

    def twice(self, *arguments):
        measure(self, *arguments)
        return measure(self, *arguments)

    monkeypatch.setattr(Evaluator, "measure", twice)
    assert scores(run(Impressionable, labelled="all")) == scores(once)
    never_changed = run(Noisy, labelled="all").strategy
    assert torch.equal(once.strategy.layer.bias, never_changed.layer.bias)


def test_an_offline_strategy_gets_every_task_and_label_in_one_step():
    strategy, log = spy(offline=True)
    result = run(strategy)
    (step,) = log["steps"]
    assert step.tasks == (0, 1, 2, 3)
    assert step.rows.has_label.all()
    assert torch.equal(step.rows.x, lf.load_stream(SMALL).all_rows("train").x)
    assert result.record["needs"]["offline"]
    assert result.record["config"]["labelled"] == "all"
    assert result.matrix("dp_gap").shape == (1, 4)


class ClosedForm(lf.Strategy):
    """Ridge regression from running sums: no parameter, no loss and no call of `fit`."""

    def build(self, schema):
        self.gram, self.moment = torch.eye(schema.n_features), torch.zeros(schema.n_features)

    def learn(self, step, fit):
        rows = step.rows.labelled()
        self.gram += rows.x.T @ rows.x
        self.moment += rows.x.T @ (2 * rows.y - 1)

    def forward(self, x):
        return x @ torch.linalg.solve(self.gram, self.moment)


def test_a_closed_form_fits_the_contract():
    result, stream = run(ClosedForm, labelled="all"), lf.load_stream(SMALL, labelled="all")
    train = stream.all_rows("train")
    ridge = Ridge(fit_intercept=False).fit(train.x.numpy(), 2 * train.y.numpy() - 1)
    expected = ridge.predict(stream.all_rows("test").x.numpy())
    ours = result.predictions.set_index("row")["score"][stream.test_origin["row"]]
    assert ours.to_numpy() == pytest.approx(expected, abs=1e-4)


def test_a_post_processor_fits_the_contract():
    class Medians(ClosedForm):
        needs = lf.Needs(task_at_prediction=True, group_at_prediction=True)

        def build(self, schema):
            super().build(schema)
            self.cuts = torch.zeros(SMALL["tasks"], schema.n_groups)

        def learn(self, step, fit):
            super().learn(step, fit)
            raw = super().forward(step.rows.x)
            for group in step.rows.group.unique():
                self.cuts[step.task, group] = raw[step.rows.group == group].median()

        def forward(self, x, task, group):
            return super().forward(x) - self.cuts[task, group]

    raw, corrected = (lf.run(SMALL | {"rows": 1000}, each) for each in (ClosedForm, Medians))
    assert corrected.metrics["dp_gap"] < raw.metrics["dp_gap"] / 3
    # Tasks are scored before they are learned too.
    gaps = corrected.matrix("dp_gap")
    assert gaps.iloc[0, -1] > 2 * gaps.iloc[-1, -1]


def test_kept_rows_are_counted_after_each_step():
    class Keeps(ClosedForm):
        def learn(self, step, fit):
            self.memory = [*getattr(self, "memory", []), step.rows[:5]]

    record = run(Keeps).record
    assert [step["kept_rows"] for step in record["steps"]] == [5, 10, 15, 20]
    assert record["kept_rows"] == 20


def test_a_nan_loss_stops_the_run_and_names_the_task(tmp_path):
    class ForgetsHiddenLabels(Linear):
        trains_without_labels = True

    second = lf.load_stream(SMALL).tasks[1]
    with pytest.raises(lf.TrainingError, match=f"NaN or infinite while learning task '{second}'"):
        run(ForgetsHiddenLabels, out=tmp_path)
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("forward", "error", "message"),
    [
        (lambda self, x: x[:, 0] * torch.nan, lf.TrainingError, "scores with NaN"),
        (lambda self, x: x[:, :2], lf.StrategyError, "one score per row"),
        (lambda self, x: x[:, 0].numpy(), lf.StrategyError, "gave ndarray"),
    ],
)
def test_unusable_scores_are_refused(forward, error, message):
    with pytest.raises(error, match=message):
        run(type("Broken", (ClosedForm,), {"forward": forward}))


@pytest.mark.parametrize(
    ("needs", "settings", "message"),
    [
        ({"later_labels": "required"}, {}, "--labelled all"),
        ({"ddp": False}, {"devices": 2}, "one device"),
        ({"max_groups": 2}, {"benchmark.groups": 3}, "at most 2 groups, and the data has 3"),
        ({"min_task_rows": 150}, {}, "150 training rows in every task"),
        ({"min_task_groups": 3}, {}, "3 groups in every task"),
    ],
)
def test_unmet_needs_are_refused_before_anything_is_done(tmp_path, needs, settings, message):
    strategy, log = spy(**needs)
    with pytest.raises(lf.NeedsError, match=message):
        run(strategy, out=tmp_path / "run", **settings)
    assert not log["steps"]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("needs", [{"offline": True}, {"later_labels": "required"}])
def test_a_strategy_that_needs_labels_refuses_a_task_without_any(frame, needs):
    frame.loc[frame["city"] == "Köln", "hired"] = None
    with pytest.raises(lf.NeedsError, match="needs labels in every task, unlike: Köln"):
        lf.run(data=frame, **ROLES, strategy=spy(**needs)[0], labelled="all")
