"""The parts and upgrades that only the saved models of earlier releases need.

A pickle names the module in which a class or function was when it was saved. So `preprocessing`
imports `PlainText` and `as_words` from here, and `delivered` imports `WithProbabilities`.
"""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline

from tuner.engine.arrays import Array, Indices, Values
from tuner.models.intervals import Curve, Intervals, Widths


def upgraded_regressor(state: dict[str, object]) -> dict[str, object]:
    """Turn the sorted residuals that a `TableRegressor` once saved into intervals of one width."""
    misses = np.asarray(state.pop("misses_", [])).tolist()
    if misses:
        levels = [rank / (len(misses) + 1) for rank in range(1, len(misses) + 1)]
        state["intervals_"] = Intervals(Widths(Curve([0.0], [1.0]), [], levels, misses, misses))
    return state


def as_words(columns: pd.DataFrame | pd.Series) -> Values:
    """Return the texts as an array, with the empty text for a gap so that it is a category too."""
    return columns.to_numpy(dtype=object, na_value="")


class PlainText(Pipeline):
    """A pipeline that encodes a column of text, and takes its feature names from its last step."""

    def get_feature_names_out(self, input_features: object = None) -> Values:
        return np.asarray(self[-1].get_feature_names_out())  # hashes have no names


class WithProbabilities(ClassifierMixin, BaseEstimator):
    """A support vector machine with calibrated probabilities, as version 0.1 fitted it."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: Array, y: Indices) -> Self:
        self.classes_, counts = np.unique(y, return_counts=True)
        folds = int(np.clip(counts.min(), 2, 5))
        self.calibrated_ = CalibratedClassifierCV(self.estimator, cv=folds, ensemble=False).fit(
            X, y
        )
        return self

    def predict(self, X: Array) -> Values:
        return np.asarray(self.calibrated_.calibrated_classifiers_[0].estimator.predict(X))

    def predict_proba(self, X: Array) -> Array:
        return np.asarray(self.calibrated_.predict_proba(X))
