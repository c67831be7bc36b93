"""Cross-validation as an evaluator: fitting and scoring an estimator on one fold."""

import copy
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable

from tuner.engine.arrays import Indices, Split
from tuner.engine.trial import Measurement, Outcome, TrialStatus
from tuner.engine.values import Json, Params

Data = Any
"""Whatever an estimator takes as X or y: an array, a frame, a sparse matrix or a list."""
Scorer = Callable[..., float | dict[str, float | str]]

_MOST_CACHED_BYTES = 256 * 2**20
"""Each worker keeps up to this many bytes of preprocessed folds."""


class MeanOverFolds:
    """The part of an `Evaluator` that makes a trial's score the mean of its steps."""

    def outcome(
        self, status: TrialStatus, measured: Mapping[int, Measurement], error: str | None
    ) -> Outcome:
        folds = sorted(measured)
        scores = [measured[fold].score for fold in folds]
        details = {
            "folds": [measured[fold].details for fold in folds if measured[fold].details],
            "smooth": [each for fold in folds if (each := measured[fold].smooth) is not None],
        }
        return Outcome(
            status,
            # NumPy's mean, so that it equals cross_val_score's to the last digit.
            score=float(np.mean(scores)) if status == "complete" else None,
            folds=folds,
            fold_scores=scores,
            seconds=sum(each.seconds for each in measured.values()),
            error=error,
            details={name: values for name, values in details.items() if values} or None,
        )


@dataclass
class _FittedHead:
    """A pipeline's leading steps, fitted on one fold, with the rows that they have transformed."""

    pipeline: Pipeline
    train: Data
    test: Data = None


@dataclass
class FoldModel:
    """An estimator that has been fitted on the training rows of one fold."""

    model: BaseEstimator
    fold: int
    head: _FittedHead | None = None


@dataclass
class CrossValidation(MeanOverFolds):
    """The `Evaluator` whose steps are the folds of a scikit-learn estimator."""

    estimator: BaseEstimator
    X: Data
    y: Data
    splits: list[Split]
    scorer: Scorer
    fit_params: Params = field(default_factory=dict)
    score_params: Params = field(default_factory=dict)
    fixed_steps: int = 0
    """How many leading steps of a pipeline no parameter touches. They are fitted once a fold."""
    scores_output_only: bool = True
    """Whether the scorer looks at nothing but predictions, so that it may skip those steps too."""
    # Workers are other processes, so the caller's settings have to travel too.
    config: Json = field(default_factory=sklearn.get_config)
    warning_filters: list[object] = field(default_factory=lambda: list(warnings.filters))
    _cached_heads: dict[int, _FittedHead] = field(default_factory=dict)
    _cached_bytes: float = 0

    def configured(self, params: Params) -> BaseEstimator:
        """Return a clone with these parameters, which are cloned too as they may be estimators."""
        return clone(self.estimator).set_params(**clone(dict(params), safe=False))

    @property
    def n_steps(self) -> int:
        return len(self.splits)

    def measure(self, params: Params, step: int) -> Measurement:
        with self.callers_settings():
            start = time.perf_counter()
            score = float(cast(float, self.score(self.fit(params, step))))
            return Measurement(score, time.perf_counter() - start)

    def fit(self, params: Params, fold: int) -> FoldModel:
        model, train = self.configured(params), self.splits[fold][0]
        if not self.fixed_steps:
            fit_params = self._take(self.fit_params, train)
            model.fit(self._rows(model, train, train), *self._labels(train), **fit_params)
            return FoldModel(model, fold)
        head = self._fitted_head(model, fold, train)
        tail = model[self.fixed_steps :]
        tail.fit(copy.deepcopy(head.train), *self._labels(train))  # it may work in place
        model.steps = [*head.pipeline.steps, *tail.steps]
        return FoldModel(model, fold, head)

    def score(
        self, fitted: FoldModel, *, on_training_rows: bool = False
    ) -> float | dict[str, float | str]:
        model, head, (train, test) = fitted.model, fitted.head, self.splits[fitted.fold]
        rows = train if on_training_rows else test
        if head and self.scores_output_only and not on_training_rows:
            if head.test is None:
                head.test = _transform(head.pipeline, self._rows(model, test, train))
            model, X = model[self.fixed_steps :], copy.deepcopy(head.test)
        else:
            X = self._rows(model, rows, train)
        return self.scorer(model, X, *self._labels(rows), **self._take(self.score_params, rows))

    @contextmanager
    def callers_settings(self) -> Iterator[None]:
        """Apply the scikit-learn configuration and the warning filters of the calling process."""
        with sklearn.config_context(**self.config), warnings.catch_warnings():
            warnings.filters[:] = self.warning_filters  # type: ignore[index]
            yield

    def _fitted_head(self, model: Pipeline, fold: int, train: Indices) -> _FittedHead:
        if fold in self._cached_heads:
            return self._cached_heads[fold]
        pipeline = model[: self.fixed_steps]
        X = pipeline.fit_transform(self._rows(model, train, train), *self._labels(train))
        head, size = _FittedHead(pipeline, X), size_in_bytes(X)
        if self._cached_bytes + size <= _MOST_CACHED_BYTES:
            self._cached_heads[fold] = head
            self._cached_bytes += size
        return head

    def _rows(self, model: BaseEstimator, rows: Indices, train: Indices) -> Data:
        if not get_tags(model).input_tags.pairwise:
            return _safe_indexing(self.X, rows)
        if not hasattr(self.X, "shape") or self.X.shape[0] != self.X.shape[-1]:
            raise ValueError("A precomputed kernel or distance matrix must be a square array.")
        return _safe_indexing(_safe_indexing(self.X, rows), train, axis=1)

    def _labels(self, rows: Indices) -> tuple[Data, ...]:
        return () if self.y is None else (_safe_indexing(self.y, rows),)

    def _take(self, params: Params, rows: Indices) -> Params:
        """Select these rows of each parameter that has one entry for each row, as weights do."""
        return {
            name: _safe_indexing(indexable(value)[0], rows)
            if _length(value) == _length(self.X)
            else value
            for name, value in params.items()
        }


def _transform(head: Pipeline, X: Data) -> Data:
    # Step by step, because a pipeline that ends in a stateless step does not count as fitted.
    for _, step in head.steps:
        if step is not None and not isinstance(step, str):  # "passthrough"
            X = step.transform(X)
    return X


def size_in_bytes(X: Data) -> float:
    """Estimate the memory that `X` takes. Anything without a shape counts as infinite."""
    if scipy.sparse.issparse(X):
        return 12.0 * int(X.nnz)
    if isinstance(X, np.ndarray):
        return X.nbytes
    return 8.0 * float(np.prod(X.shape)) if hasattr(X, "shape") else np.inf


def _length(value: Data) -> int | None:
    if isinstance(value, str | bytes | Mapping) and not scipy.sparse.issparse(value):
        return None
    if shape := getattr(value, "shape", None):
        return int(shape[0])
    if hasattr(value, "__array__"):
        return next(iter(np.asarray(value).shape), None)
    return len(value) if isinstance(value, list | tuple | range) else None
