"""Metrics by scikit-learn's scorer names: which suit a task, which to use unasked, and scoring."""

import math
import re
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from tuner.engine.arrays import Array, Indices, Split, Values
from tuner.errors import InputError, unknown_name
from tuner.models.families.family import Task

FEWEST_ROWS_OF_A_CLASS = 5
"""From fewer, a model can learn little and a score can tell little."""

Looks = Literal["values", "labels", "ranks", "probabilities"]
"""What a metric looks at: a regression's values, or one of three things about classes."""

_REGRESSION = re.compile(r"error|^r2$|variance|deviance")
_PROBABILITIES = re.compile(r"log_loss|brier|top_k")
_RANKS = re.compile(r"roc_auc|average_precision")
_RARE_SHARE = 0.4
"""A class is rare below this share of what an even split would give it."""

_scorer = cache(get_scorer)


@dataclass(frozen=True)
class Predictions:
    values: Values
    """Numbers, or each row's class by its index."""
    probabilities: Array | None = None
    """A column for every class of the table, also for those that the model never saw."""

    def of(self, rows: Indices | slice) -> "Predictions":
        return Predictions(
            self.values[rows], None if self.probabilities is None else self.probabilities[rows]
        )

    def equals(self, other: "Predictions") -> bool:
        if self.probabilities is None or other.probabilities is None:
            return np.array_equal(self.values, other.values)
        return np.array_equal(self.probabilities, other.probabilities)

    @classmethod
    def joined(cls, parts: list["Predictions"]) -> "Predictions":
        chances = [part.probabilities for part in parts if part.probabilities is not None]
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.concatenate(chances) if chances else None)


@cache
def looks_at(metric: str) -> Looks:
    if metric not in get_scorer_names():
        raise unknown_name("metric", metric, get_scorer_names())
    if _REGRESSION.search(metric):
        return "values"
    if _PROBABILITIES.search(metric):
        return "probabilities"
    return "ranks" if _RANKS.search(metric) else "labels"


def task_of(metric: str) -> Task:
    return "regression" if looks_at(metric) == "values" else "classification"


def least_prediction(metric: str, y: Values) -> float | None:
    """For a metric that takes a prediction's logarithm, a floor below every target but zero."""
    if not re.search("log_error|deviance", metric):
        return None
    return float(y.min() if y.min() < 0 else y[y > 0].min() / 100)


def rare_classes(counts: Array | Indices) -> Indices:
    """The classes that a model would hardly ever find the likeliest, from each one's rows."""
    # A few stray rows should not decide how all the others are treated.
    is_sizeable = counts >= min(FEWEST_ROWS_OF_A_CLASS, np.sort(counts)[-2])
    return np.flatnonzero(is_sizeable & (counts < _RARE_SHARE * counts[is_sizeable].mean()))


def default_metric(task: Task, y: Values) -> str:
    if task == "regression":
        return "r2"
    counts = np.bincount(y)
    if not len(rare_classes(counts)):
        return "accuracy"
    # Accuracy would reward a model that never predicts the rare class.
    return "roc_auc" if len(counts) == 2 else "balanced_accuracy"


def score_range(metric: str) -> tuple[float, float]:
    """The worst and the best score that the metric can give."""
    if metric == "positive_likelihood_ratio":
        return 0, math.inf
    if metric == "neg_brier_score":
        return -1, 0
    if metric.startswith("neg_"):
        return -math.inf, 0
    if re.search("^[rd]2|variance", metric):
        return -math.inf, 1
    if re.search("matthews|adjusted", metric):
        return -1, 1
    return (0, math.inf) if metric == "mutual_info_score" else (0, 1)


def score(metric: str, y: Values, predictions: Predictions, weights: Array | None = None) -> float:
    """Over all the table's classes, whichever of them these rows have. NaN if it is undefined."""
    scorer, chances = _scorer(metric), predictions.probabilities
    options = {} if weights is None else {"sample_weight": weights}
    with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
        if chances is None or looks_at(metric) == "labels":
            return float(scorer(_Echo(2), predictions.values, y, **options))
        n_classes = chances.shape[1]
        absent = np.setdiff1d(np.arange(n_classes), y)
        if looks_at(metric) == "ranks" and len(absent):
            return _rank_score_of_present(metric, y, chances, weights)
        # A row of no weight for each absent class tells scikit-learn that it exists.
        padded = np.r_[chances, np.full((len(absent), n_classes), 1 / n_classes)]
        if len(absent):
            own = np.ones(len(y)) if weights is None else weights
            options = {"sample_weight": np.r_[own, np.zeros(len(absent))]}
        return float(scorer(_Echo(n_classes), padded, np.r_[y, absent], **options))


