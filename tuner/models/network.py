"""scikit-learn's multi-layer perceptron, stopped early and with its weights averaged.

Saved models refer to these classes by name.
"""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeAlias

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from tuner.engine.arrays import Array, Features, Indices, Values
from tuner.models.stopping import (
    EarlyStopping,
    Iterative,
    IterativeClassifier,
    IterativeRegressor,
    Rows,
    thinned,
)

_BATCHES_IN_A_ROUND = 16
"""A round is this many batches, as an epoch is too short on a small table and too long on a large.
"""
_MOST_ROUNDS, _MOST_EPOCHS = 1500, 400
_LBFGS_ITERATIONS_IN_A_ROUND = 25
_PATIENCE = 7
_AVERAGING_DECAY = 5
"""The averaged weights come mostly from the last fifth of the rounds."""
_CENTRING_STEPS = 10
_PREDICTED_ROWS = 512
"""This many rows are predicted at once, so that the hidden layers stay in the processor's cache."""
_ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "identity": np.asarray,
    "relu": lambda sums: np.maximum(sums, 0, out=sums),
    "tanh": np.tanh,
    "logistic": expit,
    "softmax": partial(softmax, axis=1),
}

Perceptron: TypeAlias = MLPClassifier | MLPRegressor


def batch_size_for(rows: float) -> int:
    return min(max(48, round(2.5 * math.sqrt(rows))), 1024)


def rounds_for(epochs: float, rows: int, batch_size: int | None = None) -> int:
    """Return the number of rounds that make up these epochs on this many rows."""
    return math.ceil(epochs * rows / ((batch_size or batch_size_for(rows)) * _BATCHES_IN_A_ROUND))


def _shuffled(
    rows: int, count: int, weights: Array | None, rng: np.random.Generator
) -> Iterator[Indices]:
    """Yield `count` shuffled row indices at a time, each row as often as its weight says."""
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


def by_batches(learner: Perceptron, rows: Rows) -> Iterator[Perceptron]:
    """Yield after each round a perceptron that has the average of the recent weights."""
    (X, y, weights), rng = rows, np.random.default_rng(learner.random_state)
    classes = {"classes": np.unique(y)} if is_classifier(learner) else {}
    batches = _shuffled(len(y), learner.batch_size * _BATCHES_IN_A_ROUND, weights, rng)
    for number, some in enumerate(batches, 1):
        learner.partial_fit(X[some], y[some], **classes)
        if number == 1:
            average, classes = copy.deepcopy(learner), {}
            del average._optimizer  # twice the size of the weights, and of no use later
        share = _AVERAGING_DECAY / (number + _AVERAGING_DECAY - 1)
        average = copy.copy(average)
        for name in ("coefs_", "intercepts_"):
            pairs = zip(getattr(average, name), getattr(learner, name), strict=True)
            setattr(average, name, [old + share * (new - old) for old, new in pairs])
        yield average


def by_lbfgs(learner: Perceptron, rows: Rows) -> Iterator[Perceptron]:
    """Yield the perceptron after each round. L-BFGS has no batches, and no noise to average."""
    (X, y, weights), rng = rows, np.random.default_rng(learner.random_state)
    if weights is not None:
        some = next(_shuffled(len(y), len(y), weights, rng))
        if is_classifier(learner):  # a class must keep a row, however light its rows are
            some = np.r_[some, np.unique(y, return_index=True)[1]]
        X, y = X[some], y[some]
    while True:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            learner.fit(X, y)
        yield copy.deepcopy(learner)


def centred(perceptron: Perceptron, rows: Rows) -> Perceptron:
    """Move the output's biases so that its mean on the training rows is that of the target.

    After a few rounds, the last batches alone can put a rare class's rate off by half.
    """
    X, y, weights = thinned(rows)
    if isinstance(perceptron, MLPRegressor):
        shift = np.average(y - perceptron.predict(X), weights=weights)
    else:
        chances = perceptron.predict_proba(X).clip(1e-12)
        weights = np.ones(len(X)) if weights is None else weights / weights.mean()
        totals, factors = np.bincount(y, weights, chances.shape[1]), np.ones(chances.shape[1])
        for _ in range(_CENTRING_STEPS):  # one more row of each class keeps the factors finite
            factors *= (totals + 1) / (factors * ((weights / (chances @ factors)) @ chances) + 1)
        shift = np.log(factors[1] / factors[0] if len(factors) == 2 else factors)
    perceptron.intercepts_[-1] += shift
    return perceptron


