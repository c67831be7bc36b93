"""The quick preprocessing of a delivered model, against scikit-learn's containers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import FeatureUnion, Pipeline

from tuner.models.blend import RegressorBlend
from tuner.models.encoders.numbers import WithinRange
from tuner.models.encoders.text import NGrams
from tuner.models.features import Preprocessor
from tuner.models.preprocessing import blocks

KINDS = {"size": "number", "town": "category", "tag": "category", "day": "date", "note": "text"}


def table(seed, rows=120):
    rng = np.random.default_rng(seed)
    columns = {
        "size": rng.normal(seed, 10**seed, rows),
        "town": pd.Categorical(rng.integers(60 + 9 * seed, size=rows).astype(str)),
        "tag": pd.Categorical(rng.choice(["a", "b", f"new {seed}"], rows)),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9999, size=rows), "h"),
        "note": [" ".join(rng.choice(["red", "große", "box", f"{seed}"], 3)) for _ in range(rows)],
    }
    return pd.DataFrame(columns).mask(rng.random((rows, 5)) < 0.1), rng.normal(size=rows)


def member(needs, seed=0):
    union = FeatureUnion(list(blocks(KINDS, needs, knots=2, classes=0, seed=0).items()))
    return Pipeline([("prepare", union), ("model", Ridge())]), table(seed)


def fitted(needs, seed=0):
    pipeline, rows = member(needs, seed)
    return pipeline.fit(*rows)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("needs", ["codes", "one-hot", "scaled", "linear", "positive"])
def test_the_features_are_those_of_the_union(needs):
    pipeline, rows = member(needs)
    union, X = pipeline[0].fit(*rows), table(1)[0]
    for some in X, X[3:4], X[X.columns[::-1]], X.astype({"town": "str", "tag": object}):
        ours, theirs = Preprocessor(some).features(union), union.transform(some)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(dense(ours), dense(theirs), rtol=1e-5, atol=1e-6)


def test_members_share_the_steps_that_are_equal_and_no_others(monkeypatch):
    """The last member's blocks have the names of the first's, but were fitted on other rows."""
    members, X = [fitted("scaled"), fitted("linear"), fitted("scaled", seed=2)], table(1)[0]
    expected = np.average([each.predict(X) for each in members], axis=0, weights=[1, 2, 3])
    blend = RegressorBlend(members, [1, 2, 3])
    blend.members_ = members  # unshared, as an earlier release saved them
    blend, calls, transform = pickle.loads(pickle.dumps(blend)), [], WithinRange.transform
    monkeypatch.setattr(WithinRange, "transform", lambda *a: calls.append(a) or transform(*a))
    np.testing.assert_allclose(blend.predict(X), expected, atol=1e-5)
    assert len(calls) == 2


def test_the_index_of_ngrams_is_not_saved_and_does_not_outlive_a_fit():
    (first, _), (second, _) = table(0), table(1)
    encoder = NGrams("note", 30).fit(first)
    saved = pickle.dumps(encoder)
    encoder.transform(first)
    assert pickle.dumps(encoder) == saved
    anew = NGrams("note", 30).fit_transform(second)
    assert (encoder.fit(second).transform(second) != anew).nnz == 0


def test_a_text_has_the_same_ngrams_alone_as_among_many():
    encoder, X = NGrams("note", 30).fit(table(0)[0]), table(1, rows=400)[0]
    alone = sparse.vstack([encoder.transform(X[row : row + 1]) for row in range(20)])
    assert alone.nnz
    assert (encoder.transform(X)[:20] != alone).nnz == 0
