"""Boosting and the network, which stop early."""

import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor

from tests.support.tables import prepared, tune
from tuner import InputError
from tuner.models.boosted_trees import BoostedClassifier, BoostedRegressor
from tuner.models.network import NetworkClassifier, NetworkRegressor
from tuner.tuning.work import TableWork

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 4)).astype("float32")
SIGNAL, NOISE = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2], RNG.normal(size=900)
TABLE = pd.DataFrame(X[:400]).add_prefix("x").assign(y=SIGNAL[:400])
KINDS = [BoostedRegressor, BoostedClassifier, NetworkRegressor, NetworkClassifier]


def fitted(kind, values, deadline=np.inf, **params):
    y = np.digitize(values, [-0.5, 0.5]) if "Classifier" in kind.__name__ else values
    validation = (X[600:], y[600:], None)
    return kind(**params).fit(X[:600], y[:600], validation=validation, deadline=deadline)


@pytest.mark.parametrize("kind", KINDS)
def test_it_goes_on_while_it_learns_and_keeps_its_best_round(kind):
    learning, memorising = fitted(kind, SIGNAL), fitted(kind, NOISE)
    assert 3 * memorising.rounds_ < learning.rounds_
    assert memorising.rounds_ < memorising.rounds_run_ < 60
    again = fitted(kind, NOISE, rounds=memorising.rounds_)
    method = "predict_proba" if "Classifier" in kind.__name__ else "predict"
    assert getattr(again, method)(X) == pytest.approx(getattr(memorising, method)(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_deadline_that_has_passed_still_gives_a_model(kind):
    model = fitted(kind, SIGNAL, time.monotonic(), rounds=500)
    assert 1 <= model.rounds_ < 250
    assert len(model.predict(X)) == 900


def test_boosting_stops_by_rows_of_other_groups():
    """Each group can be learned by heart, which a random split would take for progress."""
    group = np.arange(900) // 15
    table = pd.DataFrame(X[group] + X / 100).add_prefix("x").assign(g=group, y=NOISE[group])

    def rounds(**settings):
        job = prepared(table, model="boosting", **settings)
        work = TableWork(job.problem)
        return np.median(
            [work.measure(job.plan.portfolio[0], k).details["rounds"] for k in range(5)]
        )

    assert rounds(group="g") < 10 < 50 < rounds(drop=["g"])


@pytest.mark.parametrize(
    ("model", "name", "value", "estimator"),
    [
        ("boosting", "learning_rate", 0.2, BoostedRegressor),
        ("boosting", "extra_trees", True, BoostedRegressor),
        ("boosting", "max_iter", 7, HistGradientBoostingRegressor),
        ("boosting", "max_depth", 2, HistGradientBoostingRegressor),
        ("mlp", "alpha", 0.5, NetworkRegressor),
        ("mlp", "solver", "lbfgs", MLPRegressor),
    ],
)
def test_a_users_space_gets_the_estimator_that_has_its_parameters(model, name, value, estimator):
    space = {name: {"type": "categorical", "choices": [value]}}
    last = tune(TABLE, model=model, space=space, folds=2, verdict=False).model.pipeline_[-1]
    found = getattr(last, "regressor_", last)
    assert (type(found), getattr(found, name)) == (estimator, value)


def test_a_misspelt_parameter_is_named():
    space = {name: {"type": "int", "low": 2, "high": 3} for name in ("max_depth", "max_itr")}
    with pytest.raises(InputError, match=r"'max_itr'\. Did you mean 'max_iter'"):
        prepared(TABLE, model="boosting", space=space)


def test_parameters_of_the_two_estimators_cannot_be_mixed():
    space = {name: {"type": "int", "low": 2, "high": 3} for name in ("max_depth", "rounds")}
    with pytest.raises(InputError, match="'max_depth' is a parameter of scikit-learn's boosting"):
        prepared(TABLE, model="boosting", space=space)


def test_without_lightgbm_the_job_says_what_to_install_and_still_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert "libgomp1" in prepared(TABLE).warnings[0].message
    tuned = tune(TABLE, model="auto", n_trials=2)
    assert (tuned.codes, tuned.study.trials[0].params["max_iter"]) == (["no_lightgbm"], 100)
    assert tuned.verdict.tuned > 0.5


@pytest.mark.parametrize("kind", [BoostedClassifier, NetworkClassifier])
def test_rows_of_one_class_give_that_class(kind):
    model = kind(rounds=2).fit(X, np.full(900, 2))
    assert (model.predict(X[:1]).tolist(), model.predict_proba(X[:1]).tolist()) == ([2], [[1]])
