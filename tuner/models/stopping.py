"""Fitting round by round, so that a fit can stop early: by its loss on other rows, or by time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tuner.engine.arrays import Array, Features, Mask, Values
from tuner.workers.calls import is_abandoned

Rows = tuple[Features, Values, Array | None]
"""The columns, the target, and any weights."""

ROUNDS_GROWTH = 0.4
"""The best number of rounds grows about as the rows to this power."""
_LEAST_SHARE, _LEAST_GAIN = 3e-4, 1e-4
"""A smaller fall of the loss, as a share of it plus an amount, does not renew the patience."""
_MOST_VALIDATION_ROWS = 10_000
_MOST_TREES = 3000
_TREES_PATIENCE = 2.0
"""In rounds times the learning rate."""


def boosting_limits(learning_rate: float) -> tuple[int, int]:
    return _MOST_TREES, max(10, round(_TREES_PATIENCE / learning_rate))


def _some_of(rows: Rows, which: slice | Mask) -> Rows:
    X, y, weights = rows
    return X[which], y[which], None if weights is None else weights[which]


@dataclass
class Stopper:
    """Counts a fit's rounds from 1, and ends them. The fit tells it each round's loss, if any."""

    most_rounds: int
    patience: int
    deadline: float
    """By `time.monotonic`. Whatever it says, a start that was slow is not wasted on one round."""
    began: float = field(default_factory=time.monotonic)
    rounds_run: int = 0
    best_round: int = 0
    _best_loss: float = math.inf
    _loss_to_beat: float = math.inf
    _gained_at: int = 0

    def __iter__(self) -> Iterator[int]:
        self.rounds_run = 1
        yield self.rounds_run
        now = time.monotonic()
        self.deadline = max(self.deadline, now + (now - self.began) / 2)
        while not self._is_over():
            self.rounds_run += 1
            yield self.rounds_run

    def is_best(self, loss: float | None) -> bool:
        """Without a loss, the latest round is always the best."""
        if loss is None or loss < self._loss_to_beat:
            self._gained_at = self.rounds_run
            self._loss_to_beat = (loss or 0) * (1 - _LEAST_SHARE) - _LEAST_GAIN
        if loss is None or loss < self._best_loss or not self.best_round:
            self.best_round, self._best_loss = self.rounds_run, loss or 0
        return self.best_round == self.rounds_run

    def _is_over(self) -> bool:
        # The longer a fit has been improving, the slower it does so.
        has_stalled = self.rounds_run >= 1.1 * self._gained_at + self.patience
        is_late = time.monotonic() >= self.deadline or is_abandoned()
        return has_stalled or is_late or self.rounds_run >= self.most_rounds


class Iterative(BaseEstimator):
    """A model that improves round by round. A subclass has `rounds` among its parameters.

    With `rounds=None` it stops by the `validation` rows of `fit`.

    Attributes
    ----------
    rounds_ : int
        How many rounds the model has.
    rounds_run_ : int
        How many it took to learn that.
    """

    rounds: int | None

    def __setstate__(self, state: dict[str, object]) -> None:
        """A model that an earlier release saved gets the default of each parameter added since."""
        super().__setstate__(vars(type(self)()) | state)

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: Array | None = None,
        validation: Rows | None = None,
        deadline: float = math.inf,
    ) -> Self:
        """It also stops at the `deadline`, which is by `time.monotonic`."""
        self._learn_target(y := np.asarray(y))
        self.n_features_in_ = X.shape[1]
        if self.rounds:
            validation = None
        elif validation is None:
            raise ValueError("Give either a number of rounds or validation rows.")
        else:
            step = 1 + len(validation[1]) // _MOST_VALIDATION_ROWS
            validation = self._encoded(_some_of(validation, slice(None, None, step)))
        most_rounds, patience = self._limits(len(y))
        stopper = Stopper(self.rounds or most_rounds, patience, deadline)
        self._train(self._encoded((X, y, sample_weight)), validation, stopper)
        self.rounds_, self.rounds_run_ = stopper.best_round, stopper.rounds_run
        return self

    def _learn_target(self, y: Values) -> None:
        raise NotImplementedError

    def _encoded(self, rows: Rows) -> Rows:
        """The target as `_train` takes it."""
        raise NotImplementedError

    def _limits(self, rows: int) -> tuple[int, int]:
        """The most rounds, and how many it waits for a gain."""
        raise NotImplementedError

    def _train(self, rows: Rows, validation: Rows | None, stopper: Stopper) -> None:
        raise NotImplementedError

    def _output(self, X: Features) -> Array:
        """In the terms of `_encoded`. Two classes may have only the second's probability."""
        raise NotImplementedError


class IterativeClassifier(ClassifierMixin, Iterative):
    def predict_proba(self, X: Features) -> Array:
        if len(self.classes_) == 1:
            return np.ones((len(X), 1))
        chances = self._output(X)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def predict(self, X: Features) -> Values:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def _learn_target(self, y: Values) -> None:
        self.classes_ = np.unique(y)

    def _encoded(self, rows: Rows) -> Rows:
        """A class that it never saw says nothing about when to stop."""
        if not (is_known := np.isin(rows[1], self.classes_)).all() and is_known.any():
            rows = _some_of(rows, is_known)
        X, y, weights = rows
        return X, np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1), weights


class IterativeRegressor(RegressorMixin, Iterative):
    def predict(self, X: Features) -> Array:
        return np.asarray(self._output(X) * self.scale_ + self.centre_)

    def _learn_target(self, y: Values) -> None:
        self.centre_, self.scale_ = float(y.mean()), float(y.std()) or 1.0

    def _encoded(self, rows: Rows) -> Rows:
        X, y, weights = rows
        return X, ((y - self.centre_) / self.scale_).astype("float32"), weights
