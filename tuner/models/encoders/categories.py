"""Encoding categories as ordinal codes, as one-hot columns, and as the target's mean in each.

scikit-learn's encoders compare every cell as text, which takes longer than a quick fit. These look
up each distinct word once.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from tuner.engine.arrays import Array, Features, Indices, Values
from tuner.models.encoders import Encoder

MOST_ONE_HOT = 40
"""Only this many of a column's commonest categories get a one-hot column."""
MOST_CODES = 250
"""Only this many of the commonest categories get a code, because boosting has 255 bins."""
_MOST_WITHOUT_TARGET_MEANS = 12
"""With up to this many categories, a model can learn each one without target encoding."""
_MOST_CLASSES = 10
"""Each class takes a column of means, so only this many of the commonest get one."""
_PRIOR_ROWS = 10
"""A category's mean is shrunk towards the overall mean, which counts as this many rows."""
_FOLDS = 5
_UNSEEN = -1

Coded = tuple[Indices, list[str]]
"""A column as each row's code and the words. A gap is the empty word, and so a category too."""


def _factorized(values: ExtensionArray | Values) -> Coded:
    codes, words = pd.factorize(values)  # type: ignore[arg-type]
    return np.where(codes < 0, len(words), codes), [*np.asarray(words).tolist(), ""]


def coded(values: ExtensionArray | Values) -> Coded:
    """Return a categorical's own codes, unless it has far more categories than rows."""
    if isinstance(values, pd.Categorical) and len(values.categories) <= MOST_CODES + len(values):
        return values.codes, [*values.categories.tolist(), ""]  # a gap's code is -1
    return _factorized(values)


class RankEncoder(Encoder):
    """An encoder that ranks each column's categories by frequency, with 0 for the commonest."""

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        self.ranks_: dict[str, dict[str, int]] = {}
        for name in self.columns:
            codes, words = _factorized(X[name].array)
            order = np.argsort(-np.bincount(codes), kind="stable")
            self.ranks_[name] = {words[code]: rank for rank, code in enumerate(order)}
        return self

    def transform(self, X: pd.DataFrame) -> Features:
        return self.encoded({name: coded(X[name].array) for name in self.ranks_}, len(X))

    def encoded(self, columns: Mapping[str, Coded], rows: int) -> Features:
        """Do what `transform` does, for columns of so many rows that are `coded` already."""
        ranks = np.empty((len(self.ranks_), rows), dtype=np.intp)
        for place, name in enumerate(self.ranks_):
            ranks[place] = self._ranks(columns[name], name)
        return self._of_ranks(ranks.T)

    def _of_ranks(self, ranks: Indices) -> Features:
        """Encode the ranks, which have a column for each entry of `ranks_`."""
        raise NotImplementedError

    def _ranks(self, column: Coded, name: str) -> Indices:
        (codes, words), known = column, self.ranks_[name]
        return np.array([known.get(word, _UNSEEN) for word in words]).take(codes)


class Codes(RankEncoder):
    """Encodes each category as its rank by frequency, and a rare or unseen one as NaN."""

    def _of_ranks(self, ranks: Indices) -> Features:
        return np.where((ranks == _UNSEEN) | (ranks >= MOST_CODES), np.nan, ranks).astype("float32")

    def _names(self, given: list[str]) -> list[str]:
        return self.columns


class OneHot(RankEncoder):
    """Encodes each of the commonest categories as a column of zeros and ones."""

    def _of_ranks(self, ranks: Indices) -> Features:
        widths = np.minimum([len(known) for known in self.ranks_.values()], MOST_ONE_HOT)
        ones = np.zeros((len(ranks), widths.sum()), dtype="float32")
        cells = ranks + (widths.cumsum() - widths) + np.arange(len(ranks))[:, None] * widths.sum()
        ones.reshape(-1)[cells[(ranks != _UNSEEN) & (ranks < widths)]] = 1
        return ones

    def _names(self, given: list[str]) -> list[str]:
        commonest = {name: list(ranks)[:MOST_ONE_HOT] for name, ranks in self.ranks_.items()}
        return [f"{name}={word}" for name, words in commonest.items() for word in words]


class TargetMeans(RankEncoder):
    """Target encoding for the columns with many categories, in standard deviations of the target.

    `fit_transform` is cross-fitted: a row's means come from other folds, so that its own target
    does not leak into them.
    """

    def __init__(self, columns: list[str], is_classification: bool, seed: int) -> None:
        super().__init__(columns)
        self.is_classification = is_classification
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: object = None) -> Features:
        super().fit(X)
        self.ranks_ = {
            name: ranks
            for name, ranks in self.ranks_.items()
            if len(ranks) > _MOST_WITHOUT_TARGET_MEANS
        }
        targets = self._standardised(np.asarray(y))
        # A stream of its own: a table made with the same seed would have its folds by category.
        folds = np.random.default_rng([self.seed, _FOLDS]).permutation(len(X)) % _FOLDS
        self.means_: dict[str, Array] = {}
        parts = [np.empty((len(X), 0))]
        for name, known in self.ranks_.items():
            # The last row stays zero, and is the one that an unseen category's rank picks.
            ranks, shape = self._ranks(coded(X[name].array), name), (_FOLDS, len(known) + 1, -1)
            cells, size = folds * shape[1] + ranks, _FOLDS * shape[1]
            counts = np.bincount(cells, minlength=size).reshape(shape)
            sums = np.column_stack([np.bincount(cells, t, size) for t in targets.T]).reshape(shape)
            self.means_[name] = sums.sum(axis=0) / (counts.sum(axis=0) + _PRIOR_ROWS)
            elsewhere = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + _PRIOR_ROWS)
            parts.append(elsewhere[folds, ranks])
        return np.hstack(parts, dtype="float32")

    def _of_ranks(self, ranks: Indices) -> Features:
        parts = [means[own] for means, own in zip(self.means_.values(), ranks.T, strict=True)]
        return np.hstack([np.empty((len(ranks), 0)), *parts], dtype="float32")

    def _names(self, given: list[str]) -> list[str]:
        widths = {name: means.shape[1] for name, means in self.means_.items()}
        return [f"{name} (target mean {k})" for name, width in widths.items() for k in range(width)]

    def _standardised(self, y: Values) -> Array:
        targets = y[:, None]
        if self.is_classification:
            commonest = np.argsort(-np.bincount(y), kind="stable")
            targets = targets == commonest[: 1 if len(commonest) == 2 else _MOST_CLASSES]
        deviations = targets.std(axis=0)
        return np.asarray((targets - targets.mean(axis=0)) / np.where(deviations, deviations, 1))
