"""Exposure, rising and falling predictions, a limit on their time, and estimators by name."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance

from tests.support.tables import as_classes, prepared, shop, tune
from tuner.errors import InputError, TunerError
from tuner.models.families.scikit_learn import estimators
from tuner.tuning import job
from tuner.tuning.fitting import TableEvaluator


def one_of(*choices):
    return {"type": "categorical", "choices": list(choices)}


def policies(rows=2000, seed=0):
    """The young are insured for shorter, so that a model without exposure would flatter them."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.uniform(18, 80, rows), "area": rng.choice(["a", "b"], rows)})
    table["years"] = rng.uniform(0.1, 1, rows) * table["age"] / 20
    rate = np.exp(1 - table["age"] / 40 + 0.5 * (table["area"] == "a"))
    return table.assign(y=rng.poisson(rate * table["years"])), rate


@pytest.mark.parametrize("options", [{"model": "auto"}, {"model": "boosting"}, {"model": "glm"}])
def test_a_prediction_is_the_true_rate_times_the_exposure(options):
    result, (fresh, rate) = tune(policies()[0], exposure="years", **options), policies(seed=1)
    predicted, verdict = result.model.predict(fresh), result.verdict
    assert result.model.predict(fresh.assign(years=3 * fresh["years"])) == pytest.approx(
        3 * predicted
    )
    assert np.mean(abs(predicted / fresh["years"] / rate - 1)) < 0.15
    assert verdict.tuned == pytest.approx(mean_poisson_deviance(fresh["y"], predicted), abs=0.2)
    one_rate = fresh["years"] * fresh["y"].sum() / fresh["years"].sum()
    assert verdict.dummy == pytest.approx(mean_poisson_deviance(fresh["y"], one_rate), abs=0.2)
    assert [each.column for each in result.importance] == ["age", "area"]
    again = clone(result.model).fit(table := policies()[0], table["y"])
    assert again.predict(fresh) == pytest.approx(predicted, rel=1e-3)


def test_a_quantile_with_exposure_stays_in_proportion():
    model = tune(policies()[0], exposure="years", metric="pinball:0.9").model
    fresh = policies(seed=1)[0]
    assert model.predict(fresh.assign(years=2 * fresh["years"])) == pytest.approx(
        2 * model.predict(fresh)
    )
    with (
        pytest.raises(InputError, match="'years' is empty in 1 row"),
        pytest.warns(UserWarning, match="empty"),
    ):
        model.predict(fresh[:2].assign(years=[1, np.nan]))


def test_rows_without_exposure_are_left_out_and_a_flag_is_a_count():
    table = policies(400)[0].assign(y=lambda rows: rows["y"].clip(0, 1))
    table.loc[:4, "years"] = 0
    found = prepared(table, exposure="years")
    assert (len(found.rows), found.metric.name) == (395, "poisson")
    assert {"zero_exposure", "family_left_out"} <= {each.code for each in found.warnings}


@pytest.mark.parametrize(
    ("years", "message"),
    [(-1.0, "cannot be negative"), (np.nan, "needs its exposure"), ("long", "years")],
)
def test_a_wrong_exposure_is_refused(years, message):
    table = policies(100)[0].astype({"years": object})
    table.loc[::2, "years"] = years
    with pytest.raises(InputError, match=message):
        prepared(table, exposure="years")


def steps(model, table, column):
    """Return how each row's prediction changes as a column rises, and all else stays."""
    rows = (
        table[:30]
        .drop(columns=column)
        .merge(pd.DataFrame({column: np.linspace(-4, 4, 40)}), how="cross")
    )
    if hasattr(model, "predict_proba"):
        values = model.predict_proba(rows)[:, list(model.classes_).index(model.positive_class_)]
    else:
        values = model.predict(rows)
    return np.diff(values.reshape(30, 40))


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (None, {"model": "auto", "n_trials": 6}),
        (None, {"model": "auto", "metric": "pinball:0.8"}),
        (None, {"model": "tree"}),
        (None, {"model": "xgboost"}),
        (("good", "bad"), {"model": "auto", "n_trials": 4}),
        (("no", "yes"), {"model": "tree"}),
        (("good", "bad"), {"model": "catboost", "space": {"rounds": one_of(30)}, "n_trials": 1}),
        (None, {"model": "HistGradientBoostingRegressor", "space": {"max_iter": one_of(20, 21)}}),
    ],
)
def test_a_prediction_never_goes_against_its_rule(labels, options):
    table = shop().assign(town=[f"t{k}" for k in np.random.default_rng(1).integers(0, 15, 400)])
    table = table[["town", "kind", "noise", "weak", "strong", "y"]]
    table.loc[::9, "noise"] = np.nan
    table = as_classes(table, (2,), labels) if labels else table
    model = tune(table, increasing=["Strong", "noise"], decreasing=["weak"], **options).model
    assert steps(model, table, "strong").sum() > 10
    assert min(steps(model, table, name).min() for name in ("strong", "noise")) >= -1e-9
    assert steps(model, table, "weak").max() <= 1e-9


