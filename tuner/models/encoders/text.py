"""Encoding free text by its character n-grams, which suit any language and survive typos."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from tuner.engine.arrays import Features
from tuner.models.encoders import Encoder

_LONGEST_NGRAM, _LONGEST_TEXT = 4, 1000
_HASH_BITS = 20
_MULTIPLIER = np.uint32(2654435761)  # Knuth's, which spreads every bit into the highest ones
_BATCH_ROWS = 2000
_MOST_FITTED_ROWS = 10_000
_ROW_LENGTH = 3.0
"""The norm of each row of n-grams. At this one, they and standardised numbers suit one penalty."""
_TOPICS, _TOPIC_NGRAMS, _TOPIC_ROWS = 24, 4000, 3000


def _counts(texts: pd.Series) -> Iterator[sparse.csr_matrix]:
    """Yield batches of rows with the count of each hashed n-gram of two to four characters.

    `HashingVectorizer` takes each n-gram through Python, and is about ten times as slow.
    """
    words = texts.to_numpy(dtype=object, na_value="")
    for start in range(0, len(words), _BATCH_ROWS):
        batch = [f" {text[:_LONGEST_TEXT].lower()} " for text in words[start : start + _BATCH_ROWS]]
        letters = np.frombuffer("".join(batch).encode("utf-32-le", "replace"), np.uint32)
        rows = np.repeat(np.arange(len(batch), dtype=np.uint32), list(map(len, batch)))
        hashes, cells = letters * _MULTIPLIER, []
        for last in range(1, _LONGEST_NGRAM):
            hashes = (hashes[:-1] + letters[last:]) * _MULTIPLIER
            cell = rows[last:] << _HASH_BITS | hashes >> (32 - _HASH_BITS)
            cells.append(cell[rows[last:] == rows[:-last]])
        found, counts = np.unique(np.concatenate(cells), return_counts=True)
        ends = np.searchsorted(found >> _HASH_BITS, np.arange(len(batch) + 1))
        yield sparse.csr_matrix(
            (counts.astype("float32"), found % 2**_HASH_BITS, ends), (len(batch), 2**_HASH_BITS)
        )


def _some(X: pd.DataFrame, most: int) -> pd.DataFrame:
    return X.iloc[:: 1 + len(X) // most]


class NGrams(Encoder):
    """Encodes a column of text as the sparse TF-IDF of its `most` commonest n-grams."""

    def __init__(self, column: str, most: int) -> None:
        self.column = column
        self.most = most

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        texts = _some(X, _MOST_FITTED_ROWS)[self.column]
        found = np.concatenate([batch.indices for batch in _counts(texts)])
        hashes, rows = np.unique(found, return_counts=True)
        kept = np.argsort(-rows, kind="stable")[: min(self.most, max(1, (rows > 1).sum()))]
        self.hashes_ = hashes[kept]
        self.weights_ = (1 + np.log(len(texts) / rows[kept])).astype("float32")
        return self

    def transform(self, X: pd.DataFrame) -> sparse.csr_matrix:
        return sparse.vstack(list(self.batches(X)), format="csr")

    def _names(self, given: list[str]) -> list[str]:
        return [f"{self.column} (n-gram {hashed})" for hashed in self.hashes_]

    def batches(self, X: pd.DataFrame) -> Iterator[sparse.csr_matrix]:
        """Yield the result of `transform` a batch of rows at a time."""
        for counts in _counts(X[self.column]):
            batch = counts[:, self.hashes_]
            batch.data = (1 + np.log(batch.data)) * self.weights_[batch.indices]
            yield normalize(batch, copy=False) * np.float32(_ROW_LENGTH)


class Topics(Encoder):
    """Encodes a column of text as a few dense columns, by a truncated SVD of its n-grams."""

    def __init__(self, column: str, seed: int) -> None:
        self.column = column
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        sample = _some(X, _TOPIC_ROWS)
        self.ngrams_ = NGrams(self.column, _TOPIC_NGRAMS).fit(sample)
        ngrams = self.ngrams_.transform(sample)
        self.directions_ = randomized_svd(ngrams, _TOPICS, n_iter=2, random_state=self.seed)[2].T
        return self

    def transform(self, X: pd.DataFrame) -> Features:
        parts = [batch @ self.directions_ for batch in self.ngrams_.batches(X)]
        return np.vstack(parts, dtype="float32")

    def _names(self, given: list[str]) -> list[str]:
        return [f"{self.column} (topic {k})" for k in range(self.directions_.shape[1])]
