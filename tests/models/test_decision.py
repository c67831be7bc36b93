"""Probabilities that match the rates, and labels that follow from them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.metrics import balanced_accuracy_score, f1_score

from tests.support.tables import tune
from tuner.models.calibration import Spread
from tuner.models.decision import decide
from tuner.models.families import FAMILY_NAMES
from tuner.models.predictions import Output
from tuner.models.rows import Rows


def rare(rows, seed=0):
    """About one row in nine is "churn", which sorts before the other class."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)).round(3), columns=list("abc"))
    is_positive = rng.random(rows) < expit(1.5 * table["a"] - 2.8)
    return table.assign(y=np.where(is_positive, "churn", "stay"))


TRAIN, FRESH = rare(900), rare(4000, seed=1)


def only(**params):
    return {name: {"type": "categorical", "choices": [value]} for name, value in params.items()}


@pytest.mark.parametrize(
    ("model", "metric", "space"),
    [
        *((family, "f1", None) for family in FAMILY_NAMES),
        ("svm", "accuracy", None),
        ("svm", "roc_auc", only(C=0.01, gamma=0.001)),
        ("linear", "roc_auc", only(C=1e-5)),
        ("linear", "roc_auc", only(class_weight="balanced")),
    ],
)
def test_probabilities_match_the_rates_and_labels_follow_the_threshold(model, metric, space):
    model = tune(TRAIN, model=model, metric=metric, space=space, n_trials=1, verdict=False).model
    assert (list(model.classes_), model.positive_class_) == (["churn", "stay"], "churn")
    chances, is_positive = model.predict_proba(FRESH)[:, 0], FRESH["y"] == "churn"
    assert chances.mean() == pytest.approx((TRAIN["y"] == "churn").mean(), abs=0.02)
    is_high = chances > np.quantile(chances, 0.8)
    assert chances[is_high].mean() == pytest.approx(is_positive[is_high].mean(), abs=0.08)
    labels = model.predict(FRESH) == "churn"
    assert (labels == (chances >= model.threshold_)).all()
    if metric == "f1":
        assert f1_score(is_positive, labels) > f1_score(is_positive, chances >= 0.5) + 0.03


def test_with_more_classes_weights_serve_the_metric_and_leave_the_probabilities_true():
    def three_classes(table):
        logits = np.c_[1.5 * table["a"] - 2, table["b"], -table["b"]]
        drawn = logits + np.random.default_rng(len(table)).gumbel(size=logits.shape)
        return table.assign(y=np.array(["churn", "grow", "stay"])[drawn.argmax(axis=1)])

    train, fresh = three_classes(TRAIN), three_classes(FRESH)
    model = tune(train, metric="balanced_accuracy", verdict=False).model
    chances, weights = model.predict_proba(fresh), list(model.class_weights_.values())
    rates = train["y"].value_counts(normalize=True)[model.classes_]
    assert chances.mean(axis=0) == pytest.approx(rates.to_numpy(), abs=0.03)
    assert (model.predict(fresh) == model.classes_[(chances * weights).argmax(axis=1)]).all()
    likeliest = model.classes_[chances.argmax(axis=1)]
    assert balanced_accuracy_score(fresh["y"], model.predict(fresh)) > 0.02 + (
        balanced_accuracy_score(fresh["y"], likeliest)
    )


def test_a_search_on_a_sample_rich_in_the_rare_class_keeps_the_tables_rate():
    table = rare(30_000)
    table["y"] = table["y"].where(table.index % 30 == 0, "stay")
    tuned = tune(table, metric="balanced_accuracy", time_budget=0.1, n_trials=1)
    rate = (table["y"] == "churn").mean()
    assert "subsample" in tuned.codes
    assert tuned.model.predict_proba(table)[:, 0].mean() == pytest.approx(rate, rel=0.15)
    assert tuned.model.threshold_ == pytest.approx(rate, rel=0.6)


@given(st.integers(2, 5), st.floats(0.01, 20), st.integers(0, 99))
def test_calibration_undoes_any_temperature_and_any_shift(n_classes, temperature, seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(3000, n_classes))
    truth = softmax(logits, axis=1)
    y = (truth.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    said = logits / temperature + rng.normal(size=n_classes)
    spread = Spread.of(said)
    part = Output(spread.standardised(said), spread)
    decision = decide(None, part, Rows(pd.DataFrame(), y), np.bincount(y))
    assert np.abs(decision.predictions(part.standardised).probabilities - truth).mean() < 0.03