def test_families_that_cannot_keep_a_rule_are_named():
    (warning,) = prepared(shop(), increasing=["weak"]).warnings
    assert warning.message.endswith("decreasing: linear, svm, knn, mlp.")


def test_a_rule_on_a_column_that_the_checks_leave_out_is_refused_unless_it_is_kept():
    table = shop().assign(echo=lambda rows: 2 * rows["y"])
    with pytest.raises(InputError, match="leave 'echo' out"):
        prepared(table, increasing=["echo"])
    assert "echo" in prepared(table, increasing=["echo"], keep=["echo"]).setup.features


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": ["kind"]}, "Only a column of numbers"),
        ({"increasing": ["strongg"]}, "Did you mean 'strong'"),
        ({"increasing": ["weak"], "decreasing": ["weak"]}, "both"),
        ({"decreasing": ["weak"], "drop": ["weak"]}, "no feature"),
        ({"increasing": ["weak"], "model": "knn"}, "cannot keep"),
        ({"increasing": ["weak"], "target": "kind"}, "two classes"),
        ({"predict_seconds": 1e-6}, "No model can meet"),
        ({"model": "HuberRegressor"}, "give a --space"),
        ({"model": "HuberRegresor"}, "Did you mean 'HuberRegressor'"),
        (
            {"model": "HuberRegressor", "space": {"depth": one_of(1)}},
            "Unknown HuberRegressor parameter",
        ),
        (
            {"model": "SVC", "space": {"C": one_of(1)}, "task": "regression"},
            "no estimator for regression",
        ),
        ({"model": "StackingRegressor"}, "wraps other estimators"),
        ({"model": "SelfTrainingClassifier"}, "wraps other estimators"),
        ({"model": "tree", "space": {"monotonic_cst": one_of([1])}}, "Unknown tree parameter"),
        ({"model": "MultiTaskLasso"}, "one target"),
        ({"model": "sklearn.svm.SVR"}, "Unknown model"),
        ({"model": "StandardScaler"}, "Unknown model"),
    ],
)
def test_a_rule_or_an_estimator_that_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        prepared(shop(), **options)


def bounded(seconds_for_members, **options):
    """The seconds are given, so that they do not depend on how long reading takes here."""
    found = prepared(shop(), predict_seconds=1000.0, **options)
    found.setup.members_seconds = seconds_for_members
    return TableEvaluator(found)


def test_a_trial_that_predicts_too_slowly_gets_fewer_rounds_or_fails():
    params = {"learning_rate": 0.005, "min_samples_leaf": 2}
    free = bounded(1000, model="boosting").measure(params, 0).details
    cut = bounded(free["limit_seconds"] / 8, model="boosting").measure(params, 0).details
    assert cut["rounds"] < free["rounds"] / 2
    with pytest.raises(TunerError, match="that predict_seconds leaves"):
        bounded(1e-5, model="knn").measure({}, 0)


def test_a_blend_that_is_slower_than_was_estimated_loses_members(monkeypatch):
    def five_seconds_each(model, prepared):
        return 5 * len(getattr(model.pipeline_[-1], "members", [1]))

    monkeypatch.setattr(job, "model_seconds", five_seconds_each)
    table, options = as_classes(shop(500)), {"model": "auto", "n_trials": 5}
    bound, slow = (tune(table, predict_seconds=limit, **options) for limit in (11.0, 4.0))
    assert (len(bound.blend), "slow_model" in bound.codes) == (2, False)
    assert (len(slow.blend), "slow_model" in slow.codes) == (1, True)


@pytest.mark.parametrize(
    ("model", "space"),
    [
        ("HuberRegressor", {"epsilon": {"type": "float", "low": 1.1, "high": 3}}),
        ("PLSRegression", {"n_components": one_of(2, 3)}),
        ("RidgeClassifier", {"alpha": one_of(0.1, 1)}),
        ("ComplementNB", {"alpha": one_of(0.1, 1)}),
    ],
)
def test_an_estimator_of_scikit_learn_is_tuned_by_its_name(model, space):
    is_classifier = model in ("RidgeClassifier", "ComplementNB")
    table = as_classes(shop()) if is_classifier else shop()
    result = tune(table, model=model, space=space)
    last = result.model.pipeline_[-1]
    assert type(last.estimator_ if is_classifier else last) is estimators()[model]
    assert result.verdict.tuned > result.verdict.dummy + 0.05


def test_an_interval_holds_beyond_the_exposures_in_the_table():
    model, (fresh, rate) = (
        tune(policies()[0], exposure="years", model="glm").model,
        policies(seed=1),
    )
    low, high = model.predict_interval(fresh.assign(years=40)).T
    claims = np.random.default_rng(0).poisson(40 * rate)
    assert np.mean((low <= claims) & (claims <= high)) > 0.88


def test_an_empty_row_gets_a_gap_and_a_few_claims_get_a_verdict():
    table = policies(150)[0].assign(y=[1] * 3 + [0] * 147)
    result = tune(table, exposure="years")
    assert result.verdict
    with pytest.warns(UserWarning, match="empty"):
        assert np.isnan(result.model.predict(table.reindex([0, -1]))).tolist() == [False, True]
