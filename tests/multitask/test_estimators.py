import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold

import lifelong_fair as lf
from lifelong_fair.strategies.multitask import (
    FairMultitaskClassifier,
    FairMultitaskRegressor,
    paper_scores,
    two_step_refit,
)
from lifelong_fair.strategies.multitask.selection import two_step_choice


@pytest.fixture
def X(frame):
    return frame.drop(columns="hired")


@pytest.fixture
def y(frame):
    return 50 + 10 * frame["skill"] + frame["height"]


def regressor(**parameters):
    return FairMultitaskRegressor("city", "sex", **parameters)


def mean_gaps(X, values, group="sex"):
    means = pd.Series(values).groupby([X["city"], X[group]]).mean().unstack()
    return means.max(axis=1) - means.min(axis=1)


def test_predictions_are_in_the_labels_unit_and_need_no_group(X, y):
    fitted = regressor(constraint=None, regularization=1e-8).fit(X, y)
    assert fitted.predict(X.drop(columns="sex")) == pytest.approx(y.to_numpy(), abs=1e-3)
    assert mean_gaps(X, fitted.predict(X)).min() > 3


@pytest.mark.parametrize("sensitive_input", [False, True])
def test_the_representation_and_the_predictions_have_equal_group_means(X, y, sensitive_input):
    fitted = regressor(sensitive_input=sensitive_input).fit(X, y)
    assert ("sex=Male" in fitted.coef_) == sensitive_input
    assert fitted.score(X, y) > 0.1
    for values in (fitted.predict(X), fitted.transform(X.drop(columns="city"))["z0"]):
        assert mean_gaps(X, values).max() < 1e-8


def test_several_sensitive_columns_are_crossed(X, y):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 20))).add_prefix("n")
    X = X.join(noise)
    fitted = FairMultitaskRegressor("city", ["sex", "degree"], regularization=1e-4).fit(X, y)
    assert fitted.predict(X).std() > 1
    assert mean_gaps(X.assign(both=X["sex"] + X["degree"]), fitted.predict(X), "both").max() < 1e-8


def test_the_classifier_answers_in_the_given_classes(frame, X):
    fitted = FairMultitaskClassifier("city", "sex", constraint="soft", balanced=True)
    fitted = clone(fitted).fit(X, frame["hired"])
    assert fitted.get_params()["constraint"] == "soft"
    assert ((fitted.decision_function(X) > 0) == (fitted.predict(X) == "Yes")).all()
    assert fitted.score(X, frame["hired"]) > 0.7


def test_transfer_adds_a_task_and_changes_nothing_else(X, y):
    new = X["city"] == "Köln"
    fitted = regressor(constraint="soft").fit(X[~new], y[~new])
    with pytest.raises(lf.DataError, match=r"'Köln' was not fitted.*transfer"):
        fitted.predict(X)
    both = fitted.transfer(X[new], y[new])
    assert both.score(X[new], y[new]) > 0.5
    assert both.components_.equals(fitted.components_)
    assert both.predict(X[~new]).tolist() == fitted.predict(X[~new]).tolist()
    assert len(fitted.tasks_) == 2


def test_the_order_of_rows_and_columns_and_a_pickle_change_nothing(X, y):
    shuffled = X.sample(frac=1, random_state=0).iloc[:, ::-1]
    other = pickle.loads(pickle.dumps(regressor().fit(shuffled, y[shuffled.index])))
    assert other.predict(X) == pytest.approx(regressor().fit(X, y).predict(X))


def test_a_grid_search_chooses_in_two_steps(X, y):
    y = y + np.random.default_rng(0).normal(0, 25, len(y))
    search = GridSearchCV(
        regressor(constraint="soft"),
        {"fairness_weight": [0.0, 1.0]},
        scoring=paper_scores,
        refit=two_step_refit,
        cv=KFold(3, shuffle=True, random_state=0),
    ).fit(X, y.round(-1))
    errors, gaps = (-search.cv_results_[f"mean_test_neg_{name}"] for name in ("error", "gap"))
    assert 0.9 * errors[1] < errors[0] < errors[1]
    assert search.best_index_ == gaps.argmin()


@given(st.lists(st.tuples(st.floats(1, 2), st.floats(0, 1)), min_size=1, max_size=8))
def test_the_two_step_choice_is_the_fairest_of_the_accurate(settings):
    errors, gaps = zip(*settings, strict=True)
    shortlist = [(gap, error) for error, gap in settings if 0.9 * error <= min(errors)]
    at = two_step_choice(errors, gaps)
    assert (gaps[at], errors[at]) == min(shortlist)


def test_the_unfairness_bound_is_the_theorems_formula():
    """Each group sits on one unit vector, so c c^T has the single eigenvalue 2."""
    tasks = 5000
    group = np.tile([0, 1, 0, 1], tasks)
    X = pd.DataFrame({"task": np.arange(tasks).repeat(4), "group": group, "a": group})
    X["b"] = 1 - group
    fitted = FairMultitaskRegressor(constraint=None, standardise=False, regularization=1e-4)
    bounds = fitted.fit(X, group).bounds(X, group, delta=0.1)
    log_term = math.log(8 * 2**2 / 0.1) / tasks
    assert bounds.unfairness == pytest.approx(2)
    assert bounds.unfairness_bound == pytest.approx(96 * log_term + 6 * math.sqrt(2 * log_term))
    assert bounds.vacuous == {"risk": bounds.risk + bounds.risk_bound >= 1, "unfairness": False}


def test_the_bounds_shrink_with_tasks_and_are_vacuous_for_a_few(X, y):
    more = pd.concat([X.assign(city=X["city"] + str(copy)) for copy in range(9)])
    few = regressor(constraint="soft").fit(X, y).bounds(X, y)
    labels = np.tile(y, 9)
    many = regressor(constraint="soft", regularization=0.01 / 3).fit(more, labels)
    assert few.vacuous == {"risk": True, "unfairness": True}
    assert 0 < few.risk < 1
    assert many.bounds(more, labels).unfairness_bound < few.unfairness_bound / 3


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.drop(columns="sex"), y), "no column 'sex'"),
        (lambda X, y: (X.to_numpy(), y), "must be a DataFrame"),
        (lambda X, y: (X, y[:5]), "one label for each of the 360 rows"),
        (lambda X, y: (X, y.astype(str)), "use FairMultitaskClassifier"),
        (lambda X, y: (X, y.mask(X["city"] == "Köln")), "'Köln' has no label"),
        (lambda X, y: (X.assign(sex=None), y), "'sex' has blanks"),
        (lambda X, y: (X.assign(skill=np.inf), y), "'skill' holds an infinite"),
        (lambda X, y: (X[["city", "sex"]], y), "no feature column"),
    ],
)
def test_bad_input_is_named(X, y, spoil, message):
    with pytest.raises(lf.DataError, match=message):
        regressor().fit(*spoil(X, y))


def test_bad_parameters_and_an_unfitted_model_are_refused(X, y):
    with pytest.raises(lf.ConfigError, match="regularization"):
        regressor(regularization=0).fit(X, y)
    with pytest.raises(NotFittedError):
        regressor().predict(X)
