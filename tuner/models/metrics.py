"""Metrics by scikit-learn's scorer names: which suit a task, and which to use unasked."""

import re
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer, get_scorer_names

from tuner.errors import InputError, unknown_name
from tuner.evaluation.folds import Split
from tuner.models.catalogue import Task

_REGRESSION = re.compile(r"error|^r2$|variance|deviance")
_PROBABILITIES = re.compile(r"log_loss|brier|roc_auc_ov")
_RARE_SHARE = 0.4
"""A class is rare below this share of what an even split would give it."""


def task_of(metric: str) -> Task:
    if metric not in get_scorer_names():
        raise unknown_name("metric", metric, get_scorer_names())
    return "regression" if _REGRESSION.search(metric) else "classification"


def needs_probabilities(metric: str) -> bool:
    return bool(_PROBABILITIES.search(metric))


def default_metric(task: Task, y: NDArray[Any]) -> str:
    if task == "regression":
        return "r2"
    counts = np.bincount(y)
    if counts.min() >= _RARE_SHARE * counts.mean():
        return "accuracy"
    # Accuracy would reward a model that never predicts the rare class.
    return "roc_auc" if len(counts) == 2 else "balanced_accuracy"


def dummy(task: Task) -> Any:
    """A model that ignores every column."""
    return DummyClassifier() if task == "classification" else DummyRegressor()


def worth_of_one_row(metric: str, y: NDArray[Any]) -> float:
    """About how far one changed prediction moves a metric that counts. Zero for smooth ones."""
    if task_of(metric) == "regression" or re.search("log_loss|brier", metric):
        return 0.0
    counts = np.bincount(y)[np.unique(y)]
    return 1 / (len(y) if metric == "accuracy" else len(counts) * int(counts.min()))


def check_splits(metric: str, task: Task, y: NDArray[Any], splits: list[Split]) -> None:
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
            is_defined = np.isfinite(_dummy_score(metric, task, y[train], y[test]))
        except ValueError:
            is_defined = False
        if not is_defined:
            raise InputError(
                f"The metric {metric!r} is undefined on fold {fold}, which lacks a class or has "
                "too few rows. Choose another metric, or fewer folds."
            )


def _dummy_score(metric: str, task: Task, train: NDArray[Any], test: NDArray[Any]) -> float:
    with warnings.catch_warnings(action="ignore"):
        model = dummy(task).fit(np.zeros((len(train), 1)), train)
        return float(get_scorer(metric)(model, np.zeros((len(test), 1)), test))


def check_metric(metric: str, task: Task, y: NDArray[Any]) -> None:
    """Score a dummy, so that a metric that cannot apply fails now and not in every trial."""
    if task_of(metric) != task:
        raise InputError(f"The metric {metric!r} is for {task_of(metric)}, but this is {task}.")
    try:
        _dummy_score(metric, task, y, y)
    except ValueError as error:
        variants = [name for name in get_scorer_names() if name.startswith(f"{metric}_")]
        reason = f"Try {variants[0]!r}." if variants else " ".join(str(error).split())
        raise InputError(f"The metric {metric!r} does not suit this target. {reason}") from None
