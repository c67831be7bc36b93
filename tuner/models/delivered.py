"""The model that a job delivers. Saved files refer to these classes by name, so they stay here."""

import io
import platform
from importlib.metadata import version
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV

from tuner.tables.conform import Layout, grid_of

_LIBRARIES = ("swarm-tuner", "scikit-learn", "numpy", "scipy", "pandas")


class _TableModel(BaseEstimator):
    """A pipeline that takes a data frame of the table's raw columns, in any order.

    Attributes
    ----------
    pipeline_ : Pipeline
        The fitted preprocessing and model, on typed columns.
    versions_ : dict
        The versions of Python and the libraries that it was fitted with.
    """

    def __init__(self, pipeline: Any, layout: Layout, target: str) -> None:
        self.pipeline = pipeline
        self.layout = layout
        self.target = target

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        return self.fit_typed(self.typed(X), y)

    def fit_typed(self, X: pd.DataFrame, y: Any) -> Self:
        self.pipeline_ = clone(self.pipeline).fit(X, y)
        self.feature_names_in_ = np.array(list(self.layout.kinds), dtype=object)
        self.versions_ = {name: version(name) for name in _LIBRARIES}
        self.versions_["python"] = platform.python_version()
        return self

    def typed(self, X: pd.DataFrame) -> pd.DataFrame:
        return self.layout.conform(grid_of(X))

    def predict(self, X: pd.DataFrame) -> NDArray[Any]:
        return self.predict_typed(self.typed(X))

    def predict_typed(self, X: pd.DataFrame) -> NDArray[Any]:
        return np.asarray(self.pipeline_.predict(X))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        joblib.dump(self, file, compress=1)
        return file.getvalue()


class TableRegressor(RegressorMixin, _TableModel):
    pass


class TableClassifier(ClassifierMixin, _TableModel):
    """Its pipeline sees each class as its index in `classes_`."""

    def fit_typed(self, X: pd.DataFrame, y: Any) -> Self:
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        return super().fit_typed(X, codes)

    def predict_typed(self, X: pd.DataFrame) -> NDArray[Any]:
        return np.asarray(self.classes_[super().predict_typed(X)])

    def predict_proba(self, X: pd.DataFrame) -> NDArray[np.float64]:
        return np.asarray(self.pipeline_.predict_proba(self.typed(X)))


class WithProbabilities(ClassifierMixin, BaseEstimator):
    """Adds calibrated probabilities to a classifier, whose predictions stay as they were scored."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, counts = np.unique(y, return_counts=True)
        folds = int(np.clip(counts.min(), 2, 5))
        self.calibrated_ = CalibratedClassifierCV(self.estimator, cv=folds, ensemble=False).fit(
            X, y
        )
        return self

    def predict(self, X: Any) -> Any:
        return self.calibrated_.calibrated_classifiers_[0].estimator.predict(X)

    def predict_proba(self, X: Any) -> Any:
        return self.calibrated_.predict_proba(X)
