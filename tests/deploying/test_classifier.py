import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator
from torch import nn

import lifelong_fair as lf
from support import QUICK_FARULI, ROLES, Linear, applicants, graded, quick, slow

FEATURES = ["skill", "height", "salary", "degree"]
ROWS, NEW = applicants(600), applicants(300, seed=1)
EXCEPTIONS = {
    "check_classifiers_train": "predict is the fair decision, and not the likeliest class",
}


def given(rows, task=None, labelled=True):
    y = rows["hired"] if labelled else None
    return {"X": rows[FEATURES], "y": y, "sensitive_features": rows["sex"], "task": task}


def fitted(strategy=Linear, **options):
    return lf.FairClassifier(strategy, **{"probability": False} | options).fit(**given(ROWS, "a"))


def scores(model, rows=NEW, task="a"):
    return model.decision_function(
        rows[FEATURES], sensitive_features=rows["sex"], task=task
    ).tolist()


class Quick(Linear):
    needs, epochs = lf.Needs(targets=("binary", "classes")), 15

    def build(self, schema):

        self.layer = nn.Linear(schema.n_features, schema.n_scores)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("strategy", "probability"), [("fair_projection", True), slow(Quick(0.2), False)]
)
def test_it_passes_scikit_learns_checks(strategy, probability):
    """Without probabilities there is no exception."""
    model, allowed = lf.FairClassifier(strategy, probability=probability), EXCEPTIONS
    results = check_estimator(model, expected_failed_checks=allowed if probability else None)
    failed = [one for one in results if one["status"] == "xfail"]
    assert {one["check_name"] for one in failed} == (allowed.keys() if probability else set())
    assert all("Arrays are not equal" in str(one["exception"]) for one in failed)
    assert len(results) > 50


@pytest.mark.parametrize("strategy", [QUICK_FARULI, quick("blind_shift"), quick("fair_mtl")])
def test_it_learns_exactly_what_a_run_on_all_rows_does(strategy, tmp_path):
    rows = ROWS.assign(hired=ROWS["hired"].mask(ROWS.index % 3 == 0))
    lf.run(
        data=rows, **ROLES, strategy=strategy, all_rows=True, labelled="all", seed=4, out=tmp_path
    )
    model = lf.FairClassifier(strategy, random_state=4).fit(**given(rows, rows["city"]))
    assert scores(model, rows, rows["city"]) == lf.load(tmp_path).predict(rows)["score"].tolist()
    assert model.tasks_ == lf.load(tmp_path).tasks


def test_later_tasks_and_late_labels_too(tmp_path):
    strategy = quick("gap_replay")
    lf.run(
        data=ROWS.assign(city="a"), **ROLES, strategy=strategy, all_rows=True, out=tmp_path / "a"
    )
    lf.load(tmp_path / "a").learn(NEW.drop(columns="hired"), task_name="b", out=tmp_path / "b")
    lf.load(tmp_path / "b").learn(NEW, task_name="b", out=tmp_path / "c")
    model = fitted(strategy).partial_fit(**given(NEW, "b", labelled=False))
    assert scores(model) == lf.load(tmp_path / "b").predict(NEW)["score"].tolist()
    model.partial_fit(**given(NEW, "B"))
    assert scores(model) == lf.load(tmp_path / "c").predict(NEW)["score"].tolist()
    assert model.tasks_ == ["a", "b"]


def test_a_clone_is_untrained_and_the_given_strategy_stays_so():
    strategy = Linear()
    model = fitted(strategy)
    assert not list(strategy.parameters())
    with pytest.raises(NotFittedError):
        clone(model).predict(NEW[FEATURES])
    assert scores(clone(model).fit(**given(ROWS))) == scores(model)
    assert scores(fitted(strategy, random_state=1)) != scores(model)


