"""Fitting round by round, so that a fit can stop early by its validation loss or by the time."""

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
"""The features, the target and any sample weights of some rows."""

ROUNDS_GROWTH = 0.4
"""The best number of rounds grows about as the number of rows to this power."""
_LEAST_SHARE, _LEAST_GAIN = 3e-4, 1e-4
"""The loss must fall by this share of itself plus this amount to count as an improvement."""
_ROWS_FOR_A_MEAN = 10_000
_MOST_TREES = 3000
_TREES_PATIENCE = 2.0
"""Boosting waits for an improvement for this many rounds, divided by the learning rate."""


def boosting_limits(learning_rate: float) -> tuple[int, int]:
    """Return the most rounds of boosting, and how many it waits for an improvement."""
    return _MOST_TREES, max(10, round(_TREES_PATIENCE / learning_rate))


def _subset(rows: Rows, which: Mask) -> Rows:
    X, y, weights = rows
    return X[which], y[which], None if weights is None else weights[which]


def thinned(rows: Rows) -> Rows:
    """Return enough rows to take a mean over. They are drawn at random, as a table may repeat."""
    if (count := len(rows[1])) <= _ROWS_FOR_A_MEAN:
        return rows
    return _subset(rows, np.random.default_rng(0).permutation(count) < _ROWS_FOR_A_MEAN)


@dataclass
class EarlyStopping:
    """An iterator over a fit's rounds, counted from 1, that ends when the fit should stop.

    The fit reports each round's validation loss to `is_best`.
    """

    most_rounds: int
    patience: int
    deadline: float
    """The `time.monotonic` at which to stop. It is put off if the first round was very slow."""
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
        """Record the latest round's loss, and return whether it is the best.

        Without a loss, it is.
        """
        if loss is None or loss < self._loss_to_beat:
            self._gained_at = self.rounds_run
            self._loss_to_beat = (loss or 0) * (1 - _LEAST_SHARE) - _LEAST_GAIN
        if loss is None or loss < self._best_loss or not self.best_round:
            self.best_round, self._best_loss = self.rounds_run, loss or 0
        return self.best_round == self.rounds_run

    @property
    def has_stalled(self) -> bool:
        # The longer a fit has been improving, the slower it does so.
        return self.rounds_run >= 1.1 * self._gained_at + self.patience

    def _is_over(self) -> bool:
        is_late = time.monotonic() >= self.deadline or is_abandoned()
        return self.has_stalled or is_late or self.rounds_run >= self.most_rounds


class Iterative(BaseEstimator):
    """A model that improves round by round. A subclass has `rounds` among its parameters.

    With `rounds=None`, it stops when its loss on the `validation` rows of `fit` no longer falls.

    The subclasses are dataclasses. Their defaults are class attributes, so a model that an earlier
    release saved has the default of each parameter that was added since.

    Attributes
    ----------
    rounds_ : int
        The number of rounds that the fitted model has.
    rounds_run_ : int
        The number of rounds that were run, including those after the best.
    has_stalled_ : bool
        Whether it ended because its validation loss no longer fell.
    """

    rounds: int | None

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: Array | None = None,
        validation: Rows | None = None,
        deadline: float = math.inf,
        affordable_rounds: float = math.inf,
    ) -> Self:
        """Fit until the rounds are done, the validation loss stalls or the `deadline` has passed.

        The `deadline` is a value of `time.monotonic`. Unless its rounds are fixed, the fit also
        ends after its `affordable_rounds`.
        """
        self._learn_target(y := np.asarray(y))
        self.n_features_in_ = X.shape[1]
        if self.rounds:
            validation = None
        elif validation is None:
            raise ValueError("Give either a number of rounds or validation rows.")
        else:
            validation = self._encoded(thinned(validation))
        most_rounds, patience = self._limits(len(y))
        most_rounds = math.ceil(min(most_rounds, affordable_rounds))
        stopping = EarlyStopping(self.rounds or most_rounds, patience, deadline)
        self._train(self._encoded((X, y, sample_weight)), validation, stopping)
        self.rounds_, self.rounds_run_ = stopping.best_round, stopping.rounds_run
        self.has_stalled_ = stopping.has_stalled
        return self

    def _learn_target(self, y: Values) -> None:
        """Learn what `_encoded` needs: the target's classes, or its mean and scale."""
        raise NotImplementedError

    def _encoded(self, rows: Rows) -> Rows:
        """Return the rows with the target in the form that `_train` takes."""
        raise NotImplementedError

    def _limits(self, rows: int) -> tuple[int, int]:
        """Return the most rounds, and how many to wait for an improvement."""
        raise NotImplementedError

    def _train(self, rows: Rows, validation: Rows | None, stopping: EarlyStopping) -> None:
        """Run a round for each item of `stopping`, and keep the model of the best one."""
        raise NotImplementedError

    def _output(self, X: Features) -> Array:
        """Predict the encoded target. Of two classes, it may give only the second's probability."""
        raise NotImplementedError


class IterativeClassifier(ClassifierMixin, Iterative):
    """An `Iterative` classifier, which is trained on the indices of its classes."""

    def predict_proba(self, X: Features) -> Array:
        if len(self.classes_) == 1:
            return np.ones((len(X), 1))
        probabilities = self._output(X)
        return (
            np.column_stack([1 - probabilities, probabilities])
            if probabilities.ndim == 1
            else probabilities
        )

    def predict(self, X: Features) -> Values:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def _learn_target(self, y: Values) -> None:
        self.classes_ = np.unique(y)

    def _encoded(self, rows: Rows) -> Rows:
        """Encode the classes, and drop the validation rows of any class that training lacked."""
        if not (is_known := np.isin(rows[1], self.classes_)).all() and is_known.any():
            rows = _subset(rows, is_known)
        X, y, weights = rows
        return X, np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1), weights


class IterativeRegressor(RegressorMixin, Iterative):
    """An `Iterative` regressor, which is trained on the standardised target."""

    def predict(self, X: Features) -> Array:
        return np.asarray(self._output(X) * self.scale_ + self.centre_)

    def _learn_target(self, y: Values) -> None:
        self.centre_, self.scale_ = float(y.mean()), float(y.std()) or 1.0

    def _encoded(self, rows: Rows) -> Rows:
        X, y, weights = rows
        return X, ((y - self.centre_) / self.scale_).astype("float32"), weights
