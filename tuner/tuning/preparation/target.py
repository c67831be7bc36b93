"""The target column: what kind of task it sets, and its values as the models see them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array, Indices, Mask, Values
from tuner.errors import InputError, blaming
from tuner.models.calibration import class_totals
from tuner.models.decision import FEWEST_ROWS_OF_A_CLASS
from tuner.models.delivered import checked_exposure, floor_of
from tuner.models.families.family import Family, TaskName
from tuner.models.metrics import metric_named
from tuner.models.rows import Rows
from tuner.models.tasks import Classification, Regression, Task
from tuner.tables.names import is_named_as_class, is_named_as_count
from tuner.tables.options import Kind
from tuner.tables.table import Table
from tuner.tables.warnings import JobWarning
from tuner.tuning.settings import DEFAULT_FOLDS, TuneSettings
from tuner.utils.rounding import counted, rows_have

_MOST_NUMBERED_CLASSES = 10
_DOUBTFUL_COUNTS = range(5, 31)
"""So many different whole numbers may be classes as well as ratings or counts."""
_MOST_RARE_CLASSES = 20
_LEAST_WEIGHT = 1e-30
"""No weight is smaller than this, which is still above zero in 32 bits."""
_POSITIVE_LABELS = {"1", "true", "yes", "y", "positive"}


class TaskChoice(NamedTuple):
    """A task, the words that complete "because", and a warning if the choice is doubtful."""

    task: TaskName
    reason: str
    doubt: JobWarning | None = None


def labelled_rows(table: Table, target: str, *sizes: str | None) -> pd.DataFrame:
    """Return the rows that have a target, but none with a 0 in a column of weights or exposure."""
    has_target = is_labelled(table, target, *sizes)
    return table.frame if has_target.all() else table.frame[has_target].reset_index(drop=True)


def is_labelled(table: Table, target: str, *sizes: str | None) -> Mask:
    """Tell for each of the table's rows whether it is among its `labelled_rows`."""
    has_size = (table.frame[list(filter(None, sizes))] > 0).all(axis=1)
    return np.asarray(table.frame[target].notna() & has_size)


def usable_rows(
    table: Table, target: str, weight: str | None, exposure: str | None
) -> tuple[pd.DataFrame, list[JobWarning]]:
    """Return the rows that have a target, some weight and some exposure, with any warnings."""
    frame = labelled_rows(table, target)
    warnings = [JobWarning(code="reading", message=note) for note in table.notes]
    if unlabelled := len(table.frame) - len(frame):
        message = f"{unlabelled} of {len(table.frame)} rows have no {target!r} and were left out."
        warnings.append(JobWarning(code="missing_target", message=message, columns=[target]))
    sizes = ("weight", weight, check_weights), ("exposure", exposure, check_exposure)
    for option, name, check in sizes:
        if name:
            with blaming(option):
                check(frame[name], table.kinds[name])
            if zeros := (frame[name] == 0).sum():
                were = "was" if zeros == 1 else "were"
                message = f"{rows_have(zeros)} a {name!r} of 0 and {were} left out."
                code = "zero_weight" if option == "weight" else "zero_exposure"
                warnings.append(JobWarning(code=code, message=message, columns=[name]))
    return labelled_rows(table, target, weight, exposure), warnings


def very_rare_classes(name: str, rows: Rows, task: Task) -> JobWarning | None:
    """Warn of the classes that have too few rows to learn."""
    if not isinstance(task, Classification):
        return None
    counts = np.bincount(rows.y)
    rare = [
        f"{_show(task.labels[code])} ({counted(counts[code], 'row')})"
        for code in np.flatnonzero(counts < FEWEST_ROWS_OF_A_CLASS)
    ]
    listed = ", ".join(rare[:_MOST_RARE_CLASSES]) + ", ..." * (len(rare) > _MOST_RARE_CLASSES)
    message = (
        f"Too few rows to learn or score these classes of {name!r} well: {listed}. "
        "Correct them if they are slips."
    )
    return JobWarning(code="rare_class", message=message, columns=[name]) if rare else None