def _forward(perceptron: Perceptron, X: Features) -> Values:
    """Predict as the perceptron does, without its checks, which take five times as long for a row.

    Of two classes, it gives only the second's probability.
    """
    names = [perceptron.activation] * (len(perceptron.coefs_) - 1) + [perceptron.out_activation_]
    for weights, biases, name in zip(perceptron.coefs_, perceptron.intercepts_, names, strict=True):
        X = X @ weights
        X += biases
        X = _ACTIVATIONS[name](X)
    return X[:, 0] if X.shape[1] == 1 else X


@dataclass(eq=False, repr=False)
class _Network(Iterative):
    """A perceptron with scikit-learn's parameters, of which `max_iter` bounds the epochs.

    Its weights are averaged over the recent rounds. That has the effect of a falling learning rate,
    but works whichever round turns out to be the last.
    """

    hidden_layer_sizes: Sequence[int] = (100,)
    activation: str = "relu"
    alpha: float = 1e-4
    learning_rate_init: float = 1e-3
    solver: str = "adam"
    batch_size: int | str = "auto"
    max_iter: int | None = None
    learning_rate: str = "constant"
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    rounds: int | None = None
    random_state: int = 0

    _perceptron: ClassVar[type[Perceptron]]

    def _rows_in_a_batch(self, rows: int) -> int:
        return (
            batch_size_for(rows) if self.batch_size == "auto" else min(int(self.batch_size), rows)
        )

    def _limits(self, rows: int) -> tuple[int, int]:
        epochs, size = self.max_iter or _MOST_EPOCHS, self._rows_in_a_batch(rows)
        if self.solver == "lbfgs":
            return math.ceil(epochs / _LBFGS_ITERATIONS_IN_A_ROUND), _PATIENCE
        # Smaller batches make shorter rounds, of which it needs more.
        factor = math.ceil(batch_size_for(rows) / size)
        return min(_MOST_ROUNDS * factor, rounds_for(epochs, rows, size)), _PATIENCE * factor

    def _train(self, rows: Rows, validation: Rows | None, stopping: EarlyStopping) -> None:
        options = self.get_params()
        del options["rounds"], options["max_iter"]
        options |= {"batch_size": self._rows_in_a_batch(len(rows[1])), "shuffle": False}
        learner, by_rounds = self._perceptron(**options), by_batches
        if self.solver == "lbfgs":
            iterations = min(self.max_iter or _MOST_EPOCHS, _LBFGS_ITERATIONS_IN_A_ROUND)
            learner, by_rounds = learner.set_params(warm_start=True, max_iter=iterations), by_lbfgs
        for _, perceptron in zip(stopping, by_rounds(learner, rows), strict=False):
            if stopping.is_best(self._loss(perceptron, validation) if validation else None):
                self.perceptron_ = perceptron
        centred(self.perceptron_, rows)

    def _loss(self, perceptron: Perceptron, rows: Rows) -> float:
        X, y, weights = rows
        if isinstance(perceptron, MLPRegressor):
            return math.sqrt(np.average((perceptron.predict(X) - y) ** 2, weights=weights))
        probabilities = perceptron.predict_proba(X)[np.arange(len(y)), y]
        return -float(np.average(np.log(probabilities + 1e-7), weights=weights))

    def _output(self, X: Features) -> Array:
        starts = range(0, len(X), _PREDICTED_ROWS)
        parts = [_forward(self.perceptron_, X[i : i + _PREDICTED_ROWS]) for i in starts]
        return np.concatenate(parts, dtype=float)


class NetworkClassifier(IterativeClassifier, _Network):
    """A multi-layer perceptron classifier that can stop early."""

    _perceptron = MLPClassifier


class NetworkRegressor(IterativeRegressor, _Network):
    """A multi-layer perceptron regressor that can stop early."""

    _perceptron = MLPRegressor
