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
    train: Indices = np.unique(np.concatenate([train for train, _ in splits]))
    n_rows = sum(len(test) for _, test in splits)
    if target.labels is None:
        y, weights = target.y[train], target.weights_of(train)
        typical = _median(y, weights) if "absolute" in metric else np.average(y, 0, weights)
        return Predictions(np.full(n_rows, typical))
    counts = target.class_counts(train)
    # One row stands for each class, since the rows are all alike.
    classes, spread = np.arange(len(counts)), Spread(np.log(counts / counts.sum()), 1.0)
    nothing = Logits(np.zeros((len(counts), len(counts))), spread)
    decision = decide(metric, nothing, classes, counts)
    return decision.predictions(np.zeros((n_rows, len(counts))))


def _median(y: Values, weights: Array | None) -> float:
    if weights is None:
        return float(np.median(y))
    order = np.argsort(y)
    return float(y[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
