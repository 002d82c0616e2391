"""A classifier that a release pickled opens with plain `pickle`, and works as it did."""

import json
import pickle
import tarfile

import numpy as np
import pandas as pd
import pytest

from support import TESTS

with tarfile.open(TESTS / "fixtures/v1/classifiers.tar.xz") as archive:
    STORED = {member.name: archive.extractfile(member).read() for member in archive}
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


@pytest.mark.parametrize("name", ["blind_shift", "parity_shift", "faruli", "gap_replay", "object"])
def test_it_learns_a_further_task(name):
    model, rows = opened(name), ROWS[::2]
    x = rows[model.feature_names_in_]
    model.partial_fit(x, rows["hired"], sensitive_features=rows["sex"], task="Lyon")
    assert model.tasks_[3:] == ["Lyon"]
    assert np.isfinite(model.decision_function(x, task="Lyon")).all()
