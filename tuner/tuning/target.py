"""The target column: what kind of task it sets, and its values as the models see them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array, Indices, Values
from tuner.errors import InputError
from tuner.models.calibration import Calibration, class_totals
from tuner.models.decision import Decision, Logits, decide
from tuner.models.families.family import Task
from tuner.models.metrics import FEWEST_ROWS_OF_A_CLASS, Predictions, score, worth_of_one_row
from tuner.tables.names import is_named_as_class, is_named_as_count
from tuner.tables.options import Kind
from tuner.tables.warnings import JobWarning
from tuner.utils.rounding import counted

_MOST_NUMBERED_CLASSES = 10
_DOUBTFUL_COUNTS = range(5, 31)
"""So many different whole numbers may be classes as well as ratings or counts."""
_MOST_RARE_CLASSES = 20
_LEAST_WEIGHT = 1e-30
"""It is still above zero in 32 bits."""
_POSITIVE_LABELS = {"1", "true", "yes", "y", "positive"}


@dataclass
class Target:
    name: str
    task: Task
    y: Values
    """Numbers, or for classes their index in `labels`."""
    labels: Values | None = None
    """Of two, the second is the positive class of metrics such as f1."""
    weights: Array | None = None
    """Each row's, with a mean of 1."""

    @property
    def classes(self) -> Indices | None:
        return None if self.labels is None else self.y

    @property
    def is_swapped(self) -> bool:
        """Whether the positive class is the first of the two in sorted order."""
        return self.labels is not None and bool(self.labels[0] > self.labels[1])

    def class_counts(self, rows: Indices | slice = slice(None)) -> Array:
        """By their weights, if the rows have any."""
        assert self.labels is not None
        return class_totals(self.y[rows], len(self.labels), self.weights_of(rows))

    def weights_of(self, rows: Indices | slice) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def score(self, metric: str, rows: Indices, predictions: Predictions) -> float:
        return score(metric, self.y[rows], predictions, self.weights_of(rows))

    def worth_of_one_row(self, metric: str, rows: Indices) -> float:
        return worth_of_one_row(metric, self.y[rows], self.weights_of(rows))

    def decide(
        self, metric: str, logits: Logits, rows: Indices, like: Indices | slice = slice(None)
    ) -> Decision:
        """From some rows' logits, for classes that are as common as in the rows `like`."""
        y, counts, weights = self.y[rows], self.class_counts(like), self.weights_of(rows)
        return decide(metric, logits, y, counts, weights, finds_rare_classes=True)

    def calibration(self, logits: Logits, rows: Indices) -> Calibration:
        y, weights = self.y[rows], self.weights_of(rows)
        return decide("neg_log_loss", logits, y, self.class_counts(), weights).calibration

    def rare_classes(self) -> JobWarning | None:
        if self.labels is None:
            return None
        counts = np.bincount(self.y)
        rare = [
            f"{_show(self.labels[code])} ({counted(counts[code], 'row')})"
            for code in np.flatnonzero(counts < FEWEST_ROWS_OF_A_CLASS)
        ]
        listed = ", ".join(rare[:_MOST_RARE_CLASSES]) + ", ..." * (len(rare) > _MOST_RARE_CLASSES)
        message = (
            f"Too few rows to learn or score these classes of {self.name!r} well: {listed}. "
            "Correct them if they are slips."
        )
        return JobWarning(code="rare_class", message=message, columns=[self.name]) if rare else None


@dataclass(frozen=True)
class TaskChoice:
    task: Task
    reason: str
    """Completes "because"."""
    doubt: JobWarning | None = None


def choose_task(values: pd.Series, kind: Kind, folds: int) -> TaskChoice:
    name, distinct = str(values.name), values.nunique()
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
        task: Task = "classification"
        is_doubtful = distinct in _DOUBTFUL_COUNTS and not is_named_as_class(name)
        other = "If they are amounts or ratings, set --task regression."
    else:
        task = "regression"
        most = _DOUBTFUL_COUNTS[-1] if is_whole else _MOST_NUMBERED_CLASSES
        is_doubtful = do_repeat and (distinct <= most or (is_whole and _may_be_codes(values)))
        other = "If they are the codes of classes, set --task classification."
    return _doubtful(name, task, reason, other) if is_doubtful else TaskChoice(task, reason)


def _doubtful(name: str, task: Task, reason: str, other: str) -> TaskChoice:
    message = f"This is taken as {task} of {name!r}, because {reason}. {other}"
    return TaskChoice(task, reason, JobWarning(code="task", message=message, columns=[name]))


def _are_counts(values: "pd.Series[float]") -> bool:
    """By the column's name, or since the numbers have one peak and thin out towards the highest.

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
    """By its name, or since a few numbers far apart and not round each fill many rows."""
    distinct = values.drop_duplicates()
    is_sparse = len(distinct) <= min(len(values), distinct.max() - distinct.min()) / 10
    return is_named_as_class(str(values.name)) or bool(is_sparse and (distinct % 5).mean() > 1)


def read_target(values: pd.Series, kind: Kind, task: Task) -> Target:
    """`values` has no missing cell."""
    name, distinct = str(values.name), values.nunique()
    if distinct < 2:
        content = f"only the value {_show(values.iloc[0])}" if distinct else "no values"
        raise InputError(f"The target {name!r} has {content}, so there is nothing to predict.")
    if kind == "date":
        raise InputError(f"The target {name!r} holds dates. It must hold numbers or classes.")
    if task == "regression":
        numbers = values if kind == "number" else pd.to_numeric(values.astype("str"), "coerce")
        if numbers.isna().any():
            word = _show(values[numbers.isna()].iloc[0])
            raise InputError(f"Regression needs numbers, but {name!r} has {word}.")
        return Target(name, task, numbers.to_numpy(float))
    as_labels = object if kind != "number" else int if _is_whole(values) else float
    y, index = pd.factorize(values.astype(as_labels), sort=True)
    labels, counts = index.to_numpy(), np.bincount(y)
    _check_classes(name, kind, labels, counts)
    words = [str(label).strip().casefold() for label in labels]
    if words == ["false", "true"]:  # as pandas reads them
        labels = np.array([False, True])
    elif len(labels) == 2 and _is_first_positive(words, counts):
        y, labels = 1 - y, labels[::-1]
    return Target(name, task, y, labels)


def check_weights(values: pd.Series, kind: Kind) -> None:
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


def weighted(target: Target, weights: pd.Series | None) -> Target:
    if weights is None:
        return target
    shares = weights.to_numpy(float) / weights.max()  # so that their sum cannot overflow
    return replace(target, weights=np.maximum(shares / shares.mean(), _LEAST_WEIGHT))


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
