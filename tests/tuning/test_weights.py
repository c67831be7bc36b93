"""Rows that count for more than others."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import as_classes, found, prepared, shop, tune
from tuner import InputError
from tuner.models.families import FAMILY_NAMES, OPTIONAL_NAMES


def two_stories(rows=400):
    """In the few heavy rows `y` rises with `x`, and in the many light ones it falls."""
    rng = np.random.default_rng(0)
    x, is_heavy = rng.choice([-0.8, -0.4, 0.4, 0.8], rows), rng.random(rows) < 0.3
    y = np.where(is_heavy, x, -x) + rng.normal(0, 0.1, rows)
    return pd.DataFrame({"x": x, "w": np.where(is_heavy, 500, 5), "y": y})


ENDS = pd.DataFrame({"x": [-0.8, 0.8]})


@pytest.mark.parametrize(
    "model", [name for name in (*FAMILY_NAMES, *OPTIONAL_NAMES) if name != "knn"]
)
def test_every_family_follows_the_heavy_rows(model):
    if model in OPTIONAL_NAMES:
        pytest.importorskip(model)
    options = {"model": model, "weight": "w", "n_trials": 1, "folds": 2, "verdict": False}
    tuned = tune(two_stories(), **options)
    assert tuned.model.predict(ENDS) == pytest.approx([-0.8, 0.8], abs=0.35)
    assert tuned.study.best.score > 0.5  # unweighted, it would be far below zero
    assert tune(as_classes(two_stories(), [0]), **options).model.predict(ENDS).tolist() == [
        "no",
        "yes",
    ]


def test_the_blend_and_the_verdict_are_weighted_and_knn_is_named():
    tuned = tune(two_stories(), model="auto", weight="w", n_trials=6)
    assert tuned.model.feature_names_in_.tolist() == ["x"]
    assert min(tuned.verdict.tuned, tuned.verdict.default) > 0.7
    assert "knn" not in {trial.params["model"] for trial in tuned.study.trials}
    messages = [each.message for each in prepared(two_stories(), weight="w").warnings]
    assert any("'knn' cannot take weights" in each and "left out" in each for each in messages)


def test_probabilities_and_the_dummy_follow_the_weights():
    table = shop(600).assign(y=["no", "no", "yes"] * 200, w=[1, 1, 8] * 200)
    tuned = tune(table.sample(frac=1, random_state=0), weight="w", metric="accuracy")
    assert tuned.model.predict_proba(table)[:, 1].mean() == pytest.approx(0.8, abs=0.03)
    assert tuned.verdict.dummy == pytest.approx(0.8)


def test_the_unit_of_the_weights_and_rows_of_none_change_nothing():
    table = shop().assign(w=[1, 3] * 200)
    ghosts = shop(50, seed=1).assign(w=0, y=1e6)
    plain, other = (
        tune(each, weight="w")
        for each in (table, pd.concat([table.assign(w=table["w"] * 2.0**40), ghosts]))
    )
    assert (other.verdict, "zero_weight" in other.codes) == (plain.verdict, True)
    assert tune(table.assign(w=7), weight="w").verdict.tuned == pytest.approx(
        tune(shop()).verdict.tuned, 1e-4
    )


@pytest.mark.parametrize(
    ("weights", "settings", "message"),
    [
        ([1, -2], {}, "cannot be negative.*200, down to -2"),
        ([1, math.nan], {}, "no 'w': 200"),
        ([0, 0], {}, "Every weight"),
        (["low", "high"], {}, "must be numbers"),
        ([1, 2], {"model": "knn"}, "'knn' cannot take weights"),
        ([1, 2], {"metric": "neg_max_error"}, "cannot take weights"),
        ([1, 2], {"weight": "y"}, "cannot also be the weight"),
        ([1, 2], {"weight": "ww"}, "Did you mean 'w'"),
    ],
)
def test_bad_weights_are_refused(weights, settings, message):
    with pytest.raises(InputError, match=message):
        found(shop().assign(w=weights * 200), **{"weight": "w"} | settings)
