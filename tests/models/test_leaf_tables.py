"""The look-up tables of a booster, against LightGBM's own predictions."""

import pickle

import lightgbm
import numpy as np
import pytest

from tuner.models.leaf_tables import FEWEST_ROWS, booster_predictions, tables_of

ODD = [np.nan, np.inf, -np.inf, 0, 1e-35, -1e-35, -1e-36, -0.5, -1, 2.5, 69, 70, 300, 1e30]


def trained(seed, rounds=6, **options):
    """Return a booster, and rows on both sides of its cuts with odd values among them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(FEWEST_ROWS + 1, 6)).astype("float32")
    X[:, 0], X[:, 1] = rng.integers(70, size=len(X)), rng.integers(3, size=len(X))
    X[:, 2] = X[:, 2].round()
    signal = np.sin(X[:, 0]) + X[:, 1:].sum(axis=1)
    is_gap = rng.random((len(X), 6)) < [0.1, 0, 0, 0.2, 0, 0]
    X[is_gap], signal = np.nan, signal + 2 * is_gap[:, 3]
    classes = options.get("num_class", 2 * (options.get("objective") == "binary"))
    y = signal.argsort().argsort() * classes // len(X) if classes else np.exp(signal / 3)
    options = {"verbosity": -1, "min_data_in_leaf": 2, "min_data_per_group": 5} | options
    data = lightgbm.Dataset(X, y, categorical_feature=[0, 1])
    booster = lightgbm.train(options | {"seed": seed}, data, rounds, keep_training_booster=True)
    return booster, np.where(rng.random(X.shape) < 0.1, rng.choice(ODD, X.shape), X).astype("f4")


@pytest.mark.parametrize("leaves", [2, 8, 9, 17, 32, 33, 150])
@pytest.mark.parametrize(
    "options",
    [
        {"objective": "l2", "extra_trees": True},
        {"objective": "l1"},
        {"objective": "tweedie", "boosting": "dart"},
        {"objective": "binary", "max_bin": 15},
        {"objective": "multiclass", "num_class": 3},
    ],
    ids=lambda options: options["objective"],
)
def test_the_tables_predict_as_lightgbm_does(options, leaves):
    booster, X = trained(leaves, 3, num_leaves=leaves, **options)
    np.testing.assert_allclose(tables_of(booster).predict(X), booster.predict(X), rtol=1e-13)


def test_a_tree_without_a_split_counts_too():
    booster, X = trained(0, objective="multiclass", num_class=3, min_gain_to_split=100)
    leaves = [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]]
    assert min(leaves) == 1 < max(leaves)
    np.testing.assert_allclose(tables_of(booster).predict(X), booster.predict(X), rtol=1e-13)


@pytest.mark.parametrize(
    "options",
    [
        {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1},
        {"zero_as_missing": True},
        {"linear_tree": True},
        {"reg_sqrt": True},
        {"min_gain_to_split": 1e9},
    ],
    ids=lambda options: next(iter(options)),
)
def test_lightgbm_predicts_what_tables_cannot(options):
    booster, X = trained(0, 2, **options)
    assert tables_of(booster) is None
    np.testing.assert_array_equal(booster_predictions(booster, X), booster.predict(X))


def test_the_tables_follow_the_rounds_and_are_not_saved():
    booster, X = trained(0)
    saved = pickle.dumps(booster)
    np.testing.assert_allclose(booster_predictions(booster, X), booster.predict(X), rtol=1e-13)
    assert pickle.dumps(booster) == saved
    booster.update()
    np.testing.assert_allclose(booster_predictions(booster, X), booster.predict(X), rtol=1e-13)
    booster.best_iteration = 2
    np.testing.assert_allclose(booster_predictions(booster, X), booster.predict(X), rtol=1e-13)
