"""A user's own scikit-learn scorer as a metric. What it needs is found by trying it out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from tuner.engine.arrays import Array, Values
from tuner.errors import InputError, describe
from tuner.models import OWN_SCORER
from tuner.models.decision import by_trying
from tuner.models.losses import ABSOLUTE, SQUARED, Loss
from tuner.models.metrics import Metric
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.sampling import subsample
from tuner.utils.plugins import load_plugin

Scorer = Callable[..., float]
"""It takes a model, rows and their target, and gives a score of which more is better."""

_TRIED_ROWS = 1000
_QUANTILES = sorted([0.01, *(k / 20 for k in range(1, 20)), 0.99], key=lambda q: abs(q - 0.5))


def plugin_names() -> list[str]:
    """Return the names of the scorers that other packages add."""
    return sorted(entry_points(group="tuner.metrics").names)


def plugin_named(name: str) -> Scorer:
    return cast(Scorer, load_plugin(entry_points(group="tuner.metrics")[name], "metric"))


def name_of(scorer: Scorer) -> str:
    """Name a scorer object. One that equals a named scorer of scikit-learn gets that name."""
    function = getattr(scorer, "_score_func", scorer)
    for name in get_scorer_names() if function is not scorer else []:
        known = get_scorer(name)
        if getattr(known, "_score_func", None) is function and repr(known) == repr(scorer):
            return str(name)
    return getattr(function, "__name__", type(function).__name__) + OWN_SCORER


@dataclass
class _Known(BaseEstimator):
    """A scorer wants a model. This one answers for the rows `X` with their known predictions."""

    X: pd.DataFrame
    predictions: Predictions

    def _of(self, X: pd.DataFrame) -> Predictions:
        if X is self.X:
            return self.predictions
        places = self.X.index.get_indexer(X.index) if isinstance(X, pd.DataFrame) else None
        if places is None or (places < 0).any() or not self.X.iloc[places].equals(X):
            raise InputError("A scorer may predict only the rows that it is given, or some of them")
        return self.predictions.take(places)


class _Regressor(RegressorMixin, _Known):
    def predict(self, X: pd.DataFrame) -> Values:
        return self._of(X).values


@dataclass
class _Classifier(ClassifierMixin, _Known):
    """It notes whether it was asked for probabilities."""

    labels: Values
    gave_probabilities: bool = False

    @property
    def classes_(self) -> Values:
        return np.sort(self.labels)

    def predict(self, X: pd.DataFrame) -> Values:
        return np.asarray(self.labels[self._of(X).values])

    def predict_proba(self, X: pd.DataFrame) -> Array:
        self.gave_probabilities = True
        return np.asarray(self._of(X).probabilities)[:, np.argsort(self.labels)]

    def decision_function(self, X: pd.DataFrame) -> Array:
        logits = np.log(self.predict_proba(X).clip(1e-300))
        return np.asarray(logits[:, 1] - logits[:, 0] if len(self.labels) == 2 else logits)


@dataclass(frozen=True)
class ScorerMetric(Metric):
    """A metric whose function is a scorer. That sees the rows' features and their real labels."""

    labels: Values | None = field(default=None, compare=False)

    def _value(self, rows: Rows, predictions: Predictions) -> float:
        return self.tried(rows, predictions)[0]

    def tried(self, rows: Rows, predictions: Predictions) -> tuple[float, bool]:
        """Return the score, and whether the scorer asked for probabilities."""
        X, labels = rows.X.reset_index(drop=True), self.labels
        model = (
            _Regressor(X, predictions) if labels is None else _Classifier(X, predictions, labels)
        )
        options = {} if rows.weights is None else {"sample_weight": rows.weights}
        score = self.function(model, X, rows.y if labels is None else labels[rows.y], **options)
        return float(score), getattr(model, "gave_probabilities", False)


