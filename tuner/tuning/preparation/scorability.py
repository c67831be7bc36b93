"""Scoring a guess, so that a metric or a split that cannot work fails now and not in each trial."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from tuner.engine.arrays import Split
from tuner.errors import InputError
from tuner.models.metrics import METRICS, Metric
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.tasks import Task


def check_metric(metric: Metric, task: Task, rows: Rows) -> None:
    """Refuse a metric that does not suit the task, the target or the weights."""
    name = metric.name
    if metric.task != task.name:
        raise InputError(f"The metric {name!r} is for {metric.task}, but this is {task.name}.")
    try:
        metric.score(rows, _guess(task, rows, len(rows)))
    except TypeError:
        raise InputError(f"The metric {name!r} cannot take weights.") from None
    except ValueError as error:
        variants = sorted(each.name for each in METRICS if each.name.startswith(f"{name}_"))
        reason = f"Try {variants[0]!r}." if variants else " ".join(str(error).split())
        raise InputError(f"The metric {name!r} does not suit this target. {reason}") from None


def check_splits(metric: Metric, task: Task, rows: Rows, splits: list[Split]) -> None:
    """Refuse folds on which groups or time have left too little to fit or to score a model."""
    for fold, (train, test) in enumerate(splits, start=1):
        if not len(train):
            raise InputError(
                f"Fold {fold} has no rows to learn from, because its groups all occur in "
                "earlier periods too. Use either the group or the time column."
            )
        if len(np.unique(rows.y[train])) < 2:
            raise InputError(
                f"Fold {fold} has {len(train)} rows to learn from, with fewer than two different "
                "targets. Choose another group or time column, or fewer folds."
            )
        with suppress(ValueError):
            scored = replace(rows.take(test), weights=None)
            if np.isfinite(metric.score(scored, _guess(task, rows, len(test)))):
                continue
        raise InputError(
            f"The metric {metric.name!r} is undefined on fold {fold}, which lacks a class or has "
            "too few rows. Choose another metric, or fewer folds."
        )


def _guess(task: Task, table: Rows, count: int) -> Predictions:
    if not task.n_classes:
        return Predictions(np.full(count, table.y.mean()))
    rates = np.bincount(table.y) / len(table)
    return Predictions(np.arange(count) % len(rates), np.tile(rates, (count, 1)))
