"""Each metric scores as scikit-learn does, and says the truth about itself."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import (
    get_scorer,
    get_scorer_names,
    hinge_loss,
    log_loss,
)

from tests.support.tables import as_classes, shop, tune
from tuner.models import metrics
from tuner.models.metrics import Metric, metric_named
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows

# Those that average over samples are for several labels on a row, which no job has.
NAMES = [name for name in get_scorer_names() if not name.endswith("_samples")]


@pytest.mark.parametrize("name", NAMES)
def test_a_metric_is_scikit_learns_scorer_and_stays_in_its_range(name):
    rng, metric = np.random.default_rng(0), metric_named(name)
    X, y = rng.normal(size=(60, 2)), np.arange(60) % (3 if name == "top_k_accuracy" else 2)
    if metric.task == "regression":
        model = PoissonRegressor().fit(X, y := y + 1.0)
        guesses = [Predictions(each) for each in (y, model.predict(X), 9 * rng.random(60) + 0.1)]
    else:
        model = LogisticRegression().fit(X, y)
        right, wrong = (Predictions(each, np.eye(y.max() + 1)[each]) for each in (y, 1 - y % 2))
        guesses = [right, Predictions(model.predict(X), model.predict_proba(X)), wrong]
    scores = np.array([metric.merit(Rows(None, y), each) for each in guesses])
    assert scores[1] == pytest.approx(get_scorer(name)(model, X, y), rel=1e-12)
    assert not ((scores < metric.worst - 1e-9) | (scores > metric.best + 1e-9)).any()
    assert np.isinf(metric.best) or scores[0] == pytest.approx(metric.best, abs=1e-6)


def test_rows_that_lack_a_class_are_scored_over_all_classes():
    y, chances = np.arange(30) % 2 * 2, np.random.default_rng(0).dirichlet([1, 1, 1], 30)
    score = metric_named("neg_log_loss").merit(Rows(None, y), Predictions(y, chances))
    assert score == pytest.approx(-log_loss(y, chances, labels=[0, 1, 2]))


def test_a_further_metric_takes_one_value(monkeypatch):
    hinge = Metric("hinge", hinge_loss, reads="ranks", direction="minimize", best=0)
    monkeypatch.setattr(metrics, "METRICS", [*metrics.METRICS, hinge])
    verdict = tune(as_classes(shop()), metric="hinge").verdict
    assert 0 < verdict.tuned < verdict.dummy