@pytest.mark.slow
def test_in_a_pipeline_and_a_search_the_group_and_the_task_are_routed():
    rows, new = applicants(4000), applicants(4000, seed=1)
    encode = make_column_transformer((OneHotEncoder(), ["degree"]), remainder="passthrough")
    fair = lf.FairClassifier({"name": "parity_shift", "batches": 100}, probability=False)
    search = GridSearchCV(make_pipeline(encode, fair), {"fairclassifier__budget": [0.05, 1]}, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        search.set_params(error_score="raise").fit(**given(rows, rows["city"]))
        pipeline = make_pipeline(encode, fair).fit(**given(rows, rows["city"]))
        predicted = pipeline.predict(new[FEATURES], task=new["city"]) == "Yes"
    assert search.best_params_ == {"fairclassifier__budget": 1}
    assert demographic_parity_difference(predicted, predicted, sensitive_features=new["sex"]) < 0.07


def test_probabilities_are_calibrated_on_new_rows_and_the_decision_is_one_cut_of_them():
    # These trees are sure of every row that they were trained on.
    strategy = {"name": "parity_shift", "batches": 60, "scorer": ExtraTreesClassifier(20)}
    model = lf.FairClassifier(strategy, approval_rate=0.2, favourable="Yes").fit(
        **given(applicants(4000))
    )
    new = applicants(8000, seed=1)
    probability, approved = (
        model.predict_proba(new[FEATURES])[:, 1],
        model.predict(new[FEATURES]) == "Yes",
    )
    found, claimed = calibration_curve(new["hired"] == "Yes", probability, strategy="quantile")
    assert found == pytest.approx(claimed, abs=0.1)
    assert np.ptp(claimed) > 0.5
    assert approved.mean() == pytest.approx(0.2, abs=0.03)
    assert probability[approved].min() > probability[~approved].max() > 0.6
    assert not hasattr(fitted(), "predict_proba")


def test_the_favourable_class_gets_the_rate_and_many_classes_their_names():
    rows = graded(2000)
    X, y = rows[["essay", "exam", "height"]], rows["grade"]
    strategy = {"name": "parity_shift", "batches": 60}
    model = lf.FairClassifier(strategy, approval_rate=0.4, favourable="D")
    model.fit(X, y, sensitive_features=rows["sex"])
    assert (model.predict(X) == "D").mean() == pytest.approx(0.4, abs=0.03)
    assert (model.classes_[model.predict_proba(X).argmax(1)] == y).mean() > 0.6


def test_tables_and_arrays_of_any_kind_are_the_same_rows():
    X, y, sex = ROWS[["height", "salary", "skill"]], ROWS["hired"] == "Yes", ROWS["sex"]
    y = y.mask(ROWS.index % 4 == 0)

    def learned(X, y, sex):
        model = lf.FairClassifier("fair_projection").fit(X, y, sensitive_features=sex)
        return model.decision_function(X).tolist()

    expected = learned(X, y, sex)
    assert learned(X.to_numpy(), y.to_numpy(float), (sex == "Male").to_numpy()) == expected
    assert learned(X.to_numpy().tolist(), y.tolist(), sex.tolist()) == expected
    assert learned(X.set_axis(ROWS.index[::-1]), y.astype("Int64"), sex.to_frame()) == expected
    assert (
        learned(X.set_axis([0, 1, 2], axis=1), y.astype("category"), sex.astype("category"))
        == expected
    )
    assert (
        learned(polars.from_pandas(X), polars.Series(y.astype("boolean")), polars.Series(sex))
        == expected
    )


def test_several_sensitive_columns_are_crossed():
    model = lf.FairClassifier(Linear, probability=False)
    model.fit(**given(ROWS) | {"sensitive_features": ROWS[["sex", "city"]]})
    assert len(model.groups_) == 6
    assert "Female & Köln" in model.groups_


def test_without_rows_it_pickles_none_and_cannot_go_on():
    model = fitted(quick("gap_replay"), probability=True)
    exported = model.without_rows()
    value = model.strategy_.labelled.rows.x[0, -1].numpy().tobytes()
    assert value in pickle.dumps(model)
    assert value not in pickle.dumps(exported)
    assert (exported.predict_proba(NEW[FEATURES]) == model.predict_proba(NEW[FEATURES])).all()
    with pytest.raises(lf.ConfigError, match="lacks the kept rows"):
        exported.partial_fit(**given(NEW))
    assert model.partial_fit(**given(NEW)).tasks_ == ["a", "1"]
    assert exported.tasks_ == ["a"]


def test_what_would_have_no_effect_is_pointed_out(caplog):
    with pytest.warns(UserWarning, match="No sensitive_features were given"):
        lf.FairClassifier("fair_projection").fit(ROWS[FEATURES], ROWS["hired"])
    fitted(quick("source_only")).partial_fit(**given(NEW, "b"))
    assert "source_only does not use the labels of b" in caplog.text
    with pytest.raises(lf.ConfigError, match="faruli reads neither criterion nor budget"):
        fitted("faruli", budget=0.1)
    with pytest.raises(lf.NeedsError, match="faruli cannot meet an approval rate"):
        fitted("faruli", approval_rate=0.3)
    with pytest.raises(lf.ConfigError, match=r"'No' or 'Yes'. Name it with favourable="):
        fitted("parity_shift", approval_rate=0.3)
    with pytest.raises(ValueError, match="favourable='yes' is none of"):
        fitted(favourable="yes")
    with pytest.raises(lf.ConfigError, match="Changed since fit: approval_rate"):
        fitted().set_params(approval_rate=0.3).partial_fit(**given(NEW))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensitive_features": None}, "give sensitive_features"),
        ({"sensitive_features": "sex"}, "not a column's name"),
        ({"sensitive_features": NEW["sex"][1:]}, "has 299 rows, and X has 300"),
        ({"sensitive_features": NEW["sex"].mask(NEW.index == 7)}, "blank in row 7"),
        ({"sensitive_features": NEW["degree"]}, "not in the first call. It knows: Female, Male"),
        ({"y": NEW["degree"]}, "none of the classes: No, Yes"),
        ({"X": NEW[FEATURES[::-1]]}, "feature names should match"),
        ({"task": "a"}, "already learned: a"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, message):
    model = fitted()
    with pytest.raises((ValueError, lf.ConfigError), match=message):
        model.partial_fit(**given(NEW) | change)
    assert scores(model.partial_fit(**given(NEW))) == scores(fitted().partial_fit(**given(NEW)))


def test_a_strategy_that_predicts_from_the_task_asks_for_a_learned_one():
    model = fitted(quick("parity_shift"))
    assert scores(model, task=None) == scores(model)
    model.partial_fit(**given(NEW, pd.Timestamp("2026-04-01"), labelled=False))
    with pytest.raises(ValueError, match="needs task=, as one of: a, 2026-04-01"):
        scores(model, task=None)
    with pytest.raises(ValueError, match="'c' has not been learned"):
        scores(model, task="c")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [list, pd.Series, partial(pd.Series, dtype="category")])
