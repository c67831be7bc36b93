"""What a rule that turns probabilities into labels can be chosen to maximise.

A goal rates many candidate rules at once. For each rule and class it gets the rows that the rule
labels rightly and the rows that it gives that label, and for each class the rows that are of it.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from tuner.engine.arrays import Array

LabelGoal = Callable[[Array, Array, Array], Array]


def accuracy(hits: Array, predicted: Array, actual: Array) -> Array:
    return np.asarray(hits.sum(axis=1) / actual.sum())


def balanced_accuracy(hits: Array, predicted: Array, actual: Array) -> Array:
    return np.asarray((hits / actual.clip(1e-12)).mean(axis=1))


def f_score(
    hits: Array,
    predicted: Array,
    actual: Array,
    beta: float = 1.0,
    average: Literal["macro", "weighted"] | None = None,
    classes: Sequence[int] = (1,),
) -> Array:
    """Without an `average` over all classes, this is the mean F-score of these `classes`."""
    each = (1 + beta**2) * hits / (beta**2 * actual + predicted).clip(1e-12)
    if average is None:
        return np.asarray(each[:, classes].mean(axis=1))
    return np.asarray(np.average(each, 1, actual if average == "weighted" else None))


def matthews(hits: Array, predicted: Array, actual: Array) -> Array:
    predicted, shares = predicted / actual.sum(), actual / actual.sum()
    covariance = accuracy(hits, predicted, actual) - predicted @ shares
    variances = (1 - (predicted**2).sum(axis=1)) * (1 - shares @ shares)
    return np.asarray(covariance / np.sqrt(variances.clip(1e-12)))


def kappa(hits: Array, predicted: Array, actual: Array) -> Array:
    by_chance = predicted @ actual / actual.sum() ** 2
    return np.asarray((accuracy(hits, predicted, actual) - by_chance) / (1 - by_chance).clip(1e-12))
