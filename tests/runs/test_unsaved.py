"""A model that could not be saved never predicts."""

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import lifelong_fair as lf
from support import ROLES, Linear, applicants, quick, slow_but

ROWS = applicants()


class Foreign(lf.Strategy):
    needs = lf.Needs(later_labels="unused", resumable=False)

    def build(self, schema):
        self.model = None

    def learn(self, step, fit):
        if step.labelled:
            self.model = self.fitted(step.rows)

    def fitted(self, rows):
        return LogisticRegression().fit(rows.x, rows.y)

    def forward(self, x):
        model = getattr(self, "model", None)
        return x[:, 0] * 0 if model is None else self.scores(model, x)

    def scores(self, model, x):
        return torch.tensor(model.decision_function(x))


class MadeLater(Foreign):
    def build(self, schema):
        pass


class Table:
    def __init__(self):
        self.shift = 0


class FittedInPlace(Foreign):
    def build(self, schema):
        self.model = Table()

    def fitted(self, rows):
        self.model.shift = 1
        return self.model

    def scores(self, model, x):
        return x[:, 0] + model.shift


class InAList(Foreign):
    def build(self, schema):
        self.model = []

    def fitted(self, rows):
        return [super().fitted(rows)]

    def scores(self, model, x):
        return sum((Foreign.scores(self, one, x) for one in model), x[:, 0] * 0)


class LayerMadeLater(Foreign):
    def fitted(self, rows):
        return nn.Linear(rows.x.shape[1], 1)

    def scores(self, model, x):
        return model(x)


class NeedsItOnlyToLearn(Linear):
    needs = lf.Needs(resumable=False)

    def build(self, schema):
        super().build(schema)
        self.table, self.helper = Table(), None

    def learn(self, step, fit):
        self.helper = LogisticRegression()
        super().learn(step, fit)

    def forward(self, x):
        return super().forward(x) + self.table.shift


UNSAVED = [Foreign, MadeLater, FittedInPlace, InAList, LayerMadeLater]


def saved(strategy, folder, as_first_released=False):
    result = lf.run(data=ROWS, strategy=strategy, labelled="all", out=folder, **ROLES)
    if as_first_released:
        content = torch.load(folder / "checkpoint.pt")
        del content["strategy_state"]["lost"]
        torch.save(content, folder / "checkpoint.pt")
    return result


@pytest.mark.parametrize("cls", UNSAVED)
def test_it_refuses_by_name(cls, tmp_path):
    assert saved(cls, tmp_path).predictions["score"].std() > 0
    with pytest.raises(lf.RecordError, match=f"it needs {cls.__name__}.model, which"):
        lf.load(tmp_path, strategy=cls).predict(ROWS)


@pytest.mark.parametrize("cls", slow_but(UNSAVED, Foreign))
def test_check_warns_of_it(cls):
    outcomes = {one.check: one.status for one in lf.check(cls, raises=False)}
    assert outcomes["a saved model predicts the same"] == "warning"


@pytest.mark.parametrize("cls", [Foreign, FittedInPlace, InAList])
def test_so_does_a_checkpoint_that_lists_nothing_as_lost(cls, tmp_path):
    saved(cls, tmp_path, as_first_released=True)
    with pytest.raises(lf.RecordError, match="cannot predict"):
        lf.load(tmp_path, strategy=cls).predict(ROWS)


@pytest.mark.parametrize(
    ("strategy", "is_old"),
    [(NeedsItOnlyToLearn, False), (quick("lwf"), False), (quick("lwf"), True)],
)
def test_what_predictions_do_not_need_may_be_lost(strategy, is_old, tmp_path):
    stored = saved(strategy, tmp_path, is_old).predictions
    model = lf.load(tmp_path, strategy=strategy if isinstance(strategy, type) else None)
    assert model.predict(ROWS)["score"].iloc[stored["row"]].tolist() == stored["score"].tolist()


def test_the_command_writes_nothing_and_exits_2(refusal, tmp_path):
    saved(f"{__file__}:Foreign", tmp_path / "run")
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    words = ["--data", tmp_path / "rows.csv", "--out", tmp_path / "out.csv", "--trust-code"]
    assert "cannot predict" in refusal("predict", tmp_path / "run", *words)
    assert not (tmp_path / "out.csv").exists()
