"""Several models as one: the weighted mean of their predictions.

Saved models refer to these classes by name.
"""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline

from tuner.engine.arrays import Array, Values
from tuner.models.decision import Decision
from tuner.models.features import Preprocessor, share_equal_steps
from tuner.models.predictions import Output
from tuner.models.shortcuts import quick


class _Blend(BaseEstimator):
    """A weighted mean of pipelines, each of which has the steps `prepare` and `model`.

    Attributes
    ----------
    members_ : list of Pipeline
        The fitted members, in the order of the `weights`.
    """

    def __init__(self, members: list[Pipeline], weights: list[float]) -> None:
        self.members = members
        self.weights = weights

    def fit(self, X: pd.DataFrame, y: ArrayLike, sample_weight: Array | None = None) -> Self:
        options = {} if sample_weight is None else {"model__sample_weight": sample_weight}
        return self.adopt([clone(member).fit(X, y, **options) for member in self.members])

    def adopt(self, fitted: list[Pipeline]) -> Self:
        """Take members that are fitted already."""
        share_equal_steps(member[0] for member in fitted)
        self.members_ = fitted
        return self

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if hasattr(self, "members_"):  # the files of earlier releases share only whole blocks
            self.adopt(self.members_)

    def _mean(self, X: pd.DataFrame, method: str) -> Array:
        preprocessor, total = Preprocessor(X), np.zeros(())
        for member, weight in zip(self.members_, self.weights, strict=True):
            predicted = getattr(quick(member[-1]), method)(preprocessor.features(member[0]))
            total = total + weight * np.asarray(predicted, dtype=float)
        return total / sum(self.weights)


class RegressorBlend(RegressorMixin, _Blend):
    def predict(self, X: pd.DataFrame) -> Array:
        return self._mean(X, "predict")


class ClassifierBlend(ClassifierMixin, _Blend):
    """A blend of classifiers, whose mean probabilities get a `Decision` of their own."""

    def __init__(self, members: list[Pipeline], weights: list[float], decision: Decision) -> None:
        super().__init__(members, weights)
        self.decision = decision

    @property
    def classes_(self) -> Values:
        return np.asarray(self.members_[0].classes_)

    def predict(self, X: pd.DataFrame) -> Values:
        return self.decision.predictions(self._logits(X)).values

    def predict_proba(self, X: pd.DataFrame) -> Array:
        return self.decision.calibration.probabilities(self._logits(X))

    def _logits(self, X: pd.DataFrame) -> Array:
        return Output.of_probabilities(self._mean(X, "predict_proba")).standardised
