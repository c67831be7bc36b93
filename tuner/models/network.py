"""scikit-learn's multi-layer perceptron, stopped early and with its weights averaged.

Saved models refer to these classes by name.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from tuner.engine.arrays import Array, Features, Indices
from tuner.models.stopping import Iterative, IterativeClassifier, IterativeRegressor, Rows, Stopper

_BATCHES_IN_A_ROUND = 16
"""An epoch would be too short on a small table, and on a large one too long to stop in time."""
_MOST_ROUNDS, _MOST_EPOCHS = 1500, 400
_PATIENCE = 7
_RECENCY = 5
"""The average is mostly of the last one round in so many."""
_PREDICTED_ROWS = 4096
"""At once, so that the hidden layers of a large table need not all be in memory."""

Perceptron: TypeAlias = MLPClassifier | MLPRegressor


def _batch_size(rows: int) -> int:
    return min(max(48, round(2.5 * math.sqrt(rows))), 1024)


def rounds_for(epochs: float, rows: int) -> int:
    return math.ceil(epochs * rows / (_batch_size(rows) * _BATCHES_IN_A_ROUND))


def _shuffled(
    rows: int, count: int, weights: Array | None, rng: np.random.Generator
) -> Iterator[Indices]:
    """So many rows at a time, epoch after epoch. Each comes as often as its weight says."""
    waiting = np.empty(0, dtype=np.intp)
    while True:
        while len(waiting) < count:
            epoch = rng.permutation(rows)
            if weights is not None:
                due = np.cumsum(weights[epoch]) / weights.mean() + rng.random()
                epoch = rng.permutation(epoch.repeat(np.diff(due.astype(int), prepend=0)))
            waiting = np.r_[waiting, epoch]
        yield waiting[:count]
        waiting = waiting[count:]


class _Network(Iterative):
    """An average of the weights does what a falling learning rate would, at whichever round."""

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (100,),
        activation: str = "relu",
        alpha: float = 1e-4,
        learning_rate_init: float = 1e-3,
        rounds: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.alpha = alpha
        self.learning_rate_init = learning_rate_init
        self.rounds = rounds
        self.random_state = random_state

    _perceptron: type[Perceptron]

    def _limits(self, rows: int) -> tuple[int, int]:
        return min(_MOST_ROUNDS, rounds_for(_MOST_EPOCHS, rows)), _PATIENCE

    def _train(self, rows: Rows, validation: Rows | None, stopper: Stopper) -> None:
        (X, y, weights), size = rows, _batch_size(len(rows[1]))
        learner = self._perceptron(
            hidden_layer_sizes=self.hidden_layer_sizes,
            activation=self.activation,
            alpha=self.alpha,
            learning_rate_init=self.learning_rate_init,
            batch_size=size,
            shuffle=False,
            random_state=self.random_state,
        )
        classes = {"classes": np.unique(y)} if self._perceptron is MLPClassifier else {}
        rng = np.random.default_rng(self.random_state)
        for number, some in zip(
            stopper, _shuffled(len(y), size * _BATCHES_IN_A_ROUND, weights, rng), strict=False
        ):
            learner.partial_fit(X[some], y[some], **classes)
            if number == 1:
                average, classes = copy.deepcopy(learner), {}
                del average._optimizer  # twice the size of the weights, and of no use later
            share = _RECENCY / (number + _RECENCY - 1)
            average = copy.copy(average)
            for name in ("coefs_", "intercepts_"):
                pairs = zip(getattr(average, name), getattr(learner, name), strict=True)
                setattr(average, name, [old + share * (new - old) for old, new in pairs])
            if stopper.is_best(self._loss(average, validation) if validation else None):
                self.perceptron_ = average

    def _loss(self, perceptron: Perceptron, rows: Rows) -> float:
        X, y, weights = rows
        if isinstance(perceptron, MLPRegressor):
            return math.sqrt(np.average((perceptron.predict(X) - y) ** 2, weights=weights))
        chances = perceptron.predict_proba(X)[np.arange(len(y)), y]
        return -float(np.average(np.log(chances + 1e-7), weights=weights))

    def _output(self, X: Features) -> Array:
        predict = getattr(self.perceptron_, "predict_proba", self.perceptron_.predict)
        starts = range(0, len(X), _PREDICTED_ROWS)
        return np.concatenate([predict(X[i : i + _PREDICTED_ROWS]) for i in starts], dtype=float)


class NetworkClassifier(IterativeClassifier, _Network):
    _perceptron = MLPClassifier


class NetworkRegressor(IterativeRegressor, _Network):
    _perceptron = MLPRegressor
