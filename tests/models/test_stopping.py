"""Boosting and the network, which stop early."""

import sys
import time

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import as_classes, prepared, tune
from tuner import InputError
from tuner.models.boosted_trees import BoostedClassifier, BoostedRegressor
from tuner.models.network import NetworkClassifier, NetworkRegressor
from tuner.tuning.fitting import TableEvaluator, core_of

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
        work = TableEvaluator(job)
        return np.median(
            [work.measure(job.plan.portfolio[0], k).details["rounds"] for k in range(5)]
        )

    assert rounds(group="g") < 10 < 50 < rounds(drop=["g"])


def choices(**values):
    return {name: {"type": "categorical", "choices": [value]} for name, value in values.items()}


def delivered(model, table=TABLE, **values):
    tuned = tune(table, model=model, space=choices(**values), folds=2, verdict=False)
    return core_of(tuned.model.pipeline_[-1])


def test_a_space_with_max_depth_tunes_the_same_boosting_and_still_stops_early():
    model = delivered("boosting", max_depth=2, num_leaves=64)
    assert type(model) is BoostedRegressor
    assert max(tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"]) == 4
    assert 100 < model.rounds_ < 3000


@pytest.mark.parametrize("name", ["max_iter", "n_estimators", "rounds"])
def test_a_number_of_trees_in_the_space_is_the_number_that_is_delivered(name):
    assert delivered("boosting", **{name: 7}).booster_.num_trees() == 7


def fold_predictions(model, table, **values):
    job = prepared(table, model=model, space=choices(**values), verdict=False)
    return TableEvaluator(job).measure(values, 0).output.standardised


POSITIVE, CLASSES = TABLE.assign(y=np.exp(TABLE["y"] / 2)), as_classes(TABLE)


@pytest.mark.parametrize(
    ("table", "names", "value"),
    [
        (TABLE, "max_leaf_nodes num_leaves", 3),
        (TABLE, "min_samples_leaf min_child_samples min_data_in_leaf", 5),
        (TABLE, "l2_regularization reg_lambda lambda_l2", 30),
        (TABLE, "reg_alpha lambda_l1", 3),
        (TABLE, "max_features colsample_bytree feature_fraction", 0.5),
        (TABLE, "max_features", "sqrt"),
        (TABLE, "subsample bagging_fraction", 0.6),
        (TABLE, "max_bins max_bin", 7),
        (TABLE, "min_child_weight min_sum_hessian_in_leaf", 60),
        (TABLE, "min_split_gain min_gain_to_split", 5),
        (TABLE, "boosting_type", "dart"),
        (TABLE, "objective loss", "quantile"),
        (POSITIVE, "objective loss", "gamma"),
        (CLASSES, "class_weight", "balanced"),
        (CLASSES, "scale_pos_weight", 4),
    ],
)
def test_each_name_of_a_boosting_parameter_has_the_same_effect(table, names, value):
    first, *others = (
        fold_predictions("boosting", table, rounds=12, **{name: value}) for name in names.split()
    )
    assert all(np.array_equal(first, other) for other in others)
    assert not np.allclose(first, fold_predictions("boosting", table, rounds=12))


@pytest.mark.parametrize(
    "values",
    [
        {"solver": "lbfgs", "max_iter": 100},
        {"solver": "sgd", "momentum": 0.8, "learning_rate": "adaptive", "learning_rate_init": 0.05},
        {"batch_size": 200, "beta_1": 0.8, "learning_rate_init": 0.02},
    ],
)
def test_scikit_learns_parameters_tune_the_same_network(values):
    model = delivered("mlp", hidden_layer_sizes=[24], **values)
    assert type(model) is NetworkRegressor
    for name in values.keys() - {"max_iter"}:
        assert getattr(model.perceptron_, name) == values[name]
    assert fitted(NetworkRegressor, SIGNAL, **values).score(X[600:], SIGNAL[600:]) > 0.7


def test_max_iter_bounds_the_networks_epochs():
    model = fitted(NetworkRegressor, SIGNAL, max_iter=8, batch_size=50)
    assert model.rounds_run_ * 16 * 50 == 8 * 600


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        ("boosting", {"max_itr": 2}, r"'max_itr'\. Did you mean 'max_iter'"),
        ("boosting", {"num_leaves": 4, "max_leaf_nodes": 4}, "are the same parameter"),
        ("boosting", {"early_stopping": True}, "stops early by each fold's held rows"),
        ("mlp", {"n_iter_no_change": 3}, "stops early by each fold's held rows"),
    ],
)
def test_a_space_that_cannot_work_is_refused(model, values, message):
    with pytest.raises(InputError, match=message):
        prepared(TABLE, model=model, space=choices(**values))


def test_without_lightgbm_the_job_says_what_to_install_and_auto_still_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(InputError, match="libgomp1"):
        prepared(TABLE, model="boosting")
    assert "libgomp1" in prepared(TABLE).warnings[0].message
    tuned = tune(TABLE, model="auto", n_trials=2)
    assert tuned.codes == ["no_lightgbm"]
    assert tuned.verdict.tuned > 0.5


@pytest.mark.parametrize("kind", [BoostedClassifier, NetworkClassifier])
def test_rows_of_one_class_give_that_class(kind):
    model = kind(rounds=2).fit(X, np.full(900, 2))
    assert (model.predict(X[:1]).tolist(), model.predict_proba(X[:1]).tolist()) == ([2], [[1]])


@pytest.mark.parametrize("period", [2, 3, 10])
def test_a_networks_mean_probability_is_the_rate_however_the_rows_repeat(period, rng):
    y = (np.arange(6000 * period) % period == 0).astype(int)
    X = (rng.normal(size=(len(y), 2)) + y[:, None] / 2).astype("float32")
    network = NetworkClassifier((8,), learning_rate_init=0.05, rounds=1).fit(X, y)
    assert network.predict_proba(X)[:, 1].mean() == pytest.approx(1 / period, abs=0.02)