@pytest.mark.parametrize("values", [("No", "Yes"), (0, 1), (False, True)])
def test_a_blank_is_no_class_and_classes_keep_their_type(kind, values):
    y = [np.nan if at % 3 else values[yes] for at, yes in enumerate(ROWS["hired"] == "Yes")]
    model = lf.FairClassifier(Linear, probability=False).fit(**given(ROWS) | {"y": kind(y)})
    assert model.classes_.tolist() == list(values)
    known = ROWS[::3]
    right = model.predict(known[FEATURES]) == np.array(y[::3])
    assert model.score(ROWS[FEATURES], kind(y)) == pytest.approx(right.mean())


def test_each_labelled_task_is_calibrated_at_its_own_level():
    rows = applicants(6000)
    rows["hired"] = rows["skill"] > np.where(rows["city"] == "Köln", 1, -0.3)
    model = lf.FairClassifier(
        {"name": "parity_shift", "batches": 60}, approval_rate=0.3, favourable=True
    )
    model.fit(**given(rows, rows["city"]))
    claimed = pd.Series(model.predict_proba(rows[FEATURES], task=rows["city"])[:, 1])
    means = [column.groupby(rows["city"]).mean().tolist() for column in (claimed, rows["hired"])]
    assert means[0] == pytest.approx(means[1], abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy", [Linear, slow(Linear(0.1)), {"name": Linear, "learning_rate": 0.2}]
)
def test_a_search_sets_the_strategys_options(strategy):
    model = lf.FairClassifier(strategy, probability=False)
    search = GridSearchCV(model, {"strategy__learning_rate": [1e-6, 0.05]}, cv=2)
    search.fit(ROWS[FEATURES], ROWS["hired"], sensitive_features=ROWS["sex"])
    assert search.best_estimator_.strategy_.learning_rate == 0.05
    assert model.strategy is strategy


def test_a_copy_of_the_label_is_refused_unless_vouched_for_or_a_measurement():
    model, is_hired = fitted(), ROWS["hired"] == "Yes"
    X, data = ROWS[FEATURES].rename_axis("customer_id"), given(ROWS)
    model.fit(**data | {"X": X.assign(apart=20 * is_hired + ROWS["skill"])})
    for end in (ROWS["skill"].where(is_hired), is_hired.map({True: "paid", False: "lost"})):
        with pytest.raises(ValueError, match=r"label can be read off 'end'.*vouch=\['end'\]"):
            model.fit(**data | {"X": X.assign(end=end)})
    model.set_params(vouch="end").fit(**data | {"X": X.assign(end=end)})
    assert list(model.feature_names_in_) == [*FEATURES, "end"]


