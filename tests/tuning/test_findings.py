"""What drives a model, how it errs, its threshold and its intervals."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, precision_score, recall_score

from tests.support.tables import as_classes, prepared, shop, tune
from tuner import InputError
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.tasks import Classification
from tuner.tuning.evaluation.importance import Shuffles
from tuner.tuning.mistakes import Errors


@pytest.fixture(scope="module")
def regression():
    return tune(shop(2000))


def test_the_loss_is_what_theory_says_and_its_interval_holds_it(regression):
    # Shuffling adds twice a term's variance to the squared error.
    terms = {"strong": 4, "kind": 8 / 9, "weak": 0.25, "noise": 0}
    importance = regression.importance
    assert [each.column for each in importance] == list(terms)
    for each in importance:
        assert each.low <= 2 * terms[each.column] / (sum(terms.values()) + 1) <= each.high
        assert (each.low > 0) == (terms[each.column] > 0)


def test_a_column_that_is_only_memorised_has_no_importance():
    table = shop().assign(y=lambda rows: np.random.default_rng(1).normal(size=len(rows)))
    importance = tune(table, model="extra_trees", n_trials=1).importance
    assert len(importance) == 4
    assert max(each.loss for each in importance) < 0.2  # on its own rows, each would lose 0.4


@pytest.mark.parametrize("rows", [120, 400])
def test_a_blends_importance_is_by_raw_column_and_its_features_have_names(rows):
    rng, table = np.random.default_rng(0), shop(rows)
    mood = np.where(table["strong"] > 0, "splendid and lovely", "dreadful and awful")
    table["remark"] = [f"{words} visit number {rng.integers(10**6)}" for words in mood]
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    tuned = tune(
        as_classes(table.drop(columns="strong")), model="auto", n_trials=3, keep=["remark"]
    )
    importance = tuned.importance
    assert {each.column for each in importance} == {"remark", "kind", "weak", "noise", "day"}
    assert (importance[0].column, importance[0].low > 0) == ("remark", True)
    assert np.sum(tuned.errors.confusion.rows) == tuned.verdict.rows
    assert len(tuned.model.pipeline_.get_feature_names_out()) >= 5


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model": "linear"}, {"kind=a", "weak is missing", "day (weekday)"}),
        ({"model": "boosting"}, {"kind", "shop (target mean 0)", "remark (topic 0)"}),
        ({"model": "boosting", "space": {"max_iter": {"type": "int", "low": 2, "high": 3}}}, set()),
    ],
)
def test_every_feature_has_a_name(settings, expected):
    rng, table = np.random.default_rng(0), shop(200)
    table.loc[::7, "weak"] = math.nan
    table["shop"] = [f"s{each}" for each in rng.integers(20, size=200)]
    table["remark"] = [f"a long remark on visit {each}" for each in rng.integers(10**6, size=200)]
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 900, 200), "D")
    model = tune(table, n_trials=1, verdict=False, keep=["remark"], **settings).model
    names = model.pipeline_.get_feature_names_out().tolist()
    assert names == model.pipeline_[:-1].get_feature_names_out().tolist()
    assert len(set(names)) == model.pipeline_[:-1].transform(model.typed(table)).shape[1]
    assert expected <= set(names)


def test_short_of_time_a_wide_table_keeps_the_columns_that_matter():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(400, 150))).add_prefix("n")
    job = prepared(pd.concat([noise, shop()], axis=1))
    assert len(Shuffles.within(math.inf, job, 1e-5).columns) == 154
    hurried = Shuffles.within(0.3, job, 1e-5)
    assert hurried.columns[:2] == ["kind", "strong"]
    assert hurried.scoring_seconds + hurried.size(80) * 1e-5 < 0.33


@given(st.lists(st.tuples(st.booleans(), st.floats(0, 1), st.floats(0.5, 2)), min_size=2))
def test_the_counts_are_scikit_learns(rows):
    y, chance, weights = map(np.array, zip(*rows, strict=True))
    y, predicted = y.astype(int), (chance >= 0.5).astype(int)
    task, table = (
        Classification(np.array(["no", "yes"]), np.ones(2)),
        Rows(pd.DataFrame(), y, weights),
    )
    errors = Errors.of(task, table, table, Predictions(predicted, np.c_[1 - chance, chance]))
    if len(errors.confusion.classes) == 2 and y.any():
        expected = confusion_matrix(y, predicted, labels=[0, 1], sample_weight=weights)
        assert errors.confusion.rows == pytest.approx(expected, abs=0.006)
    assert sum(each.rows for each in errors.calibration) == len(y)
    for cut in errors.cuts[::40]:
        scores = [
            f(y, chance >= cut.threshold, sample_weight=weights)
            for f in (precision_score, recall_score)
        ]
        assert [cut.precision, cut.recall] == pytest.approx(scores)


def test_a_threshold_changes_the_labels_and_the_verdict_but_no_trial():
    table = as_classes(shop())
    usual, strict = tune(table), tune(table, threshold=0.95)
    assert strict.study.trials == usual.study.trials
    chances = strict.model.predict_proba(table)[:, 1]
    assert ((strict.model.predict(table) == "yes") == (chances >= 0.95)).all()
    assert (usual.model.predict(table, threshold=0.95) == strict.model.predict(table)).all()
    assert strict.verdict.tuned < usual.verdict.tuned
    right = np.trace(strict.errors.confusion.rows)
    assert right / strict.verdict.rows == pytest.approx(strict.verdict.tuned)


@pytest.mark.parametrize(
    ("table", "threshold", "message"),
    [
        (shop(), 0.5, "this is a regression"),
        (as_classes(shop(), (0, 1), list("abc")), 0.5, "there are 3"),
        (as_classes(shop()), 1.5, "between 0 and 1"),
    ],
)
def test_a_threshold_that_cannot_apply_is_refused(table, threshold, message):
    with pytest.raises(InputError, match=message):
        prepared(table, threshold=threshold)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_their_share_of_new_rows(regression, level):
    new = shop(5000, seed=1)
    low, high = regression.model.predict_interval(new, level).T
    # Three standard errors of a share that 400 rows have measured.
    assert new["y"].between(low, high).mean() == pytest.approx(
        level, abs=3 * math.sqrt(level * (1 - level) / 400)
    )


def test_an_interval_that_the_rows_cannot_give_is_refused(regression):
    for level, message in [(0.9995, r"allow an interval of 0\.999 at most"), (90, "such as 0.9")]:
        with pytest.raises(InputError, match=message):
            regression.model.predict_interval(shop(3), level)
    with pytest.raises(InputError, match="this model has none"):
        tune(shop(), verdict=False).model.predict_interval(shop(3))


def test_a_column_that_has_moved_is_named(regression):
    new = shop(200, seed=2)
    with warnings.catch_warnings(action="error"):
        regression.model.predict(new)
    with pytest.warns(
        match="'weak' is far outside its training range .* in the only row, such as 100"
    ):
        regression.model.predict(new[:1].assign(weak=100.0))
    with pytest.warns(match="'strong' has moved"):
        regression.model.predict(new.assign(strong=new["strong"] / 3 + 3))
