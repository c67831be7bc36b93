"""A model's reasons for one row, in Python and through every other interface."""

import io

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import Pipeline

from tests.support import PENGUINS
from tests.support.processes import tuner
from tests.support.tables import as_classes
from tuner import InputError, tune
from tuner.api.app import create_app
from tuner.store.database import Database

pytestmark = pytest.mark.filterwarnings("ignore:Column")

QUICK = {"n_trials": 1, "folds": 2, "verdict": False, "seed": 0, "workers": 1, "progress": False}


def orders(rows):
    """Make a table with every kind of column, one of which has gaps and one of which is `base`."""
    rng = np.random.default_rng(0)
    words = ["late", "broken", "fine", "parcel", "thanks", "again", "box", "driver", "wet"]
    table = pd.DataFrame(
        {
            "base": rng.normal(size=rows),
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(1, 3, rows)),
            "kind": rng.choice(["a", "b", "c"], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, rows), "D"),
            "note": [" ".join(rng.choice(words, 6)) for _ in range(rows)],
        }
    )
    amount = 3 * table["base"] + 2 * (table["kind"] == "a") + rng.normal(0, 0.1, rows)
    return table.assign(y=amount)


ORDERS = orders(150)


class Formula(RegressorMixin, BaseEstimator):
    """A model whose true shares are known. It ignores `day`."""

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        size, is_a = X["size"].fillna(2), X["kind"] == "a"
        return 3 * X["base"] + size * is_a + 5 * X["note"].str.contains("wet", na=False)


@pytest.fixture(scope="module")
def linear():
    return tune(ORDERS, "y", model="linear", **QUICK).model


@pytest.fixture(scope="module")
def formula(linear):
    assert set(linear.layout.kinds.values()) == {"number", "category", "date", "text"}
    model = type(linear)(Pipeline([("model", Formula())]), linear.layout, "y")
    return model.fit(ORDERS, ORDERS["y"])


def test_a_tuned_model_gives_the_shares_of_the_generator(linear):
    rows = ORDERS[100:120]
    reasons, is_a = linear.explain(rows), ORDERS["kind"] == "a"
    assert list(reasons) == ["input_base", "size", "kind", "day", "note", "base"]
    assert reasons.index.equals(rows.index)
    truth = pd.DataFrame(0.0, ORDERS.index, reasons.columns).assign(
        input_base=3 * (ORDERS["base"] - ORDERS["base"].mean()),
        kind=2 * (is_a - is_a.mean()),
        base=ORDERS["y"].mean(),
    )
    np.testing.assert_allclose(reasons, truth[100:120], atol=0.3)  # y has a deviation of 3


def test_an_interaction_is_split_evenly_and_an_ignored_column_gets_nothing(formula):
    other = ORDERS[:1].assign(base=0.0, size=1.0, kind="b")
    row = ORDERS[1:2].assign(base=2.0, size=3.0, kind="a", note="a wet box")
    # `size` adds 2 if `kind` has changed before it, and else 0. `kind` adds 3 or 1.
    expected = {"input_base": 6, "size": 1, "kind": 2, "day": 0, "note": 5, "base": 0}
    assert formula.explain(row, background=other).iloc[0].to_dict() == expected
    assert not formula.explain(ORDERS[:9])["day"].any()
    assert formula.explain(other.assign(note=None), background=other).abs().sum().sum() == 0


@settings(max_examples=8)
@given(st.lists(st.integers(0, 149), min_size=1, max_size=5))
def test_a_rows_reasons_do_not_depend_on_the_other_rows(formula, chosen):
    rows = ORDERS.iloc[chosen]
    pd.testing.assert_frame_equal(formula.explain(rows)[-1:], formula.explain(rows[-1:]))


def test_rows_with_gaps_and_new_words_are_explained_from_polars_too(linear):
    rows = ORDERS[:3].assign(kind=["new", None, "a"], base=[None, 1, 2], day=None)
    with pytest.warns(UserWarning, match="Column"):
        reasons, predictions = linear.explain(pl.from_pandas(rows)), linear.predict(rows)
    np.testing.assert_allclose(reasons.sum(axis=1), predictions, atol=1e-4)


def test_two_classes_explain_the_positive_one_even_if_it_sorts_first():
    table = ORDERS.drop(columns="note").assign(y=np.where(ORDERS["y"] > 5, "fraud", "honest"))
    model, rows = tune(table, "y", model="boosting", **QUICK).model, table[:3]
    assert model.positive_class_ == model.classes_[0] == "fraud"
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), model.predict_proba(rows)[:, 0])


