"""Metrics by scikit-learn's scorer names: which suit a task, and which to use unasked."""

import re
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer, get_scorer_names

from tuner.errors import InputError, unknown_name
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


def check_metric(metric: str, task: Task, y: NDArray[Any]) -> None:
    """Score a dummy, so that a metric that cannot apply fails now and not in every trial."""
    if task_of(metric) != task:
        raise InputError(f"The metric {metric!r} is for {task_of(metric)}, but this is {task}.")
    X = np.zeros((len(y), 1))
    try:
        with warnings.catch_warnings(action="ignore"):
            get_scorer(metric)(dummy(task).fit(X, y), X, y)
    except ValueError as error:
        variants = [name for name in get_scorer_names() if name.startswith(f"{metric}_")]
        reason = f"Try {variants[0]!r}." if variants else " ".join(str(error).split())
        raise InputError(f"The metric {metric!r} does not suit this target. {reason}") from None