def choose_task(
    values: pd.Series, kind: Kind, settings: TuneSettings, family: Family | None = None
) -> TaskChoice:
    """Decide whether the target holds amounts or classes, unless the settings or `family` do."""
    with blaming("metric"):
        metric = metric_named(settings.metric, classes=3) if settings.metric else None
    if metric and metric.is_ordinal:  # which users may well think of as amounts
        return TaskChoice("classification", "the metric is for ratings")
    if settings.task:
        return TaskChoice(settings.task, "that was asked for")
    if settings.exposure:
        return TaskChoice("regression", "it has an exposure")
    if kind == "number":  # numbers could be either
        if settings.costs is not None:
            return TaskChoice("classification", "it has costs")
        if metric:
            return TaskChoice(metric.task, f"{metric.name} is a metric for that")
        if family and family.can_do("regression") != family.can_do("classification"):
            only: TaskName = "regression" if family.can_do("regression") else "classification"
            return TaskChoice(only, f"{settings.model} is a model for that")
    name, distinct, folds = str(values.name), values.nunique(), settings.folds or DEFAULT_FOLDS
    if kind != "number":
        are_digits = pd.Series(values.unique()).astype("str").str.isdigit().all()
        if not (are_digits and distinct > _MOST_NUMBERED_CLASSES):
            return TaskChoice("classification", "it holds words")
        reason, other = "it was read as codes", "If they are amounts, set --task regression."
        return _doubtful(name, "classification", reason, other)
    if distinct == 2:
        return TaskChoice("classification", "it has two values")
    is_whole, do_repeat = _is_whole(values), distinct <= len(values) / 3
    reason = f"it has {distinct:,} different {'whole ' * is_whole}numbers"
    if is_whole and distinct <= min(_MOST_NUMBERED_CLASSES, len(values) / folds):
        if _are_counts(values):
            other = "If they are the codes of classes, set --task classification."
            return _doubtful(name, "regression", f"{reason}, which look like counts", other)
        task: TaskName = "classification"
        is_doubtful = distinct in _DOUBTFUL_COUNTS and not is_named_as_class(name)
        other = "If they are amounts or ratings, set --task regression."
    else:
        task = "regression"
        most = _DOUBTFUL_COUNTS[-1] if is_whole else _MOST_NUMBERED_CLASSES
        is_doubtful = do_repeat and (distinct <= most or (is_whole and _may_be_codes(values)))
        other = "If they are the codes of classes, set --task classification."
    return _doubtful(name, task, reason, other) if is_doubtful else TaskChoice(task, reason)


def _doubtful(name: str, task: TaskName, reason: str, other: str) -> TaskChoice:
    message = f"This is taken as {task} of {name!r}, because {reason}. {other}"
    return TaskChoice(task, reason, JobWarning(code="task", message=message, columns=[name]))


