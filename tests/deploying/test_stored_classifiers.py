"""A classifier that a release pickled opens with plain `pickle`, and works as it did."""

import io
import json
import pickle
import tarfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import RidgeClassifier
from torch import nn

import lifelong_fair as lf
from lifelong_fair.strategies.fair_projection import FairProjection
from support import TESTS, Linear


def unpacked(version):
    with tarfile.open(TESTS / f"fixtures/{version}/classifiers.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


STORED = unpacked("v1")
EXPECTED = json.loads(STORED["expected.json"])
ROWS = pd.read_csv(TESTS / "fixtures/v1/rows.csv")


def opened(name):
    return pickle.loads(STORED[f"{name}.pkl"])


def answers(model, method):
    rows = ROWS[:12]
    x = rows[model.feature_names_in_]
    return getattr(model, method)(x, sensitive_features=rows["sex"], task=rows["city"])


@pytest.mark.parametrize("name", EXPECTED)
def test_it_answers_as_it_did_also_when_pickled_again(name):
    methods = {"scores": "decision_function", "probabilities": "predict_proba"}
    for model in (opened(name), pickle.loads(pickle.dumps(opened(name)))):
        for what, expected in EXPECTED[name].items():
            assert np.allclose(answers(model, methods[what]), expected, atol=1e-4)


def test_so_do_those_that_hold_a_users_module_or_class():
    with tarfile.open(TESTS / "fixtures/v1/own_classifiers.tar.xz") as archive:
        stored = [pickle.load(archive.extractfile(member)) for member in archive]
    assert len(stored) == 2
    for model, scores in stored:
        assert np.allclose(answers(model, "decision_function"), scores, atol=1e-4)


def test_so_does_one_of_version_2():
    stored = unpacked("v2")
    assert len(stored) == 3
    for file, content in stored.items():
        found = answers(pickle.loads(content), "predict_proba")
        assert np.allclose(found, EXPECTED[file.removesuffix(".pkl")]["probabilities"], atol=1e-4)


@pytest.mark.parametrize("name", ["blind_shift", "parity_shift", "faruli", "gap_replay", "object"])
def test_it_learns_a_further_task(name):
    model, rows = opened(name), ROWS[::2]
    x = rows[model.feature_names_in_]
    model.partial_fit(x, rows["hired"], sensitive_features=rows["sex"], task="Lyon")
    assert model.tasks_[3:] == ["Lyon"]
    assert np.isfinite(model.decision_function(x, task="Lyon")).all()


def test_a_pickle_names_no_class_of_the_library_but_the_classifier():
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    for name in ("blind_shift", "faruli", "replay", "boosted", "without_rows"):
        Noting(io.BytesIO(pickle.dumps(opened(name)))).load()
    assert [name for name in named if "lifelong_fair" in name] == ["lifelong_fair.FairClassifier"]


class Foreign(lf.Strategy):
    """Holds what no checkpoint can."""

    needs = lf.Needs(resumable=False)

    def learn(self, step, fit):
        self.ridge = RidgeClassifier().fit(step.rows.x, step.rows.y)
        self.scale = torch.nn.Sequential(torch.nn.Linear(1, 1))

    def forward(self, x):
        return self.scale(torch.tensor(self.ridge.decision_function(x)).float()[:, None])


def fitted(strategy):
    x = ROWS[["skill", "height"]]
    return lf.FairClassifier(strategy).fit(x, ROWS["hired"], sensitive_features=ROWS["sex"])


class Changing(Linear):
    """Changes its layers in ways that no state holds."""

    def build(self, schema):
        self.layer = nn.Sequential(nn.Linear(schema.n_features, 1), nn.LeakyReLU(), nn.Identity())

    def learn(self, step, fit):
        super().learn(step, fit)
        self.layer[1].negative_slope, self.layer[2] = 0.9, nn.Tanh()


class Extended(FairProjection):
    needs = replace(FairProjection.needs, resumable=False)

    def learn(self, step, fit):
        super().learn(step, fit)
        self.ridge = RidgeClassifier().fit(step.rows.x, step.rows.y)

    def forward(self, x):
        return super().forward(x) + torch.tensor(self.ridge.decision_function(x)).float()


@pytest.mark.parametrize("strategy", [Foreign, Changing, Extended])
def test_a_plug_ins_own_objects_are_pickled_whole(strategy):
    again = pickle.loads(pickle.dumps(model := fitted(strategy)))
    assert (answers(again, "predict_proba") == answers(model, "predict_proba")).all()


def test_a_default_that_has_changed_since_is_taken_as_it_was():
    state = fitted("fair_projection").__getstate__()
    state["_fitted"]["options"]["ridge"] = 0.123
    (model := lf.FairClassifier()).__setstate__(state)
    assert model.without_rows().__getstate__()["_fitted"]["given_options"] == {"ridge": 0.123}
    with pytest.raises(lf.RecordError, match="reads up to 2"):
        lf.FairClassifier().__setstate__(state | {"format_version": 99})
