"""From probabilities to labels: a threshold for two classes, and a weight for each of more.

Saved models refer to `Decision` by name.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from tuner.engine.arrays import Array, Indices
from tuner.models.calibration import Calibration, Spread, weights_for
from tuner.models.metrics import FEWEST_ROWS_OF_A_CLASS, Predictions, looks_at, rare_classes

Goal = Callable[[Array, Array, Array], Array]
"""Rates candidate rules from three counts for each class: hits, rows predicted, and true rows."""

_POSITIVE = np.array([1])
_ROWS_FOR_HALF_TRUST = 200
"""With this many rows of the rarest class, their labels count as much as their probabilities."""
_LEAST_FIRST_SLOPE = 0.5
"""A heavily regularised model may rank rows well with logits a thousand times too small."""
_MOST_CELLS = 500_000
"""Rows times classes. More would not move a calibration, only slow it."""


def _shown(values: Array) -> Array:
    """Rounded, so that the figure that a user sees is the one that is used."""
    return np.array([float(f"{value:.3g}") for value in values])


# Nearest to one half first, which so wins a tie.
_THRESHOLDS = _shown(expit(sorted(np.arange(-280, 121) / 20, key=abs)))
_POWERS = np.linspace(0, 1, 11)
"""Weights are a power of each class's rarity: 0 suits accuracy, and 1 balanced accuracy."""


@dataclass(frozen=True)
class Logits:
    """What a classifier says of some rows, standardised by its `spread`."""

    standardised: Array
    spread: Spread

    @classmethod
    def of_probabilities(cls, chances: Array) -> "Logits":
        logits = np.log(chances.clip(1e-300))
        return cls(logits - logits.mean(axis=1, keepdims=True), Spread.none(chances.shape[1]))

    @classmethod
    def joined(cls, parts: "list[Logits]") -> "Logits":
        """The rows of several models, with their mean spread."""
        centre = np.mean([part.spread.centre for part in parts], axis=0)
        scale = float(np.mean([part.spread.scale for part in parts]))
        return cls(np.concatenate([part.standardised for part in parts]), Spread(centre, scale))


