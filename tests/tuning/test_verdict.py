import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score

from tests.support.tables import tune
from tuner.models.metrics import metric_named
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.tuning.evaluation.jackknife import interval, jackknife
from tuner.tuning.evaluation.verdict import judge


def test_the_jackknife_leaves_out_each_batch_in_turn(rng):
    X, y, batches = rng.normal(size=(60, 2)), np.arange(60) % 2, np.arange(60) % 3
    model, scorer = LogisticRegression().fit(X, y), get_scorer("roc_auc")
    expected = [scorer(model, X[batches != k], y[batches != k]) for k in (-1, 0, 1, 2)]
    predictions, rows = Predictions(model.predict(X), model.predict_proba(X)), Rows(None, y)
    assert jackknife(metric_named("roc_auc"), rows, predictions, batches).tolist() == expected


def test_for_a_mean_the_interval_is_the_paired_t_interval(rng):
    y = rng.normal(size=25)
    one, other = (
        jackknife(
            metric_named("neg_mean_absolute_error"),
            Rows(None, y),
            Predictions(np.full(25, c)),
            np.arange(25),
        )
        for c in (0.0, 1.0)
    )
    expected = stats.ttest_rel(abs(y - 1), abs(y)).confidence_interval()
    assert interval(one - other, one_row=1e-12) == pytest.approx(tuple(expected))


def test_the_interval_holds_a_gain_that_comes_from_a_few_large_errors():
    """The plain t interval holds the mean of these 86 times in 100."""
    held = []
    for gains in np.random.default_rng(0).lognormal(sigma=1.5, size=(2000, 30, 3)).mean(axis=2):
        without_each = (gains.sum() - gains) / 29
        low, high = interval(np.r_[gains.mean(), without_each], one_row=0)
        held.append(low <= np.exp(1.5**2 / 2) <= high)
    assert 0.93 < np.mean(held) < 0.99


def test_the_default_is_no_straw_man():
    table = load_diabetes(as_frame=True, scaled=False).frame
    verdict = tune(table, target="target", n_trials=10).verdict
    ridge = cross_val_score(Ridge(), table.drop(columns="target"), table["target"]).mean()
    assert (verdict.conclusion, verdict.default) == ("no_gain", pytest.approx(ridge, abs=0.15))


def test_a_small_table_is_judged_by_rows_that_its_search_never_saw():
    """On noise the search's own score is lucky, and a verdict from the same rows would be too."""
    luck = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(60, 4))).assign(y=rng.permutation(60) % 2)
        tuned = tune(table, model="tree", metric="roc_auc", n_trials=10, seed=seed)
        assert (tuned.verdict.method, tuned.verdict.rows, tuned.codes) == ("nested", 60, [])
        assert tuned.verdict.conclusion != "gain"
        luck.append(tuned.study.best.score - tuned.verdict.tuned)
    assert np.mean(luck) > 0.03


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
    verdict = judge(
        metric_named("r2"),
        *(np.full(31, s, float) for s in (tuned, default, dummy)),
        0.01,
        100,
        uses=1,
    )
    assert verdict.conclusion == conclusion
    assert verdict.gain_low < tuned - default < verdict.gain_high


@pytest.mark.parametrize(
    ("metric", "tuned", "default", "words"),
    [
        ("roc_auc", 0.954, 0.932, "has 32% less error than the default settings, but 100 rows are"),
        ("roc_auc", 0.932, 0.954, "48% more error than the default settings, but 100 rows are"),
        ("roc_auc", 0.9, 0.9, "is about level with the default settings"),
        ("accuracy", 0.99, 1, "has more error than"),
        ("r2", 0.9, 0.7, "a real gain over the default settings, with 67% less squared error"),
        ("neg_log_loss", -0.3, -0.2, "worse than the default settings, with 50% more error"),
    ],
)
def test_the_sentence_gives_the_size_of_the_gain(metric, tuned, default, words):
    scores = (np.full(31, each, float) for each in (tuned, default, min(tuned, default) - 0.4))
    assert words in judge(metric_named(metric), *scores, one_row=0.02, rows=100, uses=1).sentence
