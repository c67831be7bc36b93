"""Categories, numbers and text are encoded so that a model can learn from them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from tests.support.tables import tune
from tuner.models.encoders.categories import Codes, OneHot, TargetMeans
from tuner.models.encoders.numbers import Filled, Splines, Tamed, WithinRange
from tuner.models.encoders.text import NGrams, Topics


def words(values):
    return pd.DataFrame({"w": pd.Categorical(values)})


def test_categories_go_by_their_words_and_a_gap_is_one_of_them():
    known, new = words(["b", "a", "b", None, "b", None]), words(["a", None, "z", "b"])
    codes = Codes(["w"]).fit(known).transform(new)
    np.testing.assert_array_equal(codes.ravel(), [2, 1, np.nan, 0])
    one_hot = OneHot(["w"]).fit(known).transform(new.astype("str"))
    assert one_hot.tolist() == [[0, 0, 1], [0, 1, 0], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("is_classification", [False, True])
def test_a_rows_own_target_is_not_in_its_mean(rng, is_classification):
    X, y = words(rng.integers(1000, size=4000).astype(str)), rng.integers(2, size=4000)
    encoder = TargetMeans(["w"], is_classification, seed=0)
    assert abs(np.corrcoef(encoder.fit_transform(X, y).ravel(), y)[0, 1]) < 0.06
    assert abs(np.corrcoef(encoder.transform(X).ravel(), y)[0, 1]) > 0.3
    assert encoder.transform(words(["never seen"])).tolist() == [[0]]


@pytest.mark.parametrize("model", ["linear", "boosting", "extra_trees"])
def test_a_column_of_many_categories_is_learned(rng, model):
    shop, effects = rng.integers(400, size=6000), rng.normal(size=400)
    table = pd.DataFrame(
        {"shop": [f"s{n}" for n in shop], "y": effects[shop] + rng.normal(size=6000) / 3}
    )
    assert tune(table, model=model, n_trials=1, folds=2).verdict.tuned > 0.7


@given(arrays(float, (12, 2), elements=st.floats(allow_infinity=False) | st.just(np.nan)))
def test_any_numbers_become_moderate_ones(values):
    for last, bound in [(Tamed(), 6), (Splines(5), 0.5)]:
        encoder = make_pipeline(WithinRange(), Filled(), last).fit(values[:8])
        assert (np.abs(encoder.transform(values)) <= bound).all()


def test_a_linear_model_bends_with_splines(rng):
    x = rng.uniform(-3, 3, 600)
    table = pd.DataFrame({"x": x, "y": np.cos(2 * x) + rng.normal(size=600) / 10})
    verdict = tune(table, n_trials=6).verdict
    assert verdict.default < 0.1 < 0.85 < verdict.tuned


@given(st.lists(st.text("abcÉ日 ", max_size=12) | st.none(), min_size=1, max_size=5))
def test_ngrams_are_weighted_as_scikit_learn_weights_them(texts):
    texts = texts * 2  # an n-gram of only one row is left out
    rows = NGrams("t", most=10_000).fit_transform(pd.DataFrame({"t": texts}, dtype="str"))
    marked = [f" {text or ''} ".replace(" ", "_") for text in texts]  # or it would merge the spaces
    tf_idf = TfidfVectorizer(
        analyzer="char", ngram_range=(2, 4), sublinear_tf=True, smooth_idf=False
    )
    for row, expected in zip(rows, tf_idf.fit_transform(marked), strict=True):
        assert sorted(row.data) == pytest.approx(sorted(3 * expected.data), rel=1e-5)


@pytest.mark.parametrize("encoder", [NGrams("t", 100), Topics("t", 0)])
def test_a_text_column_that_is_empty_in_a_fold_stops_nothing(encoder):
    encoder.fit(pd.DataFrame({"t": pd.Series([None, None], dtype="str")}))
    assert encoder.transform(pd.DataFrame({"t": ["something"]})).shape[0] == 1


def test_a_linear_model_reads_words_that_few_texts_have(rng):
    vocabulary = np.array(["".join(rng.choice(list("abcdefghiklmnoprstu"), 7)) for _ in range(300)])
    chosen = rng.integers(300, size=(3000, 5))
    table = pd.DataFrame({"t": [" ".join(row) for row in vocabulary[chosen]]})
    table["y"] = (chosen < 40).any(axis=1)
    assert tune(table, metric="roc_auc", n_trials=1, folds=2).verdict.tuned > 0.97
