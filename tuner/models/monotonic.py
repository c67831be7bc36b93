"""Keeping a model's prediction rising or falling with some of its columns.

Saved models refer to `Monotonic` by name.
"""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from tuner.engine.arrays import Array, Values


def padded(signs: list[int], columns: int) -> list[int]:
    """Extend the signs of the first columns to all: 1 rises, -1 falls and 0 is free."""
    return signs + [0] * (columns - len(signs))


class Monotonic(BaseEstimator):
    """An estimator with `monotonic_cst`, for rows whose width is not known before the fit."""

    def __init__(self, estimator: BaseEstimator, signs: list[int]) -> None:
        self.estimator = estimator
        self.signs = signs

    def fit(self, X: Values, y: Values, sample_weight: Array | None = None) -> Self:
        estimator = clone(self.estimator).set_params(monotonic_cst=padded(self.signs, X.shape[1]))
        self.estimator_ = estimator.fit(X, y, sample_weight=sample_weight)
        self.classes_ = getattr(self.estimator_, "classes_", None)
        return self

    def predict(self, X: Values) -> Values:
        return np.asarray(self.estimator_.predict(X))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Values) -> Array:
        return np.asarray(self.estimator_.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)
