"""Fitting and scoring a scikit-learn estimator on one fold."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags, indexable

from tuner.evaluation.loop import FoldResult

Rows = NDArray[np.intp]
Split = tuple[Rows, Rows]


@dataclass
class CrossValidation:
    """Everything that a worker needs. It travels to each worker once."""

    estimator: Any
    X: Any
    y: Any
    splits: list[Split]
    scorer: Callable[..., Any]
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    score_params: Mapping[str, Any] = field(default_factory=dict)
    # Workers are other processes, so the caller's settings have to travel too.
    config: dict[str, Any] = field(default_factory=sklearn.get_config)
    warning_filters: list[Any] = field(default_factory=lambda: list(warnings.filters))

    def configured(self, params: Mapping[str, Any]) -> Any:
        """A fresh estimator. Parameters are cloned too, because a choice may be an estimator."""
        return clone(self.estimator).set_params(**clone(dict(params), safe=False))

    def evaluate(self, params: Mapping[str, Any], fold: int) -> FoldResult:
        with self.callers_settings():
            start = time.perf_counter()
            model = self.fit(params, fold)
            score = float(self.score(model, fold))
            return FoldResult(score, time.perf_counter() - start)

    def fit(self, params: Mapping[str, Any], fold: int) -> Any:
        train = self.splits[fold][0]
        model = self.configured(params)
        model.fit(*self._data(model, train, train), **self._take(self.fit_params, train))
        return model

    def score(self, model: Any, fold: int, *, on_training_rows: bool = False) -> Any:
        train, test = self.splits[fold]
        rows = train if on_training_rows else test
        data = self._data(model, rows, train)
        return self.scorer(model, *data, **self._take(self.score_params, rows))

    @contextmanager
    def callers_settings(self) -> Iterator[None]:
        with sklearn.config_context(**self.config), warnings.catch_warnings():
            warnings.filters[:] = self.warning_filters  # type: ignore[index]
            yield

    def _data(self, model: Any, rows: Rows, train: Rows) -> tuple[Any, ...]:
        if get_tags(model).input_tags.pairwise:
            if not hasattr(self.X, "shape") or self.X.shape[0] != self.X.shape[-1]:
                raise ValueError("A precomputed kernel or distance matrix must be a square array.")
            X = _safe_indexing(_safe_indexing(self.X, rows), train, axis=1)
        else:
            X = _safe_indexing(self.X, rows)
        return (X,) if self.y is None else (X, _safe_indexing(self.y, rows))

    def _take(self, params: Mapping[str, Any], rows: Rows) -> dict[str, Any]:
        """Parameters with one entry for each row, such as weights, follow their rows."""
        n_rows = _length(self.X)
        return {
            name: _safe_indexing(indexable(value)[0], rows) if _length(value) == n_rows else value
            for name, value in params.items()
        }


def _length(value: Any) -> int | None:
    if isinstance(value, str | bytes | Mapping) and not scipy.sparse.issparse(value):
        return None
    if shape := getattr(value, "shape", None):
        return int(shape[0])
    if hasattr(value, "__array__"):
        return next(iter(np.asarray(value).shape), None)
    return len(value) if isinstance(value, list | tuple | range) else None