def test_a_blend_of_several_classes_explains_the_predicted_label_or_a_named_one():
    table = as_classes(ORDERS, (-1, 2), ("low", "mid", "top")).drop(columns="note")
    result = tune(table, "y", **QUICK | {"n_trials": 3})
    model, rows = result.model, table[:8]
    probabilities, labels = model.predict_proba(rows), model.predict(rows)
    assert len(result.blend) > 1
    assert len(set(labels)) == 3
    own = probabilities[np.arange(8), np.searchsorted(model.classes_, labels)]
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), own, atol=1e-5)
    top = model.explain(rows, label="top")
    np.testing.assert_allclose(top.sum(axis=1), probabilities[:, 2], atol=1e-5)
    with pytest.raises(InputError, match="no class 'best'"):
        model.explain(rows, label="best")


def test_a_wide_table_with_a_floor_sums_to_the_floored_prediction():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 70))).add_prefix("x")
    model = tune(table.assign(y=table["x7"].clip(0)), "y", model="linear", **QUICK).model
    rows = table[:2].assign(x7=[-3, 3])
    reasons = model.explain(rows)
    assert model.predict(rows)[0] == 0
    np.testing.assert_allclose(reasons.sum(axis=1), model.predict(rows), atol=1e-5)
    assert list(reasons.drop(columns="base").abs().idxmax(axis=1)) == ["x7", "x7"]


def test_an_exposure_gets_a_share_of_a_prediction_that_was_fitted_as_a_logarithm():
    years = np.linspace(0.1, 2, len(ORDERS))
    table = ORDERS[["base", "kind"]].assign(years=years, y=years * np.exp(ORDERS["base"] / 3))
    model = tune(table, "y", model="linear", exposure="years", metric="rmsle", **QUICK).model
    rows = table.iloc[[0, -1]]
    reasons = model.explain(rows)
    np.testing.assert_allclose(reasons.sum(axis=1), model.predict(rows), atol=1e-5)
    assert reasons["years"].iloc[0] < -0.5 < 0.5 < reasons["years"].iloc[1]


def test_a_saved_model_holds_no_training_row_and_no_text(linear):
    saved = joblib.load(io.BytesIO(linear.to_bytes()))
    typical = pd.DataFrame(saved.background_)
    assert typical["note"].isna().all()
    assert len(typical.merge(ORDERS, on=["base", "size", "day"])) == 0
    pd.testing.assert_frame_equal(saved.explain(ORDERS[:2]), linear.explain(ORDERS[:2]))


def test_a_regression_has_no_label_to_explain(linear):
    with pytest.raises(InputError, match="this is a regression"):
        linear.explain(ORDERS[:1], label="low")


def test_the_command_and_the_service_give_the_reasons_of_python(sqlite, tmp_path, monkeypatch):
    model = tune(PENGUINS, "species", model="linear", db=sqlite, **QUICK).model
    rows, file = pd.read_csv(PENGUINS)[:3].assign(base="mine"), tmp_path / "rows.csv"
    rows.to_csv(file, index=False)
    expected = model.explain(rows, label="Gentoo")
    columns = list(expected)[:-1]

    monkeypatch.setenv("TUNER_MAX_EXPLAINED_CELLS", str(3 * len(columns)))
    api = TestClient(create_app(Database(sqlite)), "http://127.0.0.1/api/v1")
    api.put("/models/birds", json={"job": 1}).raise_for_status()

    def post(path, content=None, **query):
        return api.post(path, params=query, files={"file": content or file.read_bytes()})

    asked = {"explain": True, "label": "Gentoo"}
    reply = post("/jobs/1/predict", **asked).json()
    assert reply["columns"] == columns
    np.testing.assert_allclose(np.column_stack([reply["shares"], reply["base"]]), expected)
    printed = tuner("predict", 1, file, "--explain", "--label", "Gentoo", "--db", sqlite).stdout
    for text in (printed, post("/models/birds/predict", format="csv", **asked).text):
        table = pd.read_csv(io.StringIO(text))
        assert set(table["input_base"]) == {"mine"}
        np.testing.assert_allclose(table[[*(f"share_{c}" for c in columns), "base"]], expected)

    assert "no class 'Emu'" in post("/jobs/1/predict", explain=True, label="Emu").text
    assert "`explain` too" in post("/jobs/1/predict", label="Gentoo").text
    too_many = post("/jobs/1/predict", PENGUINS.read_bytes(), explain=True)
    assert too_many.is_client_error
    assert "TUNER_MAX_EXPLAINED_CELLS" in too_many.text
    assert post("/jobs/1/predict", PENGUINS.read_bytes()).json()["shares"] is None
