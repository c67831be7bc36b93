"""Encoding free text by its character n-grams, which suit any language and survive typos."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from tuner.engine.arrays import Features, Indices
from tuner.models.encoders import Encoder

_LONGEST_NGRAM, _LONGEST_TEXT = 4, 1000
_HASH_BITS = 20
_MULTIPLIER = np.uint32(2654435761)  # Knuth's, which spreads every bit into the highest ones
_BATCH_ROWS = 2000
_MOST_SEARCHED = 5000
"""For more n-grams than this, it is quicker to make a table of every possible hash."""
_MOST_FITTED_ROWS = 10_000
_ROW_LENGTH = 3.0
"""The norm of each row of n-grams. At this one, they and standardised numbers suit one penalty."""
_TOPICS, _TOPIC_NGRAMS, _TOPIC_ROWS = 24, 4000, 3000


def ngram_counts(texts: pd.Series | ExtensionArray) -> Iterator[sparse.csr_matrix]:
    """Yield batches of rows with the count of each hashed n-gram of two to four characters.

    `HashingVectorizer` takes each n-gram through Python, and is about ten times as slow.
    """
    words = texts.to_numpy(dtype=object, na_value="")
    for start in range(0, len(words), _BATCH_ROWS):
        batch = [f" {text[:_LONGEST_TEXT].lower()} " for text in words[start : start + _BATCH_ROWS]]
        letters = np.frombuffer("".join(batch).encode("utf-32-le", "replace"), np.uint32)
        rows = np.repeat(np.arange(len(batch), dtype=np.uint32), list(map(len, batch)))
        hashes, cells, marks = letters * _MULTIPLIER, [], rows << _HASH_BITS
        for last in range(1, _LONGEST_NGRAM):
            hashes = (hashes[:-1] + letters[last:]) * _MULTIPLIER
            cell = marks[last:] | hashes >> (32 - _HASH_BITS)
            cells.append(cell[rows[last:] == rows[:-last]])
        found, counts = np.unique(np.concatenate(cells), return_counts=True)
        ends = found.searchsorted(np.arange(len(batch) + 1, dtype=np.uint32) << _HASH_BITS)
        found &= 2**_HASH_BITS - 1
        yield sparse.csr_matrix(
            (counts.astype("float32"), found.view(np.int32), ends.astype(np.int32)),
            (len(batch), 2**_HASH_BITS),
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
        found = np.concatenate([batch.indices for batch in ngram_counts(texts)])
        hashes, rows = np.unique(found, return_counts=True)
        kept = np.argsort(-rows, kind="stable")[: min(self.most, max(1, (rows > 1).sum()))]
        self.hashes_ = hashes[kept]
        self.__dict__.pop("_order", None)  # an earlier fit's
        self.weights_ = (1 + np.log(len(texts) / rows[kept])).astype("float32")
        return self

    def transform(self, X: pd.DataFrame) -> sparse.csr_matrix:
        return self.encoded(ngram_counts(X[self.column]))

    def encoded(self, counts: Iterable[sparse.csr_matrix]) -> sparse.csr_matrix:
        """Do what `transform` does, from the column's `ngram_counts`."""
        batches = list(map(self.weighted, counts))
        return batches[0] if len(batches) == 1 else sparse.vstack(batches, format="csr")

    def _names(self, given: list[str]) -> list[str]:
        return [f"{self.column} (n-gram {hashed})" for hashed in self.hashes_]

    def weighted(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """Encode one batch of `ngram_counts`."""
        columns = self._columns_of(counts.indices)
        known = np.flatnonzero(columns >= 0)
        columns = columns.take(known)
        weights = (1 + np.log(counts.data.take(known))) * self.weights_.take(columns)
        shape = counts.shape[0], len(self.hashes_)
        batch = sparse.csr_matrix((weights, columns, known.searchsorted(counts.indptr)), shape)
        inplace_csr_row_normalize_l2(batch)
        batch.data *= np.float32(_ROW_LENGTH)
        return batch

    def _columns_of(self, hashes: Indices) -> Indices:
        """Return each hash's column, or -1."""
        if len(hashes) > _MOST_SEARCHED:
            columns = np.full(2**_HASH_BITS, -1, dtype=np.int32)
            columns[self.hashes_] = np.arange(len(self.hashes_))
            return columns.take(hashes)
        nearest = self._order.take(
            self.hashes_.searchsorted(hashes, sorter=self._order), mode="clip"
        )
        return np.where(self.hashes_[nearest] == hashes, nearest, -1)

    @cached_property
    def _order(self) -> Indices:
        """The columns in the order of their hashes. It is made on first use, and is not saved."""
        return self.hashes_.argsort()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_order"}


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
        return self.encoded(ngram_counts(X[self.column]))

    def encoded(self, counts: Iterable[sparse.csr_matrix]) -> Features:
        """Do what `transform` does, from the column's `ngram_counts`."""
        parts = [self.ngrams_.weighted(batch) @ self.directions_ for batch in counts]
        return np.vstack(parts, dtype="float32")

    def _names(self, given: list[str]) -> list[str]:
        return [f"{self.column} (topic {k})" for k in range(self.directions_.shape[1])]
