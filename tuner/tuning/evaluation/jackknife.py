"""95% intervals for the difference between two models' scores, by a paired jackknife."""

import math

import numpy as np
from scipy.special import stdtrit

from tuner.engine.arrays import Array, Values
from tuner.models.metrics import Metric
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.tuning.scores import Method

SCORINGS = 31
"""How often the jackknife scores a model, at most."""

_OVERLAP = 1.35
"""Folds share their training rows, so their mean varies more than it seems to. Nadeau and Bengio
widen the standard error by 1.5 for five folds; in `benchmarks.verdicts` this much is enough."""


def jackknife(metric: Metric, rows: Rows, predictions: Predictions, batches: Values) -> Array:
    """Return the merit on all rows, followed by the merits without each batch in turn."""
    scores = []
    for left_out in [-1, *np.unique(batches)]:
        kept = np.flatnonzero(batches != left_out)
        try:
            scores.append(metric.merit(rows.take(kept), predictions.take(kept)))
        except (ValueError, ArithmeticError):  # as when the batch held all of one class
            scores.append(math.nan)
    return np.array(scores, dtype=float)


def interval(
    differences: Array, one_row: float, method: Method = "held_out"
) -> tuple[float, float]:
    """Return the 95% interval from two models' differences in `jackknife` scores, or NaN.

    A small sample may lack the worst errors, so the interval is made a little wider. For a metric
    that counts, that is one more changed prediction, which is worth `one_row`. Other metrics have
    no largest error, so the side with the longer tail gets one more batch like its farthest.
    """
    partial = differences[1:][np.isfinite(differences[1:])]
    if (batches := len(partial)) < 2:
        return math.nan, math.nan
    variance = (batches - 1) * partial.var() + one_row**2
    errors = stdtrit(batches - 1, 0.975) * (_OVERLAP if method == "nested" else 1)
    pulls = (partial.mean() - partial) * (batches - 1) / batches  # of each batch on the gain
    farthest = 0 if one_row else max(pulls, key=abs)
    down, up = min(0, farthest), max(0, farthest)
    return (
        float(differences[0] + down - errors * math.sqrt(variance + down**2)),
        float(differences[0] + up + errors * math.sqrt(variance + up**2)),
    )


def gain_interval(
    metric: Metric, better: Array, base: Array, one_row: float, method: Method = "held_out"
) -> tuple[float, float]:
    """Return the `interval` of the gain over a `base` model, within what the metric allows."""
    worst, best = metric.worst, metric.best
    low, high = np.clip(interval(better - base, one_row, method), worst - base[0], best - base[0])
    return float(low), float(high)