def scorer_metric(name: str, scorer: Scorer, rows: Rows, labels: Values | None) -> Metric:
    """Make a metric of a scorer for these rows, or raise `InputError` if it fails on them."""
    metric = ScorerMetric(name, scorer, "amounts" if labels is None else "labels", labels=labels)
    some = rows.take(subsample(len(rows), None if labels is None else rows.y, _TRIED_ROWS, 0))
    guess = Predictions.guess(rows.y, 0 if labels is None else len(labels), len(some))
    try:
        score = metric.merit(some, guess)
    except Exception as error:
        raise InputError(
            f"The metric {name!r} fails on this table. {describe(error)}. It must be a scorer, "
            "such as sklearn.metrics.make_scorer makes of a function"
            f"{'' if rows.weights is None else ', and take a sample_weight'}."
        ) from None
    if not math.isfinite(score):
        raise InputError(
            f"The metric {name!r} gives {score} on this table, and must give a number."
        )
    if _is_an_error(metric, some, guess):
        raise InputError(
            f"The metric {name!r} scores right predictions lower than wrong ones, and a scorer's "
            "higher score must be the better. Give make_scorer greater_is_better=False."
        )
    if labels is None:
        needs_positive = some.y.min() >= 0 and _fails(metric, some, Predictions(0 * guess.values))
        return replace(metric, loss=_likeliest_loss(metric, some), needs_positive=needs_positive)
    takes_weights = not _fails(metric, replace(some, weights=np.ones(len(some))), guess)
    if metric.tried(some, guess)[1]:
        return replace(metric, reads="probabilities", takes_weights=takes_weights)
    return replace(metric, rule=by_trying(metric.merit), takes_weights=takes_weights)


def _is_an_error(metric: Metric, rows: Rows, guess: Predictions) -> bool:
    """Tell whether the score rises from the truth to a guess, and on to what is plainly wrong."""
    y = rows.y
    right, wrong = Predictions(y), Predictions(y + 10 * np.ptp(y))
    if guess.probabilities is not None:
        sure = np.eye(classes := guess.probabilities.shape[1]) * 0.999 + 0.001 / classes
        right, wrong = (Predictions(each, sure[each]) for each in (y, (y + 1) % classes))
    of_right, of_guess, of_wrong = (_merit_or_nan(metric, rows, p) for p in (right, guess, wrong))
    return of_right < of_guess < of_wrong


def _merit_or_nan(metric: Metric, rows: Rows, predictions: Predictions) -> float:
    try:
        return metric.merit(rows, predictions)
    except Exception:
        return math.nan


def _fails(metric: Metric, rows: Rows, predictions: Predictions) -> bool:
    try:
        metric.merit(rows, predictions)
    except Exception:
        return True
    return False


def _likeliest_loss(metric: Metric, rows: Rows) -> Loss:
    """Find the loss that is most like the metric, by scoring the truth with known errors added.

    If the score is best when nine predictions in ten are too high, it asks for the 0.9 quantile.
    """
    # Small errors, so that a metric of ratios is not taken for one that leans to a side.
    sizes = 0.02 * np.where(rows.y != 0, np.abs(rows.y), rows.y.std())
    ranks = np.random.default_rng(0).permutation(len(rows))
    of_truth = _merit_or_nan(metric, rows, Predictions(rows.y))

    def shortfall(errors: Array) -> float:
        return of_truth - _merit_or_nan(metric, rows, Predictions(rows.y + sizes * errors))

    def both_ways(errors: Array, shift: float = 0) -> float:
        return shortfall(shift + errors) + shortfall(shift - errors)

    noise = ndtri((ranks + 0.5) / len(rows))
    by_quantile = {quantile: both_ways(noise, ndtri(quantile)) for quantile in _QUANTILES}
    best = min(by_quantile, key=by_quantile.__getitem__)
    if by_quantile[best] < 0.97 * by_quantile[0.5]:
        return Loss("pinball", best)
    # The same total error on half of the rows costs a metric of squares at least √2 times as much.
    half = 2 * (ranks % 2).astype(float)
    is_linear = both_ways(half) + both_ways(2 - half) < 2.4 * both_ways(np.ones(len(rows)))
    return ABSOLUTE if is_linear else SQUARED
