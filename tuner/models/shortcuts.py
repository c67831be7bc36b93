"""Stand-ins that predict as some of scikit-learn's fitted estimators do, at less cost for a call.

A forest checks its input and starts a task for each tree, which takes ten times as long as walking
a row down them all. The stand-ins are made for one call, so no saved model contains one.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from tuner.engine.arrays import Array, Features, Values
from tuner.models.monotonic import Monotonic
from tuner.models.preprocessing import as_float64

_CELLS_AT_ONCE = 2**20
"""This many stay in the processor's cache while they go down each tree in turn."""


def quick(fitted: BaseEstimator) -> BaseEstimator:
    """Return a stand-in for an estimator's predictions, or the estimator if it has none."""
    kind = type(fitted)
    if kind in (RandomForestRegressor, ExtraTreesRegressor) and fitted.n_jobs is None:
        return _RegressionForest(fitted)
    if kind in (RandomForestClassifier, ExtraTreesClassifier) and fitted.n_jobs is None:
        return _ClassificationForest(fitted)
    if kind is Monotonic:
        return quick(fitted.estimator_)
    if scaler := target_scaler(fitted):
        return _ScaledTarget(quick(fitted.regressor_), scaler)
    return fitted


def target_scaler(fitted: BaseEstimator) -> StandardScaler | None:
    """Return the scaler of a regressor that a `Recipe` made to learn the standardised target."""
    if type(fitted) is TransformedTargetRegressor and isinstance(fitted.transformer_, Pipeline):
        scaler, *others = (step for _, step in fitted.transformer_.steps)
        if [getattr(step, "inverse_func", None) for step in others] == [as_float64]:
            return scaler
    return None


@dataclass
class _ScaledTarget:
    regressor: BaseEstimator
    scaler: StandardScaler

    def predict(self, X: Values) -> Array:
        amounts = as_float64(self.regressor.predict(X)) * self.scaler.scale_
        return np.asarray(amounts + self.scaler.mean_ if self.scaler.with_mean else amounts)


@dataclass
class _RegressionForest:
    forest: RandomForestRegressor | ExtraTreesRegressor

    def predict(self, X: Features) -> Array:
        return _mean_leaf(self.forest, X)[:, 0] if _fits(self.forest, X) else self.forest.predict(X)


@dataclass
class _ClassificationForest:
    forest: RandomForestClassifier | ExtraTreesClassifier

    @property
    def classes_(self) -> Values:
        return np.asarray(self.forest.classes_)

    def predict(self, X: Features) -> Values:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def predict_proba(self, X: Features) -> Array:
        return _mean_leaf(self.forest, X) if _fits(self.forest, X) else self.forest.predict_proba(X)


def _fits(forest: BaseEstimator, X: Features) -> bool:
    """Return whether the trees can take these rows as they are. They check nothing themselves."""
    is_usual = isinstance(X, np.ndarray) and X.dtype == np.float32 and forest.n_outputs_ == 1
    return is_usual and X.shape[1:] == (forest.n_features_in_,) and len(X) > 0


def _mean_leaf(forest: BaseEstimator, X: Features) -> Array:
    """Return the mean value of each row's leaves, with a column for each class or just one."""
    trees = [each.tree_ for each in forest.estimators_]
    step, parts = max(1, _CELLS_AT_ONCE // X.shape[1]), []
    for first in range(0, len(X), step):
        rows = np.ascontiguousarray(X[first : first + step])
        parts.append(sum(tree.predict(rows) for tree in trees))
    return np.asarray(np.concatenate(parts).reshape(len(X), -1) / len(trees))