def _are_counts(values: "pd.Series[float]") -> bool:
    """Counts show by their name, or by having one peak and thinning out towards the highest.

    Ratings have that shape too, and are amounts as well. Labels have no order, and so no shape.
    """
    name, rows = str(values.name), values.value_counts().sort_index()
    if is_named_as_class(name) or rows.index[0] < 0:
        return False
    if is_named_as_count(name):
        return True
    counts, starts_at_zero = rows.to_numpy(), rows.index[0] == 0
    if len(counts) == 3:  # many classes fall away too, so only the far end of a tail tells
        return bool(starts_at_zero and counts[0] > 2 * counts[1] > 10 * counts[2])
    if (np.diff(rows.index)[: len(counts) // 2] != 1).any() or 8 * counts[-1] > counts.max():
        return False
    # Zero may have a peak of its own. The root of a count varies by about a half by chance.
    roots = np.sqrt(counts[int(starts_at_zero) :])
    steps, peak = np.diff(roots), roots.argmax()
    return bool((steps[:peak] > -2).all() and (steps[peak:] < 2).all())


def _may_be_codes(values: "pd.Series[float]") -> bool:
    """Codes show by their name, or as a few numbers, far apart and not round, on many rows."""
    distinct = values.drop_duplicates()
    is_sparse = len(distinct) <= min(len(values), distinct.max() - distinct.min()) / 10
    return is_named_as_class(str(values.name)) or bool(is_sparse and (distinct % 5).mean() > 1)


def read_target(
    frame: pd.DataFrame,
    name: str,
    kind: Kind,
    task: TaskName,
    weight: str | None = None,
    threshold: float | None = None,
    exposure: str | None = None,
) -> tuple[Rows, Task]:
    """Read the target, weights and exposure of some `labelled_rows`, as the models take them."""
    values, distinct = frame[name], frame[name].nunique()
    weights = weights_of(frame[weight]) if weight and len(frame) else None
    if distinct < 2:
        content = f"only the value {_show(values.iloc[0])}" if distinct else "no values"
        raise InputError(f"The target {name!r} has {content}, so there is nothing to predict.")
    if kind == "date":
        raise InputError(f"The target {name!r} holds dates. It must hold numbers or classes.")
    if task == "regression":
        amounts = amounts_of(values)
        sizes = frame[exposure].to_numpy(float) if exposure else None
        return Rows(frame, amounts, weights, exposure=sizes), Regression(floor_of(amounts))
    if exposure:
        raise InputError("An exposure is for counts and amounts, and this is a classification.")
    as_labels = object if kind != "number" else int if _is_whole(values) else float
    y, index = pd.factorize(values.astype(as_labels), sort=True)
    labels, counts = index.to_numpy(), np.bincount(y)
    _check_classes(name, kind, labels, counts)
    words = [str(label).strip().casefold() for label in labels]
    if words == ["false", "true"]:  # as pandas reads them
        labels = np.array([False, True])
    elif len(labels) == 2 and _is_first_positive(words, counts):
        y, labels = 1 - y, labels[::-1]
    totals = class_totals(y, len(labels), weights)
    return Rows(frame, y, weights), Classification(labels, totals, threshold)


def amounts_of(values: pd.Series) -> Array:
    """Return a regression's target, which may have been read as codes."""
    numbers = values if values.dtype.kind == "f" else pd.to_numeric(values.astype("str"), "coerce")
    if numbers.isna().any():
        word = _show(values[numbers.isna()].iloc[0])
        raise InputError(f"Regression needs numbers, but {values.name!r} has {word}.")
    return numbers.to_numpy(float)


def weights_of(values: pd.Series) -> Array:
    """Scale weights to a mean of 1."""
    shares = values.to_numpy(float) / values.max()  # so that no sum overflows
    return np.asarray(np.maximum(shares / shares.mean(), _LEAST_WEIGHT))


def check_weights(values: pd.Series, kind: Kind) -> None:
    """Refuse weights that are not numbers, or are missing, negative or all zero."""
    name = values.name
    if kind != "number":
        raise InputError(f"Weights must be numbers, and {name!r} is of the kind {kind}.")
    if gaps := values.isna().sum():
        raise InputError(
            f"Rows with no {name!r}: {gaps}. Give each a weight, or 0 to leave it out."
        )
    if negative := (values < 0).sum():
        raise InputError(
            f"Weights cannot be negative. Rows where {name!r} is: {negative}, down to "
            f"{values.min():g}."
        )
    if len(values) and not values.max() > 0:
        raise InputError(f"Every weight in {name!r} is 0.")


def check_exposure(values: pd.Series, kind: Kind) -> None:
    """Refuse an exposure that is no number, or is missing, negative or zero throughout."""
    if kind != "number":
        raise InputError(
            f"An exposure must be a number, and {values.name!r} is of the kind {kind}."
        )
    if len(values) and not checked_exposure(values).any():
        raise InputError(f"Every exposure in {values.name!r} is 0.")


def _check_classes(name: str, kind: Kind, labels: Values, counts: Indices) -> None:
    rare = counts[counts < FEWEST_ROWS_OF_A_CLASS]
    if len(rare) > _MOST_RARE_CLASSES and rare.sum() > counts.sum() / 2:
        advice = "Set the task to regression" if kind == "number" else "Choose another target"
        raise InputError(
            f"The target {name!r} has {len(counts):,} classes in {counts.sum():,} rows, too many "
            f"to learn. {advice}, or merge its classes."
        )
    if np.sort(counts)[-2] < 2:
        raise InputError(
            f"The class {_show(labels[counts.argmin()])} of {name!r} has 1 row. It takes two "
            "classes of two rows or more to both fit and score a model."
        )


def _is_whole(values: "pd.Series[float]") -> bool:
    return bool((values % 1 == 0).all() and values.abs().max() < 2**53)


def _is_first_positive(words: list[str], counts: Values) -> bool:
    """The positive class is the one whose name says so, or else the rarer."""
    first, second = (word in _POSITIVE_LABELS for word in words)
    return not second and (first or counts[0] < counts[1])


def _show(value: str | float) -> str:
    return repr(value[:60]) if isinstance(value, str) else f"{value:g}"
