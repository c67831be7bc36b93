"""From probabilities to labels: by a threshold, weights for the classes, costs or cut points.

Saved models refer to `Decision` by name.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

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
_TRIED_THRESHOLDS = 24
_LEAST_KAPPA = 0.1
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
    costs: Array | None = None
    """Or it gets the label of least expected cost. They are by true class, and then by label."""
    cut_points: Array | None = None
    """Or its label counts the points that its expected rating exceeds. Ratings start from 0."""

    @classmethod
    def plain(cls, calibration: Calibration) -> "Decision":
        """Return the decision that gives each row its likeliest class."""
        return cls(calibration, threshold=0.5 if len(calibration.bias) == 2 else None)

    def predictions(self, standardised: Array) -> Predictions:
        chances = self.calibration.probabilities(standardised)
        return Predictions(self.labels(chances), chances)

    def labels(self, chances: Array) -> Indices:
        if self.costs is not None:
            return np.asarray((chances @ self.costs).argmin(axis=1))
        if self.cut_points is not None:
            return np.searchsorted(self.cut_points, chances @ np.arange(chances.shape[1]))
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


@dataclass(frozen=True)
class Evidence:
    """Calibrated probabilities for rows that the models never saw, to choose a rule by."""

    chances: Array
    rows: Rows
    weights: Array
    """They give the classes their shares of the table, of which these rows are a sample."""
    counts: Array
    """The weight of each class in the table."""
    trusts_labels: bool


Rule = Callable[[Decision, Evidence], Decision]
"""It changes the decision for the likeliest class into one that serves a metric."""


def decide(
    rule: Rule | None, logits: Output, rows: Rows, counts: Array, trusts_labels: bool = True
) -> Decision:
    """Calibrate on rows that the models never saw, and let the rule choose how to label rows.

    Without a rule, a row gets its likeliest class. `counts` are the classes' rows in the table.
    Unless it `trusts_labels`, a rule goes by the calibrated probabilities alone where it can.
    """
    some = _some_of_each_class(rows.y, _MOST_CELLS // len(counts) ** 2)
    standardised, rows = logits.standardised[some], rows.take(some)
    weights = weights_for(rows.y, counts / counts.sum(), rows.weights)
    own = Calibration(max(_LEAST_FIRST_SLOPE, logits.spread.scale), logits.spread.centre)
    plain = Decision.plain(own.fitted(standardised, rows.y, weights))
    if rule is None:
        return plain
    chances = plain.calibration.probabilities(standardised)
    return rule(plain, Evidence(chances, rows, weights, counts, trusts_labels))


def maximising(goal: LabelGoal, **options: object) -> Rule:
    """Return the rule that picks the threshold or the class weights that are best for a goal."""
    return partial(_maximising, partial(goal, **options))


def _maximising(goal: LabelGoal, plain: Decision, evidence: Evidence) -> Decision:
    # The best cut through few labels is mostly luck. Their probabilities are steadier.
    chances, y = evidence.chances, evidence.rows.y
    rarest = np.bincount(y)[y].min()
    trust = evidence.trusts_labels * rarest / (rarest + _ROWS_FOR_HALF_TRUST)
    truth = (1 - trust) * chances
    truth[np.arange(len(y)), y] += trust
    truth *= evidence.weights[:, None]
    if len(evidence.counts) == 2:
        return replace(plain, threshold=_best_threshold(goal, chances[:, 1], truth))
    return replace(plain, weights=_best_weights(goal, evidence, truth))


def least_cost(costs: Array, plain: Decision, evidence: Evidence) -> Decision:
    """Give each row the label of least expected cost. For two classes, that is a threshold."""
    if len(costs) > 2:
        return replace(plain, costs=costs)
    false_alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
    return replace(plain, threshold=float(false_alarm / (false_alarm + miss)))


def cut_points(plain: Decision, evidence: Evidence) -> Decision:
    """Cut the expected rating so as to maximise the quadratic kappa.

    The best label is the nearest to mean + (expected - mean) / kappa, where kappa is what those
    labels reach. So a few turns of that equation find it, and no search can fit the rows' luck.
    """
    ratings, y = np.arange(len(evidence.counts)), evidence.rows.y
    average = partial(np.average, weights=evidence.weights)
    mean, kappa = average(y), 1.0
    for _ in range(6):
        decision = replace(plain, cut_points=mean + kappa * (ratings[1:] - 0.5 - mean))
        labels = decision.labels(evidence.chances)
        by_chance = average((y - mean) ** 2) + average((labels - mean) ** 2)
        kappa = max(_LEAST_KAPPA, 1 - average((y - labels) ** 2) / (by_chance or 1))
    return decision


def by_trying(merit: Callable[[Rows, Predictions], float]) -> Rule:
    """Return the rule that scores some thresholds or class weights, for a metric of any kind."""
    return partial(_by_trying, merit)


def _by_trying(
    merit: Callable[[Rows, Predictions], float], plain: Decision, evidence: Evidence
) -> Decision:
    chances = evidence.chances
    if len(evidence.counts) == 2:
        shares = expit(np.linspace(-5, 5, _TRIED_THRESHOLDS))  # closer where a class is rare
        thresholds = np.unique(_shown(np.r_[0, np.quantile(chances[:, 1], shares), 1]))
        candidates = [plain, *map(plain.at, thresholds.tolist())]
    else:
        candidates = [replace(plain, weights=each) for each in _class_weights(evidence)]
    merits = [merit(evidence.rows, Predictions(d.labels(chances), chances)) for d in candidates]
    return candidates[_first_best(np.nan_to_num(merits, nan=-np.inf))]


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


def _class_weights(evidence: Evidence) -> list[Array]:
    """List the weights to choose from, which favour the rare classes more and more."""
    counts = evidence.counts
    # Too little is known of a class of a few rows to favour it.
    sizes = np.maximum(counts, np.bincount(evidence.rows.y, minlength=len(counts)))
    rarity = np.where(sizes < FEWEST_ROWS_OF_A_CLASS, 1, counts.max() / counts.clip(1e-6))
    return [_shown(rarity**power) for power in _POWERS]


def _best_weights(goal: LabelGoal, evidence: Evidence, truth: Array) -> Array:
    chances, counts, candidates = evidence.chances, evidence.counts, _class_weights(evidence)
    labels, rows = [(chances * each).argmax(axis=1) for each in candidates], np.arange(len(truth))
    hits: Array = np.array([np.bincount(k, truth[rows, k], len(counts)) for k in labels], float)
    predicted: Array = np.array([np.bincount(k, truth.sum(1), len(counts)) for k in labels], float)
    return candidates[_first_best(goal(hits, predicted, truth.sum(axis=0)))]


def _first_best(ratings: Array) -> int:
    return int(np.argmax(ratings >= ratings.max() - 1e-9))