def _rank_score_of_present(metric: str, y: Values, chances: Array, weights: Array | None) -> float:
    """A class without rows cannot be ranked, so the others are ranked among themselves."""
    present, codes = np.unique(y, return_inverse=True)
    if len(present) < 2:
        return math.nan
    among = chances[:, present] / chances[:, present].sum(axis=1, keepdims=True).clip(1e-300)
    return score(metric, codes, Predictions(codes, among), weights)


class _Echo(ClassifierMixin, BaseEstimator):
    """A scorer wants a model. This one is given its predictions in place of rows."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.classes_ = np.arange(n_classes)

    def predict(self, predictions: Values) -> Values:
        return predictions

    def predict_proba(self, predictions: Values) -> Values:
        return predictions


def worth_of_one_row(metric: str, y: Values, weights: Array | None = None) -> float:
    """About how far one changed prediction moves a metric that counts. Zero for smooth ones."""
    if task_of(metric) == "regression" or re.search("log_loss|brier", metric):
        return 0.0
    counts = np.bincount(y)[np.unique(y)]
    unevenness = 1 if weights is None else float(np.mean(weights**2) / weights.mean() ** 2)
    return unevenness / (len(y) if metric == "accuracy" else len(counts) * int(counts.min()))


def check_splits(metric: str, y: Values, splits: list[Split]) -> None:
    """Groups and time can leave a fold with rows on which no model could be fitted or scored."""
    for fold, (train, test) in enumerate(splits, start=1):
        if not len(train):
            raise InputError(
                f"Fold {fold} has no rows to learn from, because its groups all occur in "
                "earlier periods too. Use either the group or the time column."
            )
        if len(np.unique(y[train])) < 2:
            raise InputError(
                f"Fold {fold} has {len(train)} rows to learn from, with fewer than two different "
                "targets. Choose another group or time column, or fewer folds."
            )
        try:
            is_defined = np.isfinite(_score_a_guess(metric, y, test))
        except ValueError:
            is_defined = False
        if not is_defined:
            raise InputError(
                f"The metric {metric!r} is undefined on fold {fold}, which lacks a class or has "
                "too few rows. Choose another metric, or fewer folds."
            )


def check_metric(metric: str, task: Task, y: Values, weights: Array | None = None) -> None:
    """Score a guess, so that a metric that cannot apply fails now and not in every trial."""
    if task_of(metric) != task:
        raise InputError(f"The metric {metric!r} is for {task_of(metric)}, but this is {task}.")
    try:
        _score_a_guess(metric, y, np.arange(len(y)), weights)
    except TypeError:
        raise InputError(f"The metric {metric!r} cannot take weights.") from None
    except ValueError as error:
        variants = [name for name in get_scorer_names() if name.startswith(f"{metric}_")]
        reason = f"Try {variants[0]!r}." if variants else " ".join(str(error).split())
        raise InputError(f"The metric {metric!r} does not suit this target. {reason}") from None


def _score_a_guess(metric: str, y: Values, rows: Indices, weights: Array | None = None) -> float:
    if task_of(metric) == "regression":
        return score(metric, y[rows], Predictions(np.full(len(rows), y.mean())), weights)
    rates = np.bincount(y) / len(y)
    guess = Predictions(np.arange(len(rows)) % len(rates), np.tile(rates, (len(rows), 1)))
    return score(metric, y[rows], guess, weights)


def usual_metrics(task: Task, y: Values) -> list[str]:
    """Those to offer someone who does not know the scorers' names."""
    if task == "regression":
        return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
    common = ["accuracy", "balanced_accuracy", "neg_log_loss", "matthews_corrcoef"]
    if np.max(y) > 1:
        return [*common, "f1_macro", "roc_auc_ovr"]
    return [*common, "roc_auc", "average_precision", "f1", "precision", "recall"]
