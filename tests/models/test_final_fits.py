"""The model that is fitted in the end is the model that the search scored."""

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import as_classes, prepared
from tuner.models.boosted_trees import BoostedRegressor
from tuner.models.families import FAMILY_NAMES, OPTIONAL_NAMES
from tuner.tuning.fitting import TableEvaluator


def two_categories(rows=240):
    """`y` follows from the pair of `a` and `b`, and hardly from either alone."""
    rng = np.random.default_rng(0)
    (a, b), x = rng.integers(4, size=(2, rows)), rng.normal(size=rows)
    words = np.array(list("wxyz"))
    y = 2 * ((a + b) % 2) + x / 2 + rng.normal(size=rows) / 2
    return pd.DataFrame({"a": words[a], "b": words[b], "x": x, "y": y})


TABLES = {
    "amounts": two_categories(),
    "two classes": as_classes(two_categories(), [1]),
    "three classes": as_classes(two_categories(), [0.3, 1.7], list("pqr")),
}


def assert_final_fit_repeats_the_fold(job, params):
    measured = TableEvaluator(job).measure(params, 0)
    rounds = measured.details["rounds"]
    final = params | ({"rounds": rounds} if rounds else {})
    repeated = TableEvaluator(job).fit_on_split(final, job.folds[0])
    assert repeated.rounds == rounds
    assert repeated.output.standardised == pytest.approx(measured.output.standardised, abs=1e-6)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("model", [*FAMILY_NAMES, *OPTIONAL_NAMES])
def test_a_final_fit_on_a_folds_rows_and_rounds_gives_the_folds_predictions(model, table):
    if model in OPTIONAL_NAMES:
        pytest.importorskip(model)
    job = prepared(TABLES[table], model=model, verdict=False)
    params = job.plan.space.params([0.5] * len(job.plan.space))
    quick = {"learning_rate": 0.3} if "learning_rate" in params else {}
    assert_final_fit_repeats_the_fold(job, params | quick)


def test_catboost_keeps_its_learning_rate_where_the_space_names_none():
    pytest.importorskip("catboost")
    space = {"depth": {"type": "int", "low": 3, "high": 4}}
    job = prepared(TABLES["two classes"], model="catboost", space=space, verdict=False)
    assert_final_fit_repeats_the_fold(job, {"depth": 3})


@pytest.mark.parametrize(
    ("usual", "rare", "dense_columns"),
    [(0, 1, 0), (1, 0, 900), (np.nan, 1, 900), (1, np.nan, 900)],
)
def test_boosting_loses_no_column_that_is_rarely_set(usual, rare, dense_columns):
    rng, rows = np.random.default_rng(0), 12_000
    X = np.full((rows, 1000), usual, dtype="float32")
    X[:, :dense_columns] = np.arange(rows)[:, None] % 2
    for column in range(dense_columns, 1000):
        X[rng.choice(rows, 24, replace=False), column] = rare
    # The target is one of the flags, which a single split can then tell exactly.
    y = 1.0 - np.isclose(X[:, -1], usual, equal_nan=True)
    model = BoostedRegressor(rounds=1, learning_rate=1, max_leaf_nodes=2).fit(X, y)
    assert len(model.booster_.dump_model()["feature_infos"]) == 1000
    assert model.predict(X) == pytest.approx(y, abs=1e-4)
