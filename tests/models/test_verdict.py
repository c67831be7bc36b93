import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

from tuner.models.verdict import interval, jackknife, judge

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "neg_log_loss", "f1"])
def test_replayed_scores_are_the_scorers_own(metric):
    X, y, batches = RNG.normal(size=(60, 2)), np.arange(60) % 2, np.arange(60) % 3
    model, scorer = LogisticRegression().fit(X, y), get_scorer(metric)
    expected = [scorer(model, X[batches != k], y[batches != k]) for k in (-1, 0, 1, 2)]
    assert jackknife(model, scorer, X, y, batches).tolist() == expected


def test_for_a_mean_the_interval_is_the_paired_t_interval():
    X, y = np.zeros((25, 1)), RNG.normal(size=25)
    models = (DummyRegressor(strategy="constant", constant=c).fit(X, y) for c in (0, 1))
    one, other = (
        jackknife(m, get_scorer("neg_mean_absolute_error"), X, y, np.arange(25)) for m in models
    )
    expected = stats.ttest_rel(abs(y - 1), abs(y)).confidence_interval()
    assert interval(one - other, 0) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("tuned", "default", "dummy", "conclusion"),
    [
        (0.9, 0.7, 0.5, "gain"),
        (0.9, 0.9, 0.5, "no_gain"),
        (0.7, 0.9, 0.5, "worse"),
        (0, -0.4, 0, "no_gain"),
    ],
)
def test_a_gain_must_beat_the_default_and_the_dummy(tuned, default, dummy, conclusion):
    verdict = judge(*(np.full(31, s, float) for s in (tuned, default, dummy)), 0.01, 100, uses=1)
    assert verdict.conclusion == conclusion
    assert verdict.gain_low < tuned - default < verdict.gain_high
