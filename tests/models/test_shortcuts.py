"""Each quick way to predict, against its library's own."""

import numpy as np
import pytest

from tuner.models.network import NetworkClassifier, NetworkRegressor
from tuner.models.recipe import Recipe
from tuner.models.shortcuts import quick


@pytest.mark.parametrize("hidden", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_network_predicts_as_its_perceptron_does(hidden, classes):
    rng = np.random.default_rng(classes)
    X, y = rng.normal(size=(600, 4)).astype("float32"), rng.integers(classes or 9, size=600)
    kind = NetworkClassifier if classes else NetworkRegressor
    network = kind((8, 5), hidden, rounds=1).fit(X, y)
    if classes:
        ours, theirs = network.predict_proba(X), network.perceptron_.predict_proba(X)
    else:
        ours = (network.predict(X) - network.centre_) / network.scale_
        theirs = network.perceptron_.predict(X)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("family", ["forest", "extra_trees"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_forest_predicts_as_scikit_learn_does(family, classes, monkeypatch):
    monkeypatch.setattr("tuner.models.shortcuts._CELLS_AT_ONCE", 100)
    rng = np.random.default_rng(classes)
    X, y = rng.normal(size=(90, 4)).astype("float32"), 5 + rng.integers(classes or 9, size=90)
    recipe = Recipe(family, "classification" if classes else "regression", {}, classes, seed=0)
    forest = recipe.estimator({"n_estimators": 5, "min_samples_leaf": 3})
    forest.fit(X, y, sample_weight=rng.random(90))
    assert quick(forest) is not forest
    for method in ["predict", "predict_proba"] if classes else ["predict"]:
        for rows in X, X[:1], np.asfortranarray(X), X.astype(float):
            ours, theirs = getattr(quick(forest), method)(rows), getattr(forest, method)(rows)
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours, theirs, rtol=1e-13)
    with pytest.raises(ValueError, match="expecting 4 features"):
        quick(forest).predict(X[:, :2])


def test_a_target_that_is_only_scaled_is_not_shifted():
    X = np.random.default_rng(0).normal(size=(50, 2)).astype("float32")
    model = Recipe("linear", "regression", {}, 0, seed=0).estimator({})
    model.set_params(transformer__standardscaler__with_mean=False).fit(X, 1e3 + X[:, 0])
    np.testing.assert_allclose(quick(model).predict(X), model.predict(X), rtol=1e-13)
