"""Each quick way to predict, against its library's own."""

import numpy as np
import pytest

from tuner.models.network import NetworkClassifier, NetworkRegressor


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
