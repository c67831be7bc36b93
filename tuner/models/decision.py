"""From probabilities to labels: a threshold for two classes, and a weight for each of more.

Saved models refer to `Decision` by name.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from tuner.engine.arrays import Array, Indices
from tuner.models.calibration import Calibration, weights_for
from tuner.models.label_goals import LabelGoal
from tuner.models.predictions import Output, Predictions
from tuner.models.rows import Rows

FEWEST_ROWS_OF_A_CLASS = 5
"""From fewer, a model can learn little and a score can tell little."""

_RARE_SHARE = 0.4
"""A class is rare below this share of what an even split would give it."""
_ROWS_FOR_HALF_TRUST = 200
"""With this many rows of the rarest class, their labels count as much as their probabilities."""
_LEAST_FIRST_SLOPE = 0.5
"""A heavily regularised model may rank rows well with logits a thousand times too small."""
_MOST_CELLS = 500_000
"""Rows times classes. More would not move a calibration, only slow it."""


def _shown(values: Array) -> Array:
    """Round to three digits, so that the figure that a user sees is the one that is used."""
    return np.array([float(f"{value:.3g}") for value in values])


# Nearest to one half first, which so wins a tie.
_THRESHOLDS = _shown(expit(sorted(np.arange(-280, 121) / 20, key=abs)))
_POWERS = np.linspace(0, 1, 11)
"""Weights are a power of each class's rarity: 0 suits accuracy, and 1 balanced accuracy."""


@dataclass(frozen=True)
class Decision:
    """How a classifier's logits become probabilities, and those become labels."""

    calibration: Calibration
    threshold: float | None = None
    """For two classes: from this probability on, a row is of the `positive` one."""
    positive: int = 1
    weights: Array | None = None
    """For more: a row is of the class whose probability times its weight is largest."""

    @classmethod
    def plain(cls, calibration: Calibration) -> "Decision":
        """Return the decision that gives each row its likeliest class."""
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
        """Return this decision with the user's threshold, if there is one."""
        return self if threshold is None else replace(self, threshold=threshold)

    def swapped(self) -> "Decision":
        """Return this decision for a model that numbers the two classes the other way round."""
        calibration = replace(self.calibration, bias=self.calibration.bias[::-1])
        return replace(self, calibration=calibration, positive=1 - self.positive)


def rare_classes(counts: Array | Indices, y: Indices) -> Indices:
    """Find the classes that a model would hardly ever find the likeliest, by their total weights.

    A few stray rows make no class, but the rows `y` may show that a light class has many.
    """
    sizes = np.maximum(counts, np.bincount(y, minlength=len(counts)))
    is_sizeable = sizes >= min(FEWEST_ROWS_OF_A_CLASS, np.sort(sizes)[-2])
    return np.flatnonzero(is_sizeable & (counts < _RARE_SHARE * counts[is_sizeable].mean()))


def decide(
    goal: LabelGoal | None, logits: Output, rows: Rows, counts: Array, trusts_labels: bool = True
) -> Decision:
    """Calibrate on rows that the models never saw, and choose the rule that best serves the goal.

    Without a goal, a row gets its likeliest class. `counts` are the classes' rows in the table, of
    which these rows may be an uneven sample. Unless it `trusts_labels`, the rule is chosen by the
    calibrated probabilities alone.
    """
    some = _some_of_each_class(rows.y, _MOST_CELLS // len(counts) ** 2)
    standardised, rows = logits.standardised[some], rows.take(some)
    y, weights = rows.y, weights_for(rows.y, counts / counts.sum(), rows.weights)
    own = Calibration(max(_LEAST_FIRST_SLOPE, logits.spread.scale), logits.spread.centre)
    plain = Decision.plain(own.fitted(standardised, y, weights))
    if goal is None:
        return plain
    # The best cut through few labels is mostly luck. Their probabilities are steadier.
    chances, rarest = plain.calibration.probabilities(standardised), np.bincount(y)[y].min()
    trust = trusts_labels * rarest / (rarest + _ROWS_FOR_HALF_TRUST)
    truth = (1 - trust) * chances
    truth[np.arange(len(y)), y] += trust
    truth *= weights[:, None]
    if len(counts) == 2:
        return replace(plain, threshold=_best_threshold(goal, chances[:, 1], truth))
    return replace(plain, weights=_best_weights(goal, chances, truth, counts, y))


def _some_of_each_class(y: Indices, most: int) -> Indices:
    """Pick evenly spaced rows of each class, and no fewer than it takes to calibrate one."""
    steps = np.ceil(np.bincount(y) / max(most, 50)).clip(1).astype(int)
    return np.concatenate([np.flatnonzero(y == code)[::step] for code, step in enumerate(steps)])


def _best_threshold(goal: LabelGoal, chances: Array, truth: Array) -> float:
    order = np.argsort(chances)
    running = np.r_[np.zeros((1, 2)), truth[order].cumsum(axis=0)]
    below, actual = running[np.searchsorted(chances[order], _THRESHOLDS)], running[-1]
    above = actual - below
    hits, predicted = np.c_[below[:, 0], above[:, 1]], np.c_[below.sum(axis=1), above.sum(axis=1)]
    return float(_THRESHOLDS[_first_best(goal(hits, predicted, actual))])


def _best_weights(
    goal: LabelGoal, chances: Array, truth: Array, counts: Array, y: Indices
) -> Array:
    # Too little is known of a class of a few rows to favour it.
    sizes = np.maximum(counts, np.bincount(y, minlength=len(counts)))
    rarity = np.where(sizes < FEWEST_ROWS_OF_A_CLASS, 1, counts.max() / counts.clip(1e-6))
    candidates = [_shown(rarity**power) for power in _POWERS]
    labels, rows = [(chances * each).argmax(axis=1) for each in candidates], np.arange(len(truth))
    hits: Array = np.array([np.bincount(k, truth[rows, k], len(counts)) for k in labels], float)
    predicted: Array = np.array([np.bincount(k, truth.sum(1), len(counts)) for k in labels], float)
    return candidates[_first_best(goal(hits, predicted, truth.sum(axis=0)))]


def _first_best(ratings: Array) -> int:
    return int(np.argmax(ratings >= ratings.max() - 1e-9))
