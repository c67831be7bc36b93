"""Finding a job's metric, and trying it on a guess so that it fails now and not in each trial."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from tuner.engine.arrays import Array, Split, Values
from tuner.errors import InputError, blaming, unknown_name
from tuner.models import OWN_SCORER, scorers
from tuner.models.delivered import label_codes
from tuner.models.metrics import COST, METRICS, WITH_A_PARAMETER, Metric, cost_metric, metric_named
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.sampling import subsample
from tuner.models.scorers import Scorer
from tuner.models.tasks import Classification, Task
from tuner.utils.rounding import counted

Costs = Mapping[str, Mapping[str, float]]

_ROWS_TO_TRY_EVERY_METRIC = 200


def metric_for(
    name: str, costs: Costs | None, task: Task, rows: Rows, scorer: Scorer | None = None
) -> Metric:
    """Return the metric of this name: the mean cost, the user's `scorer`, ours or a plug-in's."""
    labels = task.labels if isinstance(task, Classification) else None
    if costs is not None:
        with blaming("costs"):
            if name != COST:
                raise InputError(f"With costs, the metric is the mean cost. Leave out {name!r}.")
            if labels is None:
                raise InputError("Costs are for classes, and this is a regression.")
            return cost_metric(_cost_matrix(costs, labels))
    if name == COST:
        raise InputError(f"The metric {COST!r} needs --costs.")
    if name.endswith(OWN_SCORER):
        if scorer is None:
            raise InputError(
                f"The metric was a Python object, {name.removesuffix(OWN_SCORER)}, which is not "
                "stored. Call tune with that scorer, or choose another metric."
            )
        return scorers.scorer_metric(name, scorer, rows, labels)
    if metric := metric_named(name, task.n_classes):
        return metric
    if name in scorers.plugin_names():
        return scorers.scorer_metric(name, scorers.plugin_named(name), rows, labels)
    raise unknown_name("metric", name, _names_that_suit(task, rows), list_all=True)


def _names_that_suit(task: Task, rows: Rows) -> list[str]:
    some, names = (
        rows.take(subsample(len(rows), task.strata(rows), _ROWS_TO_TRY_EVERY_METRIC, 0)),
        [],
    )
    for name in [*WITH_A_PARAMETER, *(metric.name for metric in METRICS)]:
        with suppress(InputError):
            check_metric(metric_for(name, None, task, some), task, some)
            names.append(name)
    return [*names, *scorers.plugin_names()]


def _cost_matrix(costs: Costs, labels: Values) -> Array:
    """Return the costs by true class and then by label. A mistake that is not named costs 1."""

    def code(label: str) -> int:
        if (found := int(label_codes([label], labels)[0])) < 0:
            raise unknown_name("class in costs", label, map(str, labels.tolist()))
        return found

    matrix = 1 - np.eye(len(labels))
    for truth, by_label in costs.items():
        matrix[code(truth), list(map(code, by_label))] = list(by_label.values())
    for label, column in zip(labels.tolist(), matrix.T, strict=True):
        if (column <= matrix.min(axis=1)).all():
            raise InputError(
                f"With these costs, the label {label!r} is the cheapest for every row, so there is "
                "nothing to predict. Give first the true class, and then the label."
            )
    if len(labels) == 2 and matrix[0, 1] < matrix[0, 0]:
        raise InputError("With these costs, the wrong label is always cheaper than the right one.")
    return matrix


def check_metric(metric: Metric, task: Task, rows: Rows) -> None:
    """Refuse a metric that does not suit the task, the target or the weights."""
    name = metric.name
    if metric.task != task.name:
        raise InputError(f"The metric {name!r} is for {metric.task}, but this is {task.name}.")
    if metric.is_ordinal and isinstance(task, Classification) and task.labels.dtype.kind == "O":
        raise InputError(
            f"The metric {name!r} needs the order of the ratings, which words do not have. Write "
            "them as numbers, such as 1, 2 and 3."
        )
    if metric.loss.name == "relative" and (zeros := (rows.y == 0).sum()):
        raise InputError(
            f"The metric {name!r} divides by the target, which is 0 in "
            f"{counted(zeros, 'row')}. Try 'mae'."
        )
    try:
        metric.merit(rows, Predictions.guess(rows.y, task.n_classes, len(rows)))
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
            scored = rows.take(test)
            if np.isfinite(
                metric.merit(scored, Predictions.guess(rows.y, task.n_classes, len(test)))
            ):
                continue
        raise InputError(
            f"The metric {metric.name!r} is undefined on fold {fold}, which lacks a class or has "
            "too few rows. Choose another metric, or fewer folds."
        )