def test_a_group_that_is_left_among_the_features_is_refused_unless_vouched_for():
    model, data = fitted(), given(ROWS) | {"X": ROWS[[*FEATURES, "sex"]]}
    with pytest.raises(ValueError, match=r"read off 'sex'.*out of X.*vouch=\['sex'\]"):
        model.fit(**data)
    with pytest.raises(ValueError, match="Did you mean 'sex'"):
        model.set_params(vouch=["sexx"]).fit(**data)
    for vouch in (["sex"], "sex", True):
        assert "sex" in model.set_params(vouch=vouch).fit(**data).feature_names_in_


@pytest.mark.parametrize("kind", [pd.DataFrame, polars.DataFrame])
def test_named_sensitive_columns_are_matched_by_name(kind):
    columns = {"male": ROWS["sex"] == "Male", "north": ROWS["city"] == "Köln"}
    X, sensitive = ROWS[FEATURES], kind({name: c.to_numpy() for name, c in columns.items()})
    model = lf.FairClassifier(quick("group_threshold"), probability=False)
    model.fit(X, ROWS["hired"], sensitive_features=sensitive)
    right = model.decision_function(X, sensitive_features=sensitive.to_numpy())
    swapped = sensitive[["north", "male"]]
    assert (model.decision_function(X, sensitive_features=swapped) == right).all()
    assert (model.decision_function(X, sensitive_features=swapped.to_numpy()) != right).any()
    with pytest.raises(ValueError, match="has the columns male, old, and had male, north"):
        model.predict(X, sensitive_features=pd.DataFrame(columns).set_axis(["male", "old"], axis=1))


@pytest.mark.parametrize("unit", ["ns", "us", "s", "D"])
@pytest.mark.parametrize("kind", [np.asarray, list, pd.Series, pd.Index])
def test_a_date_is_named_by_its_day_in_any_container(kind, unit):
    names = ["2024-01-01", "2024-03-01"]
    days = kind(np.array(names * 300, f"datetime64[{unit}]"))
    model = lf.FairClassifier("constant", probability=False)
    model.fit(ROWS[FEATURES], ROWS["hired"], sensitive_features=days, task=days)
    model.partial_fit(
        NEW[FEATURES], sensitive_features=days[:300], task=np.datetime64("2025", unit)
    )
    assert (model.groups_, model.tasks_) == (names, [*names, "2025-01-01"])


@pytest.mark.parametrize("kind", [lambda values: values, pd.Series, polars.Series])
def test_an_ordered_task_is_learned_in_its_order(kind):
    months = ["Jan", "Feb", "Mar", "Apr"]
    task = pd.Categorical(np.repeat(months[::-1], 150), [*months, "May"], ordered=True)
    if kind is polars.Series:
        kind = partial(polars.Series, dtype=polars.Enum([*months, "May"]))
        task = list(task)
    model = lf.FairClassifier(Linear, probability=False).fit(**given(ROWS, kind(task)))
    assert model.tasks_ == months


def test_fits_in_threads_give_the_model_that_one_alone_gives():
    with joblib.parallel_config(backend="threading"):
        models = joblib.Parallel(4)(joblib.delayed(fitted)(Quick) for _ in range(4))
    assert [scores(one) for one in models] == [scores(fitted(Quick))] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "scorer", [ExtraTreesClassifier(3), {"name": "ExtraTreesClassifier", "n_estimators": 3}]
)
def test_a_search_reaches_the_scorers_parameters(scorer):
    strategy = quick("parity_shift") | {"scorer": scorer}
    model = lf.FairClassifier(strategy, probability=False)
    assert model.get_params()["strategy__scorer__n_estimators"] == 3
    grid = {"strategy__scorer__min_samples_leaf": [1000, 5]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise")
    search.fit(ROWS[FEATURES], ROWS["hired"], sensitive_features=ROWS["sex"])
    assert search.best_estimator_.get_params()["strategy__scorer__min_samples_leaf"] == 5
    assert model.get_params().get("strategy__scorer__min_samples_leaf", 1) == 1
    with pytest.raises(lf.ConfigError, match="no scorer was given"):
        lf.FairClassifier().set_params(strategy__scorer__C=1)
