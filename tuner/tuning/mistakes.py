"""How a model errs on the verdict's rows, in few enough numbers to store and to draw."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from tuner.engine.arrays import Array, Indices, Values
from tuner.models.decision import rare_classes
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows
from tuner.models.tasks import Classification, Task
from tuner.tuning.scores import RareClass

_MOST_CLASSES = 20
_MOST_BINS, _ROWS_IN_A_BIN = 10, 20
_THRESHOLDS = 100
_MOST_POINTS = 1000


class Confusion(BaseModel):
    classes: list[str] = Field(description="Of many, the rarer are taken together as the last.")
    rows: list[list[float]] = Field(description="By true class, and then by predicted class.")


class CalibrationBin(BaseModel):
    """Rows with about one probability of the positive class or, among more, of the likeliest."""

    probability: float = Field(description="The mean that the model gave.")
    observed: float = Field(description="How often it came true.")
    rows: int


class Cut(BaseModel):
    threshold: float
    precision: float
    recall: float


class Errors(BaseModel):
    """How a model errs on the verdict's rows, which count by their weights if they have any."""

    confusion: Confusion | None = None
    calibration: list[CalibrationBin] = []
    cuts: list[Cut] = Field(default=[], description="For two classes, by rising threshold.")
    residuals: list[tuple[float, float]] = Field(
        default=[], description="For a regression, pairs of a prediction and the truth less it."
    )

    @classmethod
    def of(cls, task: Task, table: Rows, rows: Rows, predictions: Predictions) -> Self:
        """Summarise the predictions for these rows of the table."""
        y, predicted, chances = rows.y, predictions.values, predictions.probabilities
        if chances is None or not isinstance(task, Classification):
            pairs = np.c_[predicted, y - predicted][:: 1 + (len(rows) - 1) // _MOST_POINTS]
            return cls(residuals=pairs.tolist())
        weights = rows.weights_or_ones
        is_binary = chances.shape[1] == 2
        claimed = np.ones(len(rows), int) if is_binary else chances.argmax(axis=1)
        chance, is_true = chances[np.arange(len(rows)), claimed], y == claimed
        return cls(
            confusion=_confusion(task.labels, table, y, predicted, weights),
            calibration=_calibration(chance, is_true, weights),
            cuts=_cuts(chance, is_true, weights) if is_binary else [],
        )


def rare_class_scores(task: Classification, rows: Rows, labels: Indices) -> list[RareClass]:
    """The precision and the recall of each rare class that these rows have, the rarest first."""
    y, counts, found = rows.y, task.totals, []
    weights = rows.weights_or_ones
    for code in sorted(np.intersect1d(rare_classes(counts, y), y), key=counts.__getitem__):
        is_true, is_called = y == code, labels == code
        hits = weights[is_true & is_called].sum()
        scores = RareClass(
            label=task.labels.tolist()[code],
            rows=is_true.sum(),
            recall=hits / weights[is_true].sum(),
            precision=hits / weights[is_called].sum() if is_called.any() else None,
        )
        found.append(scores)
    return found[:_MOST_CLASSES]


def _confusion(
    labels: Values, table: Rows, y: Indices, predicted: Indices, weights: Array
) -> Confusion:
    shown = np.sort(np.argsort(-np.bincount(table.y), kind="stable")[:_MOST_CLASSES])
    classes = [str(label) for label in labels[shown].tolist()]
    classes += ["all others"] * (len(shown) < len(labels))
    place = np.full(len(labels), len(classes) - 1)
    place[shown] = range(len(shown))
    cells = np.bincount(place[y] * len(classes) + place[predicted], weights, len(classes) ** 2)
    return Confusion(
        classes=classes, rows=cells.astype(float).reshape(len(classes), -1).round(2).tolist()
    )


def _calibration(chance: Array, is_true: Array, weights: Array) -> list[CalibrationBin]:
    """Put the rows in bins of about equal size. Equal probabilities share a bin."""
    count = min(_MOST_BINS, max(2, len(chance) // _ROWS_IN_A_BIN))
    bins = np.searchsorted(np.sort(chance), chance) * count // len(chance)
    return [
        CalibrationBin(
            probability=np.average(chance[is_in], weights=weights[is_in]),
            observed=np.average(is_true[is_in], weights=weights[is_in]),
            rows=is_in.sum(),
        )
        for is_in in (bins == each for each in np.unique(bins))
    ]


def _cuts(chance: Array, is_true: Array, weights: Array) -> list[Cut]:
    even, usual = np.arange(_THRESHOLDS) / _THRESHOLDS, np.quantile(chance, np.linspace(0, 1, 50))
    thresholds = np.unique(np.r_[even, [float(f"{each:.3g}") for each in usual]])
    order = np.argsort(-chance, kind="stable")
    called, hits = np.cumsum(weights[order]), np.cumsum((weights * is_true)[order])
    counts = np.searchsorted(-chance[order], -thresholds, side="right")
    return [
        Cut(threshold=cut, precision=hits[n - 1] / called[n - 1], recall=hits[n - 1] / hits[-1])
        for cut, n in zip(thresholds, counts, strict=True)
        if n and hits[-1]
    ]
