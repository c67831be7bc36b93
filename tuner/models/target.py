"""The target column: what kind of task it sets, and its values as the models see them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tuner.errors import InputError
from tuner.models.catalogue import Task
from tuner.tables.options import Kind

_MOST_NUMBERED_CLASSES = 10
_POSITIVE_LABELS = {"1", "true", "yes", "y", "positive"}


@dataclass
class Target:
    name: str
    task: Task
    y: NDArray[Any]
    """Numbers, or for classes their index in `labels`."""
    labels: NDArray[Any] | None = None
    """Of two, the second is the positive class of metrics such as f1."""


def read_target(values: "pd.Series[Any]", kind: Kind, task: Task | None, folds: int) -> Target:
    """`values` has no missing cell. Without a `task`, the values decide."""
    name, distinct = str(values.name), values.nunique()
    if distinct < 2:
        content = f"only the value {_show(values.iloc[0])}" if distinct else "no values"
        raise InputError(f"The target {name!r} has {content}, so there is nothing to predict.")
    if kind == "date":
        raise InputError(f"The target {name!r} holds dates. It must hold numbers or classes.")
    is_whole = kind == "number" and (values % 1 == 0).all() and values.abs().max() < 2**53
    if task is None:
        is_coded = distinct == 2 or (
            is_whole and distinct <= min(_MOST_NUMBERED_CLASSES, len(values) / folds)
        )
        task = "classification" if kind != "number" or is_coded else "regression"
    if task == "regression":
        if kind != "number":
            raise InputError(f"Regression needs numbers, but {name!r} has {_show(values.iloc[0])}.")
        if len(values) < 2 * folds:
            raise InputError(f"{len(values)} rows with a target are too few for {folds} folds.")
        return Target(name, task, values.to_numpy(float))
    y, index = pd.factorize(
        values.astype(int if is_whole else float if kind == "number" else object), sort=True
    )
    labels, counts = index.to_numpy(), np.bincount(y)
    if counts.min() < folds:
        advice = " For a quantity, set the task to regression." if kind == "number" else ""
        raise InputError(
            f"The class {_show(labels[counts.argmin()])} of {name!r} has {counts.min()} "
            f"row{'s' * int(counts.min() > 1)}, too few for {folds} folds. Remove it, merge it "
            f"with another or use fewer folds.{advice}"
        )
    words = [str(label).casefold() for label in labels]
    if words == ["false", "true"]:  # as pandas reads them
        labels = np.array([False, True])
    elif len(labels) == 2 and _is_first_positive(words, counts):
        y, labels = 1 - y, labels[::-1]
    return Target(name, task, y, labels)


def _is_first_positive(words: list[str], counts: NDArray[Any]) -> bool:
    """The positive class is the one whose name says so, or else the rarer."""
    first, second = (word in _POSITIVE_LABELS for word in words)
    return not second and (first or counts[0] < counts[1])


def _show(value: Any) -> str:
    return repr(value[:60]) if isinstance(value, str) else f"{value:g}"
