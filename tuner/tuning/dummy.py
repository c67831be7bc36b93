"""The dummy that a verdict holds a model against."""

import numpy as np

from tuner.engine.arrays import Array, Indices, Split, Values
from tuner.models.calibration import Spread
from tuner.models.decision import Logits, decide
from tuner.models.metrics import Predictions
from tuner.tuning.problem import Problem


def dummy(problem: Problem, splits: list[Split]) -> Predictions:
    """The best that can be done while ignoring every column."""
    target, metric = problem.target, problem.recipe.metric
    if target.labels is None:
        typical = _median if "absolute" in metric else _mean
        values = [typical(target.y[rows], target.weights_of(rows)) for rows, _ in splits]
        return Predictions(np.repeat(values, [len(test) for _, test in splits]))
    # One guess for all splits, since guesses that differ would rank rows, and rank them wrongly.
    train: Indices = np.unique(np.concatenate([train for train, _ in splits]))
    n_rows = sum(len(test) for _, test in splits)
    counts = target.class_counts(train)
    # One row stands for each class, since the rows are all alike.
    classes, spread = np.arange(len(counts)), Spread(np.log(counts / counts.sum()), 1.0)
    nothing = Logits(np.zeros((len(counts), len(counts))), spread)
    decision = decide(metric, nothing, classes, counts)
    return decision.predictions(np.zeros((n_rows, len(counts))))


def _mean(y: Values, weights: Array | None) -> float:
    return float(np.average(y, weights=weights))


def _median(y: Values, weights: Array | None) -> float:
    if weights is None:
        return float(np.median(y))
    order = np.argsort(y)
    return float(y[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