@dataclass(frozen=True)
class Decision:
    calibration: Calibration
    threshold: float | None = None
    """For two classes: from this probability on, a row is of the `positive` one."""
    positive: int = 1
    weights: Array | None = None
    """For more: a row is of the class whose probability times its weight is largest."""

    @classmethod
    def plain(cls, calibration: Calibration) -> "Decision":
        """The likeliest class."""
        return cls(calibration, threshold=0.5 if len(calibration.bias) == 2 else None)

    def predictions(self, standardised: Array) -> Predictions:
        chances = self.calibration.probabilities(standardised)
        return Predictions(self.labels(chances), chances)

    def labels(self, chances: Array) -> Indices:
        if self.threshold is None:
            weighted = chances if self.weights is None else chances * self.weights
            return np.asarray(weighted.argmax(axis=1))
        is_positive = chances[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def at(self, threshold: float | None) -> "Decision":
        """With a user's threshold, if there is one."""
        return self if threshold is None else replace(self, threshold=threshold)

    def swapped(self) -> "Decision":
        """For a model that numbers the two classes the other way round."""
        calibration = replace(self.calibration, bias=self.calibration.bias[::-1])
        return replace(self, calibration=calibration, positive=1 - self.positive)


def needs_decision(metric: str) -> bool:
    """Whether a model's own probabilities and likeliest class would not do it justice."""
    if looks_at(metric) == "labels":
        return _goal(metric) is not _accuracy
    return looks_at(metric) == "probabilities"


def decide(
    metric: str,
    logits: Logits,
    y: Indices,
    counts: Array,
    row_weights: Array | None = None,
    trusts_labels: bool = True,
    finds_rare_classes: bool = False,
) -> Decision:
    """Calibrate, then choose the rule that serves the metric, on rows that the models never saw.

    `counts` are the classes' rows in the table, of which these rows may be an uneven sample.
    Unless it `trusts_labels`, the rule is chosen by the calibrated probabilities alone. A metric
    that does not count labels gets the likeliest class, or with `finds_rare_classes` the rule with
    the best F1 score for any class that is rare.
    """
    rows = _some_of_each_class(y, _MOST_CELLS // len(counts) ** 2)
    standardised, y = logits.standardised[rows], y[rows]
    weights = weights_for(
        y, counts / counts.sum(), None if row_weights is None else row_weights[rows]
    )
    own = Calibration(max(_LEAST_FIRST_SLOPE, logits.spread.scale), logits.spread.centre)
    plain = Decision.plain(own.fitted(standardised, y, weights))
    if looks_at(metric) == "labels":
        goal = _goal(metric)
    elif finds_rare_classes and len(rare := rare_classes(counts)):
        goal = _f_score(1.0, "", rare)
    else:
        return plain
    # The best cut through few labels is mostly luck. Their probabilities are steadier.
    chances, rarest = plain.calibration.probabilities(standardised), np.bincount(y)[y].min()
    trust = trusts_labels * rarest / (rarest + _ROWS_FOR_HALF_TRUST)
    truth = (1 - trust) * chances
    truth[np.arange(len(y)), y] += trust
    truth *= weights[:, None]
    if len(counts) == 2:
        return replace(plain, threshold=_best_threshold(goal, chances[:, 1], truth))
    return replace(plain, weights=_best_weights(goal, chances, truth, counts))


def _some_of_each_class(y: Indices, most: int) -> Indices:
    """Evenly spaced, and no fewer than it takes to calibrate a class."""
    steps = np.ceil(np.bincount(y) / max(most, 50)).clip(1).astype(int)
    return np.concatenate([np.flatnonzero(y == code)[::step] for code, step in enumerate(steps)])


def _best_threshold(goal: Goal, chances: Array, truth: Array) -> float:
    order = np.argsort(chances)
    running = np.r_[np.zeros((1, 2)), truth[order].cumsum(axis=0)]
    below, actual = running[np.searchsorted(chances[order], _THRESHOLDS)], running[-1]
    above = actual - below
    hits, predicted = np.c_[below[:, 0], above[:, 1]], np.c_[below.sum(axis=1), above.sum(axis=1)]
    return float(_THRESHOLDS[_first_best(goal(hits, predicted, actual))])


def _best_weights(goal: Goal, chances: Array, truth: Array, counts: Array) -> Array:
    # Too little is known of a class of a few rows to favour it.
    rarity = np.where(counts < FEWEST_ROWS_OF_A_CLASS, 1, counts.max() / counts.clip(1))
    candidates = [_shown(rarity**power) for power in _POWERS]
    labels, rows = [(chances * each).argmax(axis=1) for each in candidates], np.arange(len(truth))
    hits: Array = np.array([np.bincount(k, truth[rows, k], len(counts)) for k in labels], float)
    predicted: Array = np.array([np.bincount(k, truth.sum(1), len(counts)) for k in labels], float)
    return candidates[_first_best(goal(hits, predicted, truth.sum(axis=0)))]


def _first_best(ratings: Array) -> int:
    return int(np.argmax(ratings >= ratings.max() - 1e-9))


def _goal(metric: str) -> Goal:
    """Alone, recall is best if every row is called positive and precision if one is, so each
    gets a goal that leans its way."""
    name, _, average = metric.partition("_")
    if metric in ("accuracy", "recall_weighted") or average == "micro":
        return _accuracy
    if name in ("f1", "jaccard", "precision"):
        return _f_score(0.5 if name == "precision" else 1.0, average)
    return _balanced_accuracy if name in ("balanced", "recall") else _matthews


def _accuracy(hits: Array, predicted: Array, actual: Array) -> Array:
    return np.asarray(hits.sum(axis=1) / actual.sum())


def _balanced_accuracy(hits: Array, predicted: Array, actual: Array) -> Array:
    return np.asarray((hits / actual.clip(1e-12)).mean(axis=1))


def _f_score(beta: float, average: str, classes: Indices = _POSITIVE) -> Goal:
    """Without an `average` over all classes, it is the mean F-score of these `classes`."""

    def goal(hits: Array, predicted: Array, actual: Array) -> Array:
        each = (1 + beta**2) * hits / (beta**2 * actual + predicted).clip(1e-12)
        if not average:
            return np.asarray(each[:, classes].mean(axis=1))
        return np.asarray(np.average(each, 1, actual if average == "weighted" else None))

    return goal


def _matthews(hits: Array, predicted: Array, actual: Array) -> Array:
    predicted, shares = predicted / actual.sum(), actual / actual.sum()
    covariance = _accuracy(hits, predicted, actual) - predicted @ shares
    variances = (1 - (predicted**2).sum(axis=1)) * (1 - shares @ shares)
    return np.asarray(covariance / np.sqrt(variances.clip(1e-12)))
